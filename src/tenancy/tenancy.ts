import type { Labels } from '../kube/label-selector.ts';
import type { RequestInfo } from '../kube/request-info.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import { BUILT_IN_POLICY, type Policy } from '../policy/policy.ts';
import type { Payer, Tenant } from '../policy/tenant.ts';
import { PolicyIndex, type Holders, type Profile } from './policy-index.ts';
import { RecentAccess } from './recent-access.ts';

const UNIDENTIFIED_FLOW = 'evenkeel:unidentified';
const NO_TENANTS: readonly Tenant[] = [];

/**
 * Decides who pays for a request:
 *
 * 1. A member of some tenants pays as the first of them that holds the request's namespace, or else
 *    as the first of them.
 * 2. Anyone else pays as the first tenant that holds the namespace, if the API server lately allowed
 *    them the same thing there. Merely naming a namespace spends nothing of its tenant's.
 * 3. Everything else is `default`.
 */
export class Tenancy {
  #index = new PolicyIndex(BUILT_IN_POLICY);
  readonly #labelsByNamespace = new Map<string, Labels>();
  readonly #recentAccess: RecentAccess;

  constructor(nowMs: () => number = () => performance.now()) {
    this.#recentAccess = new RecentAccess(nowMs);
  }

  setPolicy(policy: Policy): void {
    this.#index = new PolicyIndex(policy);
  }

  setNamespace(name: string, labels: Labels): void {
    // The index caches under this object, so each version of each namespace needs its own.
    this.#labelsByNamespace.set(name, { ...labels });
  }

  deleteNamespace(name: string): void {
    this.#labelsByNamespace.delete(name);
  }

  replaceNamespaces(namespaces: ReadonlyMap<string, Labels>): void {
    this.#labelsByNamespace.clear();
    for (const [name, labels] of namespaces) this.setNamespace(name, labels);
  }

  /** For a caller whose token could not be reviewed. */
  get unidentifiedPayer(): Payer {
    const tenant = this.#index.defaultTenant;
    return { tenant, limitedBy: tenant, user: '', flow: UNIDENTIFIED_FLOW, mayUseHeadroom: false };
  }

  /** Fastest when the same caller comes as the same object. */
  payerFor(caller: UserInfo, impersonated: UserInfo | undefined, request: RequestInfo): Payer {
    const user = this.#payingUser(caller, impersonated);
    const profile = this.#index.profileOf(user);
    const { defaultTenant } = this.#index;
    const tenant =
      this.#tenantAsMember(profile, request.namespace) ??
      this.#tenantAsGuest(user, profile, request) ??
      defaultTenant;
    const flow = tenant === defaultTenant ? profile.defaultFlow : user.username;
    return { tenant, limitedBy: tenant, user: user.username, flow, mayUseHeadroom: true };
  }

  /** Takes the status of each reply from the API server, and never of the proxy's own refusals. */
  noteAnswer(
    caller: UserInfo,
    impersonated: UserInfo | undefined,
    request: RequestInfo,
    status: number,
  ): void {
    if (request.namespace === '') return;
    const user = this.#payingUser(caller, impersonated);
    const profile = this.#index.profileOf(user);
    if (status === 403) {
      this.#recentAccess.revoke(profile.defaultFlow, user.username, request);
    } else if (status >= 200 && status < 300 && this.#mayBeGuest(user, profile)) {
      this.#recentAccess.grant(profile.defaultFlow, user.username, request);
    }
  }

  #payingUser(caller: UserInfo, impersonated: UserInfo | undefined): UserInfo {
    return impersonated && this.#index.profileOf(caller).isImpersonator ? impersonated : caller;
  }

  #tenantAsMember(
    { tenantsBySubject, homeNamespace }: Profile,
    namespace: string,
  ): Tenant | undefined {
    const tenantsByHome =
      homeNamespace === undefined ? NO_TENANTS : this.#holdersOf(homeNamespace).open;
    if (tenantsBySubject.length + tenantsByHome.length > 1) {
      for (const holder of this.#holdersOf(namespace).all) {
        if (tenantsBySubject.includes(holder) || tenantsByHome.includes(holder)) return holder;
      }
    }
    return this.#index.earlier(tenantsBySubject[0], tenantsByHome[0]);
  }

  #tenantAsGuest(
    { username }: UserInfo,
    { defaultFlow }: Profile,
    request: RequestInfo,
  ): Tenant | undefined {
    if (request.namespace === '' || !this.#recentAccess.has(defaultFlow, username, request))
      return undefined;
    return this.#holdersOf(request.namespace).open[0];
  }

  #mayBeGuest({ username }: UserInfo, profile: Profile): boolean {
    return (
      this.#index.holdsNamespaces &&
      username !== ANONYMOUS.username &&
      this.#tenantAsMember(profile, '') === undefined
    );
  }

  #holdersOf(namespace: string): Holders {
    return this.#index.holdersOf(namespace, this.#labelsByNamespace.get(namespace));
  }
}
