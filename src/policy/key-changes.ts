import { isDeepStrictEqual } from 'node:util';
import { writtenPolicy } from './format-policy.ts';
import type { Policy } from './policy.ts';
import { isMapping } from './yaml/yaml-tree.ts';

export interface KeyChange {
  /** Such as `seats.max` or `tenants[team-a].limits.watches`. */
  readonly key: string;
  /** Undefined where the key is not set. Of a list, only the items that the other lacks. */
  readonly before: unknown;
  readonly after: unknown;
}

type Named = Readonly<Record<string, unknown>> & { readonly name: string };

/** Every value that differs, defaults filled in. What a tenant only inherits is told once, for the defaults. */
export function keyChanges(oldPolicy: Policy, newPolicy: Policy): KeyChange[] {
  const changes = [...changesIn('', writtenPolicy(oldPolicy), writtenPolicy(newPolicy))];
  const ofDefaults = changes.filter(({ key }) => key.startsWith('defaults.'));
  const isInherited = (change: KeyChange): boolean =>
    ofDefaults.some(
      (each) =>
        each !== change &&
        change.key.endsWith(each.key.slice('defaults'.length)) &&
        isDeepStrictEqual({ ...each, key: '' }, { ...change, key: '' }),
    );
  return changes.filter((change) => !isInherited(change));
}

function* changesIn(key: string, before: unknown, after: unknown): Generator<KeyChange> {
  if (isDeepStrictEqual(before, after)) return;
  if (/(^|\.)tenants$/.test(key)) {
    yield* changesInTenants(key, (before ?? []) as Named[], (after ?? []) as Named[]);
  } else if (isMapping(before) && isMapping(after)) {
    for (const name of new Set([...Object.keys(before), ...Object.keys(after)]))
      yield* changesIn(key ? `${key}.${name}` : name, before[name], after[name]);
  } else if (Array.isArray(before) && Array.isArray(after)) {
    const [gone, added] = [without(before, after), without(after, before)];
    yield gone.length + added.length > 0
      ? { key, before: gone, after: added }
      : { key, before, after };
  } else yield { key, before, after };
}

/** Order decides who pays.  */
function* changesInTenants(
  key: string,
  before: readonly Named[],
  after: readonly Named[],
): Generator<KeyChange> {
  const oldByName = new Map(before.map((tenant) => [tenant.name, tenant]));
  const kept = after.filter(({ name }) => oldByName.has(name));
  const newOrder = new Set(kept.map(({ name }) => name));
  const oldOrder = [...oldByName.keys()].filter((name) => newOrder.has(name));
  const moved = kept.flatMap(({ name }, at) => (oldOrder[at] === name ? [] : [at]));
  if (moved.length > 0)
    yield {
      key: `the order of ${key}`,
      before: moved.map((at) => oldOrder[at]),
      after: moved.map((at) => kept[at]?.name),
    };
  for (const { name, ...gone } of before)
    if (!newOrder.has(name)) yield* changesIn(`${key}[${name}]`, gone, {});
  for (const tenant of after)
    yield* changesIn(
      `${key}[${tenant.name}]`,
      oldByName.get(tenant.name) ?? { name: tenant.name },
      tenant,
    );
}

function without(items: readonly unknown[], others: readonly unknown[]): unknown[] {
  const texts = new Set(others.map((other) => JSON.stringify(other)));
  return items.filter((item) => !texts.has(JSON.stringify(item)));
}
