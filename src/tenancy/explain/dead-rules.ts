import type { LabelSelector } from '../../kube/label-selector.ts';
import { NON_RESOURCE_VERBS } from '../../kube/request/verbs.ts';
import { ANONYMOUS, type UserInfo } from '../../kube/user-info.ts';
import type { Remark } from '../../policy/fault.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import {
  SYSTEM_TENANT,
  type Policy,
  type PolicyTenant,
  type Subject,
} from '../../policy/policy.ts';
import type { RateLimit } from '../../policy/tenant.ts';
import { isOfNamespaces } from '../discovery/discovered-names.ts';
import { homeNamespaceOf } from '../index/subject-index.ts';
import { TenantIndex } from '../index/tenant-index.ts';
import { formatSubject } from './evidence.ts';
import { withBuiltInGroups } from './explain-query.ts';

type Path = Remark['path'];

/** Whether `discover` may give the tenants at hand namespaces, or members, that the policy does not list. */
interface Unlisted {
  readonly namespaces: boolean;
  readonly members: boolean;
}

const NOTHING_UNLISTED: Unlisted = { namespaces: false, members: false };

/** Finds the rules of a policy that can never match, or never decide who pays. */
export function* deadRulesIn(policy: Policy): Generator<Remark> {
  for (const remark of searchForDeadRules(policy)) if (remark) yield remark;
}

/** The same, with an undefined after each tenant, so that the caller can let requests pass. */
export function* searchForDeadRules(policy: Policy): Generator<Remark | undefined> {
  const { discover, unlisted } = policy;
  const found = {
    namespaces: discover.some(isOfNamespaces),
    members: !discover.every(isOfNamespaces),
  };
  yield* inRateLimits(policy.rateLimits, []);
  yield* inRateLimits(unlisted.rateLimits, ['defaults']);
  if (
    unlisted.rateLimits.length > 0 &&
    policy.tenants.some(
      ({ name, rateLimits }) => name === SYSTEM_TENANT && rateLimits === unlisted.rateLimits,
    )
  ) {
    const message =
      'also limit system, which has the nodes and controllers; add "{name: system, rateLimits: []}" to the tenants';
    yield { path: ['defaults', 'rateLimits'], message };
  }
  yield* inTenants(policy.tenants, [], found);
  for (const [index, tenant] of policy.tenants.entries()) {
    const path = ['tenants', index];
    if (tenant.rateLimits !== unlisted.rateLimits) yield* inRateLimits(tenant.rateLimits, path);
    if (tenant.subTenants.length > 0) yield* inSubTenants(tenant, path, found);
  }
}

function* inTenants(
  tenants: readonly PolicyTenant[],
  above: Path,
  found: Unlisted,
): Generator<Remark | undefined> {
  const earlier = new TenantIndex();
  for (const [index, tenant] of tenants.entries()) {
    const path = [...above, 'tenants', index];
    if (tenant.name === SYSTEM_TENANT) yield* inSystem(tenant, earlier);
    else yield* inTenant(tenant, path, earlier, tenant.exempt ? NOTHING_UNLISTED : found);
    earlier.add(tenant);
    yield;
  }
}

function* inTenant(
  tenant: PolicyTenant,
  path: Path,
  earlier: TenantIndex,
  found: Unlisted,
): Generator<Remark> {
  const { subjects, namespaces, namespaceSelector } = tenant;
  const mayHold = namespaces.length > 0 || namespaceSelector !== undefined || found.namespaces;
  const mayHaveMembers = subjects.length > 0 || found.members;
  if (tenant.exempt && !mayHaveMembers) {
    yield {
      path,
      message: 'can never match: only subjects lead into an exempt tenant, and it has none',
    };
  } else if (!mayHold && !mayHaveMembers && !tenant.limitsPerFlow) {
    yield { path, message: 'can never match: give it subjects or namespaces' };
  }

  for (const [index, subject] of subjects.entries()) {
    const at = [...path, 'subjects', index];
    const mistake = mistakeIn(subject);
    // Among a caller's tenants, a later one wins only by holding the namespace, or by being shared.
    const winner = mayHold || tenant.shared ? undefined : firstCovering(subject, earlier);
    if (mistake) yield { path: at, message: `can never match: ${mistake}` };
    else if (winner)
      yield { path: at, message: shadowedBy(winner, 'has all these callers as members') };
  }
  for (const [index, pattern] of mayHaveMembers ? [] : namespaces.entries()) {
    const winner = earlier
      .inOrder(earlier.holding(pattern, undefined))
      .find(({ exempt }) => !exempt);
    if (winner && !tenant.shared)
      yield { path: [...path, 'namespaces', index], message: shadowedBy(winner, 'holds it too') };
  }
  const key = namespaceSelector && contradictedKeyIn(namespaceSelector);
  if (key !== undefined) {
    yield {
      path: [...path, 'namespaceSelector'],
      message: `can never match: no value of ${key} meets all its requirements`,
    };
  }
}

function shadowedBy({ name }: PolicyTenant, how: string): string {
  return `never decides who pays: ${name} comes first and ${how}; reorder the two`;
}

/** Its built-in subjects are on no line, so the remark is on the tenant that takes them. */
function* inSystem({ subjects }: PolicyTenant, earlier: TenantIndex): Generator<Remark> {
  const taken = new Map<PolicyTenant, Subject>();
  for (const subject of subjects) {
    const winner = firstCovering(subject, earlier);
    // One who names a part of the control plane in full means to move it.
    const isMeant = winner?.subjects.some((own) => formatSubject(own) === formatSubject(subject));
    if (winner && !isMeant && !taken.has(winner)) taken.set(winner, subject);
  }
  for (const [winner, subject] of taken) {
    yield {
      path: ['tenants', earlier.tenants.indexOf(winner)],
      message: `comes before system and takes its ${formatSubject(subject)}; narrow it, or write "- name: system" first`,
    };
  }
}

function* inSubTenants(
  parent: PolicyTenant,
  above: Path,
  found: Unlisted,
): Generator<Remark | undefined> {
  yield* inTenants(parent.subTenants, above, NOTHING_UNLISTED);
  const holdsOnlyListed = parent.namespaceSelector === undefined && !found.namespaces;
  for (const [index, { namespaces, rateLimits }] of parent.subTenants.entries()) {
    const path = [...above, 'tenants', index];
    yield* inRateLimits(rateLimits, path);
    for (const [at, pattern] of holdsOnlyListed ? namespaces.entries() : []) {
      if (parent.namespaces.some((held) => overlap(held, pattern))) continue;
      yield {
        path: [...path, 'namespaces', at],
        message: `is outside ${parent.name}, so it can never match anyone but members of ${parent.name}; add it to the parent's namespaces`,
      };
    }
  }
}

function* inRateLimits(limits: readonly RateLimit[], above: Path): Generator<Remark> {
  for (const [index, { verbs, apiGroups, resources }] of limits.entries()) {
    const path = [...above, 'rateLimits', index];
    for (const [at, verb] of resources.length + apiGroups.length > 0 ? verbs.entries() : []) {
      if (!NON_RESOURCE_VERBS.includes(verb)) continue;
      yield {
        path: [...path, 'verbs', at],
        message: 'can never match a resource; use a verb of RBAC, such as create or update',
      };
    }
    for (const [at, resource] of resources.entries()) {
      if (/^(?:\*|[^/]*s)(?:\/|$)/.test(resource)) continue;
      yield {
        path: [...path, 'resources', at],
        message:
          'can never match unless it is a plural; write it as "kubectl api-resources" does under NAME',
      };
    }
  }
}

function mistakeIn({ kind, name }: Subject): string | undefined {
  if (kind === 'Group' && name.startsWith('system:serviceaccount:')) {
    return 'that is the name of a user; the group is system:serviceaccounts:NAMESPACE';
  }
  const isGroupName =
    /^system:(?:serviceaccounts(?::|$)|(?:masters|nodes|(?:un)?authenticated)$)/.test(name);
  return kind === 'User' && isGroupName
    ? 'that is the name of a group; write "kind: Group"'
    : undefined;
}

/**
 * Takes the subject's pattern as a name. Only a star can match a star, so a tenant that matches that
 * name matches every name that the pattern does.
 */
function firstCovering(subject: Subject, earlier: TenantIndex): PolicyTenant | undefined {
  const user = callerLike(subject);
  const found = earlier.bySubject(user);
  for (const holder of earlier.holding(homeNamespaceOf(user) ?? '', undefined)) {
    if (!holder.exempt) found.add(holder);
  }
  return earlier.inOrder(found)[0];
}

export function callerLike(subject: Subject): UserInfo {
  const { name } = subject;
  if (subject.kind === 'ServiceAccount') {
    return withBuiltInGroups({
      ...ANONYMOUS,
      username: `system:serviceaccount:${subject.namespace}:${name}`,
      groups: [],
    });
  }
  if (subject.kind === 'User')
    return withBuiltInGroups({ ...ANONYMOUS, username: name, groups: [] });
  return ANONYMOUS.groups.includes(name)
    ? ANONYMOUS
    : withBuiltInGroups({ ...ANONYMOUS, username: '*', groups: [name] });
}

function contradictedKeyIn(selector: LabelSelector): string | undefined {
  return selector.find(({ key, operator, values }) => {
    const others = selector.filter((other) => other.key === key);
    const isAllowed = (value: string): boolean =>
      others.every(
        (other) =>
          other.operator === 'Exists' || other.values.includes(value) === (other.operator === 'In'),
      );
    const needsKey = operator === 'In' || operator === 'Exists';
    if (needsKey && others.some((other) => other.operator === 'DoesNotExist')) return true;
    return operator === 'In' && !values.some(isAllowed);
  })?.key;
}

/** Whether some text matches both patterns. */
function overlap(a: string, b: string): boolean {
  const [piecesA, piecesB] = [piecesOf(a), piecesOf(b)];
  if (piecesA.length === 1) return matchesPieces(piecesB, a);
  if (piecesB.length === 1) return matchesPieces(piecesA, b);
  const [startA = '', startB = '', endA = '', endB = ''] = [
    piecesA[0],
    piecesB[0],
    piecesA.at(-1),
    piecesB.at(-1),
  ];
  return (
    (startA.startsWith(startB) || startB.startsWith(startA)) &&
    (endA.endsWith(endB) || endB.endsWith(endA))
  );
}
