import type { Labels } from '../../kube/label-selector.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { writtenLimits, writtenQueuing } from '../../policy/format-policy.ts';
import type { PolicyTenant } from '../../policy/policy.ts';
import type { RateLimit, Tenant } from '../../policy/tenant.ts';
import { Caller, isAmong, type PolicyPayer } from '../caller.ts';
import type { Tenancy } from '../tenancy.ts';
import { howHeld, howMember } from './evidence.ts';
import type { ExplainQuery } from './explain-query.ts';

/** A tenant that the caller or the namespace is bound to, and the entry of the policy that binds it. */
export interface Binding {
  readonly tenant: string;
  readonly by: string;
}

export interface Assignment {
  readonly tenant: string;
  /** Of "Who pays" in the manual. For a sub-tenant, the rule that chose its parent. */
  readonly rule: 1 | 2 | 3;
  readonly reason: string;
  readonly flow: string;
  readonly shares: number;
  readonly mode: Tenant['mode'];
  readonly exempt: boolean;
  readonly queuing: ReturnType<typeof writtenQueuing>;
  /** Whose queuing, limits and rate limits apply: another tenant only for a member of a shared one. */
  readonly limitedBy: string;
  readonly limits: Partial<Tenant['limits']>;
  readonly limitsMode: Tenant['mode'];
  readonly limitsPerFlow: boolean;
  /** `of` is the tenant that has the limit, and is absent for one over all tenants. */
  readonly rateLimits: readonly (RateLimit & { readonly of?: string })[];
}

/** The outcome is that of a request that the API server has not lately allowed. */
export interface Explanation extends Assignment {
  readonly user: string;
  readonly groups: readonly string[];
  readonly namespace: string;
  readonly memberOf: readonly Binding[];
  readonly namespaceHeldBy: readonly Binding[];
  /** Present if a recent 2xx for the same namespace, verb and resource changes who pays. */
  readonly onceAllowed?: Assignment;
  readonly notes: readonly string[];
}

/** Changes nothing: no tenant is discovered by asking about it. */
export function explain(tenancy: Tenancy, { user, namespace }: ExplainQuery): Explanation {
  const { index } = tenancy;
  const caller = new Caller(user, index, { get: (name) => tenancy.namespaceNamed(name) });
  const labelsOf = (name: string): Labels | undefined => tenancy.namespaceNamed(name)?.labels;

  const [first, later] = [
    caller.payerIn(namespace, false),
    caller.payerIn(namespace, namespace !== ''),
  ];
  const subTenants = [...new Set([first, later].map(({ tenant }) => topOf(tenant).name))].flatMap(
    (name) => {
      const parent = index.listed.named(name);
      return (parent && index.subTenantsOf(parent)) ?? [];
    },
  );
  const memberships = [
    ...caller.memberships,
    ...subTenants.flatMap((subs) => caller.membershipsAmong(subs)),
  ];
  const holders = [
    ...caller.holdersOf(namespace),
    ...subTenants.flatMap((subs) => caller.holdersAmong(subs, namespace)),
  ];
  const assignmentOf = (payer: PolicyPayer): Assignment => ({
    tenant: payer.tenant.name,
    ...ruleOf(payer, memberships, holders),
    ...settingsOf(payer, index.policy.rateLimits),
  });

  const { discover } = index.policy;
  const differs =
    first.tenant.name !== later.tenant.name || first.limitedBy.name !== later.limitedBy.name;
  return {
    user: user.username,
    groups: user.groups,
    namespace,
    ...assignmentOf(first),
    onceAllowed: differs ? assignmentOf(later) : undefined,
    memberOf: memberships.map((tenant) => ({
      tenant: tenant.name,
      by: howMember(tenant, user, labelsOf, discover),
    })),
    namespaceHeldBy: holders.map((tenant) => ({
      tenant: tenant.name,
      by: howHeld(tenant, namespace, labelsOf(namespace), discover),
    })),
    notes: notesOn(tenancy, user, [namespace, caller.homeNamespace ?? '']),
  };
}

function topOf(tenant: Tenant): Tenant {
  return tenant.parent ?? tenant;
}

/** Tells from what was chosen which rule chose it. */
function ruleOf(
  { tenant, limitedBy }: PolicyPayer,
  memberships: readonly PolicyTenant[],
  holders: readonly PolicyTenant[],
): Pick<Assignment, 'rule' | 'reason'> {
  const asMember = (chosen: Tenant): string => {
    const siblings = memberships.filter(({ parent }) => parent?.name === chosen.parent?.name);
    if (siblings.length === 1) return `a member of ${chosen.name}`;
    return isAmong(chosen, holders)
      ? `${chosen.name} is the first of its tenants that holds the namespace`
      : `${chosen.name} is the first of its tenants, and none of them holds the namespace`;
  };
  const asGuest = ({ name }: Tenant): string => `${name} is the first that holds the namespace`;

  const top = topOf(tenant);
  const within = tenant.parent
    ? `; within it, ${(isAmong(tenant, memberships) ? asMember : asGuest)(tenant)}`
    : '';
  if (isAmong(top, memberships)) return { rule: 1, reason: asMember(top) + within };
  const who =
    limitedBy === tenant
      ? 'a member of no tenant'
      : `a member of the shared tenant ${topOf(limitedBy).name}`;
  if (top.limitsPerFlow && limitedBy === tenant) return { rule: 3, reason: who };
  return { rule: 2, reason: `${who}, and ${asGuest(top)}${within}` };
}

function settingsOf(
  { tenant, limitedBy, flow }: PolicyPayer,
  overall: readonly RateLimit[],
): Omit<Assignment, 'tenant' | 'rule' | 'reason'> {
  const owners = limitedBy.parent ? [limitedBy, limitedBy.parent] : [limitedBy];
  return {
    flow,
    shares: tenant.shares,
    mode: tenant.mode,
    exempt: tenant.exempt,
    queuing: writtenQueuing(limitedBy),
    limitedBy: limitedBy.name,
    limits: writtenLimits(limitedBy),
    limitsMode: limitedBy.mode,
    limitsPerFlow: limitedBy.limitsPerFlow,
    rateLimits: [
      ...owners.flatMap(({ name, rateLimits }) =>
        rateLimits.map((limit) => ({ ...limit, of: name })),
      ),
      ...(limitedBy.exempt ? [] : overall),
    ],
  };
}

function notesOn(tenancy: Tenancy, user: UserInfo, namespaces: readonly string[]): string[] {
  const notes = [...new Set(namespaces)]
    .filter((name) => name !== '' && tenancy.namespaceNamed(name) === undefined)
    .map(
      (name) => `The cluster has no namespace ${name}, so no selector or discover rule matches it.`,
    );
  if (tenancy.index.isImpersonator(user)) {
    notes.push(
      'This caller is among the impersonators: when it impersonates a user, that user pays.',
    );
  }
  return notes;
}
