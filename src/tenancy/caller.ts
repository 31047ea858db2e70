import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import type { PolicyTenant } from '../policy/policy.ts';
import type { Payer, Tenant } from '../policy/tenant.ts';
import type { Namespace, PolicyIndex } from './index/policy-index.ts';
import { homeNamespaceOf } from './index/subject-index.ts';
import { NO_TENANTS, type TenantIndex } from './index/tenant-index.ts';

export interface PolicyPayer extends Payer {
  readonly tenant: PolicyTenant;
  readonly limitedBy: PolicyTenant;
}

export interface Namespaces {
  get(name: string): Namespace | undefined;
}

/**
 * What the policy makes of one caller, for as long as policy and namespaces stay as they are.
 * Requests and `evenkeel explain` both get their answer from `payerIn`.
 */
export class Caller {
  /** Set if nothing about a request can change who pays, which is the common case. */
  readonly onlyPayer: PolicyPayer | undefined;
  /** Whether rule 2 can apply to it, so that the server's answers to it are worth remembering. */
  readonly heedsAnswers: boolean;
  /** In the order that decides who pays. */
  readonly memberships: readonly PolicyTenant[];
  /** The first of its memberships that is shared. */
  readonly sharedTenant: PolicyTenant | undefined;
  /** Those of its memberships that discovery found in its groups or extras. */
  readonly claimed: readonly PolicyTenant[];
  readonly homeNamespace: string | undefined;
  /** Its flow when it pays as `default`. */
  readonly defaultFlow: string;
  private readonly index: PolicyIndex;
  private readonly namespaces: Namespaces;
  private subMemberships: Map<TenantIndex, readonly PolicyTenant[]> | undefined;

  constructor(
    readonly user: UserInfo,
    index: PolicyIndex,
    namespaces: Namespaces,
  ) {
    this.index = index;
    this.namespaces = namespaces;
    const home = (this.homeNamespace = homeNamespaceOf(user));
    this.defaultFlow = home === undefined ? user.username : `system:serviceaccounts:${home}`;

    const found = index.listed.bySubject(user);
    for (const holder of this.holdersOf(home ?? '')) if (!holder.exempt) found.add(holder);
    const claimed = index.discovery.tenantsIn(user);
    this.claimed = claimed.length > 0 ? claimed : NO_TENANTS;
    for (const tenant of claimed) found.add(tenant);
    const memberships = (this.memberships = index.listed.inOrder(found));
    // An exempt caller is never queued, so it must not be led into a tenant that is.
    this.sharedTenant = memberships[0]?.exempt
      ? undefined
      : memberships.find(({ shared }) => shared);

    const isGuest =
      (memberships.length === 0 || this.sharedTenant !== undefined) && index.holdsNamespaces;
    const hasSubHolders = memberships.some((tenant) => index.subTenantsOf(tenant)?.holdsNamespaces);
    this.heedsAnswers = (isGuest || hasSubHolders) && user.username !== ANONYMOUS.username;
    const isSettled = memberships.length <= 1 && !isGuest && !hasSubHolders;
    this.onlyPayer = isSettled ? this.payerIn('', false) : undefined;
  }

  /** `wasAllowed`: the API server lately let this caller do the same thing in this namespace. */
  payerIn(namespace: string, wasAllowed: boolean): PolicyPayer {
    const { memberships, sharedTenant } = this;
    const isAllowed = wasAllowed && this.heedsAnswers;
    const mayBeGuest = isAllowed && (memberships.length === 0 || sharedTenant !== undefined);
    const holders = mayBeGuest || memberships.length > 1 ? this.holdersOf(namespace) : NO_TENANTS;
    const chosen = choose(memberships, holders, mayBeGuest) ?? this.index.defaultTenant;

    const tenant = this.within(chosen, namespace, isAllowed);
    const limitedBy =
      sharedTenant === undefined || isAmong(chosen, memberships)
        ? tenant
        : this.within(sharedTenant, namespace, isAllowed);
    const user = this.user.username;
    const flow = chosen.limitsPerFlow ? this.defaultFlow : user;
    return { tenant, limitedBy, user, flow, mayUseHeadroom: true };
  }

  holdersOf(namespace: string): readonly PolicyTenant[] {
    return namespace === ''
      ? NO_TENANTS
      : this.index.holdersOf(namespace, this.namespaces.get(namespace));
  }

  membershipsAmong(subTenants: TenantIndex): readonly PolicyTenant[] {
    let memberships = this.subMemberships?.get(subTenants);
    if (memberships === undefined) {
      const found = subTenants.bySubject(this.user);
      for (const holder of this.holdersAmong(subTenants, this.homeNamespace ?? ''))
        found.add(holder);
      memberships = subTenants.inOrder(found);
      (this.subMemberships ??= new Map()).set(subTenants, memberships);
    }
    return memberships;
  }

  holdersAmong(subTenants: TenantIndex, namespace: string): readonly PolicyTenant[] {
    return subTenants.inOrder(
      subTenants.holding(namespace, this.namespaces.get(namespace)?.labels),
    );
  }

  /** Sub-tenants are matched only once their parent is chosen, so they can take nothing from outside it. */
  private within(parent: PolicyTenant, namespace: string, isAllowed: boolean): PolicyTenant {
    const subTenants = this.index.subTenantsOf(parent);
    if (subTenants === undefined) return parent;
    const memberships = this.membershipsAmong(subTenants);
    const mayBeGuest = isAllowed && memberships.length === 0;
    const holders =
      mayBeGuest || memberships.length > 1 ? this.holdersAmong(subTenants, namespace) : NO_TENANTS;
    return choose(memberships, holders, mayBeGuest) ?? parent;
  }
}

/**
 * 1. A member of some tenants pays as the first of them that holds the request's namespace, or else
 *    as the first of them.
 * 2. A guest, whom the API server lately allowed the same thing there, pays as the first tenant that
 *    holds the namespace. Merely naming a namespace spends nothing of its tenant's.
 * 3. Anyone else matches no tenant.
 */
function choose(
  memberships: readonly PolicyTenant[],
  holders: readonly PolicyTenant[],
  mayBeGuest: boolean,
): PolicyTenant | undefined {
  for (const holder of holders) if (isAmong(holder, memberships)) return holder;
  if (mayBeGuest) for (const holder of holders) if (!holder.exempt) return holder;
  return memberships[0];
}

/** By name, as a discovered tenant may be drafted more than once before it is in force. */
export function isAmong({ name }: Tenant, tenants: readonly PolicyTenant[]): boolean {
  for (const tenant of tenants) if (tenant.name === name) return true;
  return false;
}
