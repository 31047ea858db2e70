import {
  selects,
  type LabelRequirement,
  type LabelSelector,
  type Labels,
} from '../kube/label-selector.ts';
import { append } from './pattern-index.ts';

type Entry<T> = readonly [selector: LabelSelector, value: T];

/**
 * Finds the selectors that match a set of labels. Each is filed under the rarest label that it needs;
 * only those that need none are tried on every set.
 */
export class SelectorIndex<T> {
  /** By `key` or `key=value`. */
  readonly #byLabel = new Map<string, Entry<T>[]>();
  readonly #needingNoLabel: Entry<T>[] = [];

  constructor(entries: readonly Entry<T>[]) {
    const uses = new Map<string, number>();
    for (const label of entries.flatMap(([selector]) => selector.flatMap(labelsThatSatisfy))) {
      uses.set(label, (uses.get(label) ?? 0) + 1);
    }
    const usesOf = (labels: string[]): number =>
      labels.reduce((sum, label) => sum + (uses.get(label) ?? 0), 0);

    for (const entry of entries) {
      const choices = entry[0].map(labelsThatSatisfy).filter((labels) => labels.length > 0);
      const [rarest] = choices.sort((a, b) => usesOf(a) - usesOf(b));
      if (rarest === undefined) this.#needingNoLabel.push(entry);
      else for (const label of rarest) append(this.#byLabel, label, entry);
    }
  }

  /** Adds to `found` the value of each selector that matches `labels`. */
  collect(labels: Labels, found: Set<T>): void {
    const tryOne = ([selector, value]: Entry<T>): void => {
      if (selects(selector, labels)) found.add(value);
    };
    this.#needingNoLabel.forEach(tryOne);
    for (const [key, value] of Object.entries(labels)) {
      this.#byLabel.get(key)?.forEach(tryOne);
      this.#byLabel.get(`${key}=${value}`)?.forEach(tryOne);
    }
  }
}

function labelsThatSatisfy({ key, operator, values }: LabelRequirement): string[] {
  if (operator === 'In') return values.map((value) => `${key}=${value}`);
  return operator === 'Exists' ? [key] : [];
}
