import {
  selects,
  type LabelRequirement,
  type Labels,
  type LabelSelector,
} from '../../kube/label-selector.ts';
import { append } from './pattern-index.ts';

type Entry<T> = readonly [selector: LabelSelector, value: T];

/**
 * Finds the selectors that match a set of labels. Each is filed under the least used label that it
 * needs; only those that need none are tried on every set.
 */
export class SelectorIndex<T> {
  /** By `key` or `key=value`. */
  private readonly byLabel = new Map<string, Entry<T>[]>();
  private readonly needingNoLabel: Entry<T>[] = [];

  add(selector: LabelSelector, value: T): void {
    const usesOf = (labels: string[]): number =>
      labels.reduce((sum, label) => sum + (this.byLabel.get(label)?.length ?? 0), 0);
    const choices = selector.map(labelsThatSatisfy).filter((labels) => labels.length > 0);
    const [leastUsed] = choices.sort((a, b) => usesOf(a) - usesOf(b));
    if (leastUsed === undefined) this.needingNoLabel.push([selector, value]);
    else for (const label of leastUsed) append(this.byLabel, label, [selector, value]);
  }

  /** Adds to `found` the value of each selector that matches `labels`. */
  collect(labels: Labels, found: Set<T>): void {
    const tryOne = ([selector, value]: Entry<T>): void => {
      if (selects(selector, labels)) found.add(value);
    };
    this.needingNoLabel.forEach(tryOne);
    if (this.byLabel.size === 0) return;
    for (const [key, value] of Object.entries(labels)) {
      this.byLabel.get(key)?.forEach(tryOne);
      this.byLabel.get(`${key}=${value}`)?.forEach(tryOne);
    }
  }
}

function labelsThatSatisfy({ key, operator, values }: LabelRequirement): string[] {
  if (operator === 'In') return values.map((value) => `${key}=${value}`);
  return operator === 'Exists' ? [key] : [];
}
