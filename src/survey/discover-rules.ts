import { TENANT_PLACEHOLDER, type DiscoveryRule } from '../policy/policy.ts';
import { nameInNamespace } from '../tenancy/discovery/discovered-names.ts';
import type { Survey } from './read-cluster.ts';
import { isOfTheCluster, type Teams } from './teams.ts';

export interface FittingRule {
  readonly rule: DiscoveryRule;
  /** The namespaces or groups that it gives to their teams. */
  readonly covers: ReadonlySet<string>;
}

/** The rules that give at least two teams their own, and give nobody anything else. */
export function rulesFor(teams: Teams, survey: Survey): FittingRule[] {
  const labels = teams.labelKeys.map((value) => ({ from: 'namespaceLabel', value }) as const);
  const patterns = commonest(
    Array.from(teams.byNamespace, ([namespace, { name }]) => {
      const [before = '', after] = namespace.split(name);
      return after === undefined
        ? undefined
        : `${before}${TENANT_PLACEHOLDER}${after.replace(/^-.*/, '-*')}`;
    }),
  ).map((value) => ({ from: 'namespacePattern', value }) as const);

  const fitting: FittingRule[] = [];
  for (const rule of [...labels, ...patterns]) {
    const covers = namespacesUnder(rule, teams, survey);
    const isNews = [...covers].some((namespace) =>
      fitting.every((earlier) => !earlier.covers.has(namespace)),
    );
    if (
      isNews &&
      new Set([...covers].map((namespace) => teams.byNamespace.get(namespace))).size > 1
    )
      fitting.push({ rule, covers });
  }
  return [...fitting.slice(0, 8), ...groupRuleFor(teams, survey)];
}

function namespacesUnder(
  rule: DiscoveryRule,
  teams: Teams,
  { labelsByNamespace }: Survey,
): Set<string> {
  const covers = new Set<string>();
  for (const [namespace, labels] of labelsByNamespace) {
    const found = nameInNamespace(rule, namespace, labels);
    if (found === undefined) continue;
    if (found === teams.byNamespace.get(namespace)?.name) covers.add(namespace);
    // The cluster's own namespaces may as well be a tenant, unless that would give them to a team.
    else if (!isOfTheCluster(namespace) || teams.byName.has(found)) return new Set();
  }
  return covers;
}

/** A prefix that only an identity provider adds, such as `oidc:`, would make a tenant of every group in the company. */
function groupRuleFor(teams: Teams, { bindings, clusterSubjects }: Survey): FittingRule[] {
  const owned = [...teams.byName.values()].flatMap(({ name: team, subjects }) =>
    subjects.flatMap(({ kind, name }) =>
      kind === 'Group' && name.endsWith(team)
        ? [{ name, prefix: name.slice(0, -team.length) }]
        : [],
    ),
  );
  const [value = ''] = commonest(owned.map(({ prefix }) => prefix));
  const covers = new Set(owned.filter(({ prefix }) => prefix === value).map(({ name }) => name));
  const takesOthers = [...bindings.map(({ subject }) => subject), ...clusterSubjects].some(
    ({ kind, name }) => kind === 'Group' && name.startsWith(value) && !covers.has(name),
  );
  return /team|tenant/i.test(value) && covers.size > 1 && !takesOthers
    ? [{ rule: { from: 'groupPrefix', value }, covers }]
    : [];
}

/** The value that is there most often, if any is. */
function commonest(values: readonly (string | undefined)[]): string[] {
  const counts = new Map<string, number>();
  for (const value of values)
    if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts]
    .sort(([, a], [, b]) => b - a)
    .slice(0, 1)
    .map(([value]) => value);
}
