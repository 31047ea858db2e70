import { selects } from '../kube/label-selector.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import { orThrow } from '../kube/status.ts';
import type { Remark } from '../policy/fault.ts';
import { matchesPieces, piecesOf } from '../policy/pattern.ts';
import {
  DEFAULT_TENANT,
  SYSTEM_TENANT,
  type Policy,
  type PolicyTenant,
  type Subject,
} from '../policy/policy.ts';
import { isOfNamespaces, nameInNamespace } from '../tenancy/discovery/discovered-names.ts';
import { callerLike } from '../tenancy/explain/dead-rules.ts';
import { formatSubject } from '../tenancy/explain/evidence.ts';
import { Tenancy } from '../tenancy/tenancy.ts';
import { nearestTo } from '../util/nearest.ts';
import { quote } from '../util/printable.ts';
import type { Survey } from './read-cluster.ts';
import { isOfTheCluster, Teams } from './teams.ts';

const NAMED = 10;
const CLUSTER_WIDE = orThrow(parseRequest('GET', '/api'));

/** Where a policy and a cluster do not fit. */
export function* misfitsOf(policy: Policy, survey: Survey): Generator<Remark> {
  const tenancy = new Tenancy();
  tenancy.setPolicy(policy);
  for (const [name, labels] of survey.labelsByNamespace) tenancy.setNamespace(name, labels);
  const teams = new Teams(survey);
  const holderOf = (name: string): string | undefined =>
    tenancy.index.holdersOf(name, tenancy.namespaceNamed(name))[0]?.name;

  const loose = [...survey.labelsByNamespace.keys()].filter(
    (name) =>
      !isOfTheCluster(name) &&
      !teams.controllers.namespaces.has(name) &&
      holderOf(name) === undefined,
  );
  const more = loose.length > NAMED ? ` and ${loose.length - NAMED} more` : '';
  if (loose.length > 0)
    yield {
      path: [],
      message: `has no tenant that holds the namespaces ${loose.slice(0, NAMED).join(', ')}${more}`,
    };

  const payerOf = (subject: Subject): string => {
    const { tenant } = tenancy.payerFor(callerLike(subject), undefined, CLUSTER_WIDE);
    return (tenant.parent ?? tenant).name;
  };
  for (const { name, namespaces, subjects } of teams.byName.values()) {
    const parts = new Map([
      ...subjects.map((subject) => [payerOf(subject), formatSubject(subject)] as const),
      ...namespaces.map(
        (namespace) =>
          [holderOf(namespace) ?? DEFAULT_TENANT, `the namespace ${namespace}`] as const,
      ),
    ]);
    parts.delete(DEFAULT_TENANT);
    const told = [...parts].slice(0, NAMED).map(([tenant, part]) => `${part} is in ${tenant}`);
    if (parts.size > 1)
      yield {
        path: [],
        message: `splits the team ${name}, which so gets ${parts.size} shares: ${told.join(', ')}`,
      };
  }
  yield* unmatchedNames(policy, survey);
}

function* unmatchedNames(policy: Policy, survey: Survey): Generator<Remark> {
  const namespaces = [...survey.labelsByNamespace];
  const bound = [
    ...survey.bindings.map(({ subject }) => subject),
    ...survey.clusterSubjects,
    ...survey.capsuleTenants.flatMap(({ owners }) => owners),
  ];
  const namesOf = (kind: string): Set<string> =>
    new Set(bound.filter((each) => each.kind === kind).map(({ name }) => name));
  const known = {
    Namespace: new Set(survey.labelsByNamespace.keys()),
    User: namesOf('User'),
    Group: namesOf('Group'),
  };
  const labelKeys = new Set(namespaces.flatMap(([, labels]) => Object.keys(labels)));
  const labelPairs = new Set(
    namespaces.flatMap(([, labels]) => Object.entries(labels).map((pair) => pair.join('='))),
  );

  function* unless(
    kind: keyof typeof known,
    pattern: string,
    path: Remark['path'],
  ): Generator<Remark> {
    const pieces = piecesOf(pattern);
    if (
      known[kind].has(pattern) ||
      (pieces.length > 1 && [...known[kind]].some((name) => matchesPieces(pieces, name)))
    )
      return;
    const what = kind === 'Namespace' ? 'no namespace' : `no ${kind} in any binding`;
    yield {
      path,
      message: `is ${quote(pattern)}, which matches ${what}${nearestTo(pattern, known[kind])}`,
    };
  }
  function* inTenant(
    { name, subjects, namespaces: held, namespaceSelector, subTenants }: PolicyTenant,
    path: Remark['path'],
  ): Generator<Remark> {
    for (const [at, pattern] of held.entries())
      yield* unless('Namespace', pattern, [...path, 'namespaces', at]);
    // The built-in subjects of `system` are on no line.
    for (const [at, subject] of name === SYSTEM_TENANT ? [] : subjects.entries()) {
      const where = [...path, 'subjects', at];
      if (subject.kind === 'ServiceAccount')
        yield* unless('Namespace', subject.namespace, [...where, 'namespace']);
      else if (survey.unread.length === 0 && !subject.name.startsWith('system:'))
        yield* unless(subject.kind, subject.name, [...where, 'name']);
    }
    if (namespaceSelector && !namespaces.some(([, labels]) => selects(namespaceSelector, labels))) {
      const pair = namespaceSelector
        .slice(0, 1)
        .map(({ key, values }) => `${key}=${values[0] ?? ''}`)
        .join();
      yield {
        path: [...path, 'namespaceSelector'],
        message: `selects no namespace${nearestTo(pair, labelPairs)}`,
      };
    }
    for (const [at, sub] of subTenants.entries()) yield* inTenant(sub, [...path, 'tenants', at]);
  }

  for (const [at, rule] of policy.discover.entries()) {
    if (
      !isOfNamespaces(rule) ||
      namespaces.some(([name, labels]) => nameInNamespace(rule, name, labels))
    )
      continue;
    const nearest = nearestTo(
      rule.value,
      rule.from === 'namespaceLabel' ? labelKeys : known.Namespace,
    );
    yield { path: ['discover', at], message: `finds no tenant in the cluster${nearest}` };
  }
  const found = new Set(
    policy.discover.flatMap((rule) =>
      namespaces.flatMap(([name, labels]) => nameInNamespace(rule, name, labels) ?? []),
    ),
  );
  for (const [at, tenant] of policy.tenants.entries()) {
    const { name, subjects, namespaces: held, namespaceSelector, limitsPerFlow } = tenant;
    const onlyTunes = subjects.length + held.length === 0 && !namespaceSelector && !limitsPerFlow;
    if (onlyTunes && found.size > 0 && policy.discover.every(isOfNamespaces) && !found.has(name))
      yield {
        path: ['tenants', at, 'name'],
        message: `is ${quote(name)}, which discover does not find${nearestTo(name, found)}`,
      };
    yield* inTenant(tenant, ['tenants', at]);
  }
}
