import type { Labels } from '../kube/label-selector.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { UserInfo } from '../kube/user-info.ts';
import { BUILT_IN_POLICY } from '../policy/complete-policy.ts';
import type { Policy, PolicyTenant } from '../policy/policy.ts';
import type { SubTenantEntry } from '../policy/schema/tenant-schema.ts';
import type { Payer, TenantRegistry } from '../policy/tenant.ts';
import { atOnce, inSlices } from '../util/in-slices.ts';
import { Caller, isAmong, type PolicyPayer } from './caller.ts';
import { PolicyIndex, type Namespace } from './index/policy-index.ts';
import { NO_TENANTS } from './index/tenant-index.ts';
import { MAX_GRANTS_PER_FLOW, MAX_GRANTS_PER_SHARED_FLOW, RecentAccess } from './recent-access.ts';

const UNIDENTIFIED_FLOW = 'evenkeel:unidentified';

type NamespaceChange = readonly [before: Namespace | undefined, after: Namespace | undefined];

/** Decides who pays for each request, while the policy, the namespaces and the tenants change. */
export class Tenancy implements TenantRegistry {
  /** Called when a tenant may have gone or got new settings under the same policy. */
  onRegistryChange: (() => void) | undefined;
  private readonly namespaces = new Map<string, Namespace>();
  private readonly delegated = new Map<
    string,
    { source: string; entries: readonly SubTenantEntry[] }
  >();
  private readonly recentAccess: RecentAccess;
  index = new PolicyIndex(BUILT_IN_POLICY, this.delegated);
  /** Keyed by objects that others own, so callers cannot grow it. Any change starts it afresh. */
  private callers = new WeakMap<UserInfo, Caller>();
  /** While a policy is being indexed: what has happened to the namespaces since that began. */
  private missedChanges: NamespaceChange[] | undefined;
  private latestChange = Promise.resolve();

  constructor(nowMs: () => number = () => performance.now()) {
    this.recentAccess = new RecentAccess(nowMs);
    atOnce(this.index.build([], undefined));
  }

  tenantNamed(name: string): PolicyTenant | undefined {
    return this.index.tenantNamed(name);
  }

  tenants(): Iterable<PolicyTenant> {
    return this.index.tenants();
  }

  get tenantCount(): number {
    return this.index.tenantCount;
  }

  setPolicy(policy: Policy): void {
    atOnce(this.changeTo(policy));
  }

  /** Requests pass meanwhile, under the earlier policy. Resolves once this or a later one is in force. */
  async setPolicyInSlices(policy: Policy): Promise<void> {
    this.latestChange = inSlices(this.changeTo(policy));
    let awaited: Promise<void> | undefined;
    while (awaited !== this.latestChange) await (awaited = this.latestChange);
  }

  /** `source` is the tenant's `tenantsFrom`; the entries count for as long as it stays that. */
  setDelegated(tenant: string, source: string, entries: readonly SubTenantEntry[]): void {
    if (entries.length > 0) this.delegated.set(tenant, { source, entries });
    else this.delegated.delete(tenant);
    this.index.forgetSubTenantsOf(tenant);
    this.noteChange();
  }

  namespaceNamed(name: string): Namespace | undefined {
    return this.namespaces.get(name);
  }

  setNamespace(name: string, labels: Labels): void {
    const before = this.namespaces.get(name);
    if (before && areEqual(before.labels, labels)) return;
    const after = { name, labels, holders: NO_TENANTS, holdersBy: 0 };
    this.namespaces.set(name, after);
    this.changeNamespace([before, after]);
  }

  deleteNamespace(name: string): void {
    const before = this.namespaces.get(name);
    if (this.namespaces.delete(name)) this.changeNamespace([before, undefined]);
  }

  namespaceNames(): Iterable<string> {
    return this.namespaces.keys();
  }

  /** Ends the tenants found in callers that have paid for nothing since the last sweep. */
  sweep(): void {
    this.index.discovery.sweep();
    this.noteChange();
  }

  /** Fastest when the same caller comes as the same object. No `user`: its token is bad, or not yet looked up. */
  payerFor(
    user: UserInfo | undefined,
    impersonated: UserInfo | undefined,
    request: RequestInfo,
    sourceAddress?: string,
  ): Payer {
    if (user === undefined) {
      const tenant = this.index.defaultTenant;
      return {
        tenant,
        limitedBy: tenant,
        user: '',
        flow: UNIDENTIFIED_FLOW,
        mayUseHeadroom: false,
      };
    }
    const caller = this.payingCaller(user, impersonated);
    if (caller.onlyPayer) return caller.onlyPayer;
    const { namespace } = request;
    const wasAllowed =
      caller.heedsAnswers &&
      namespace !== '' &&
      this.recentAccess.has(caller.defaultFlow, caller.user.username, request);
    const payer = caller.payerIn(namespace, wasAllowed);
    if (this.keepIfClaimed(caller, payer)) return payer;
    // The room for its tenant has gone since the caller was first seen.
    this.callers.delete(caller.user);
    return this.payerFor(user, impersonated, request, sourceAddress);
  }

  /** Takes the status of each response from the API server, and never of the proxy's own rejections. */
  noteAnswer(
    user: UserInfo,
    impersonated: UserInfo | undefined,
    request: RequestInfo,
    status: number,
  ): void {
    if (request.namespace === '') return;
    const caller = this.payingCaller(user, impersonated);
    if (status === 403) {
      this.recentAccess.revoke(caller.defaultFlow, caller.user.username, request);
    } else if (status >= 200 && status < 300 && caller.heedsAnswers) {
      const maxGrants = caller.sharedTenant ? MAX_GRANTS_PER_SHARED_FLOW : MAX_GRANTS_PER_FLOW;
      this.recentAccess.grant(caller.defaultFlow, caller.user.username, request, maxGrants);
    }
  }

  private payingCaller(user: UserInfo, impersonated: UserInfo | undefined): Caller {
    const payingUser = impersonated && this.index.isImpersonator(user) ? impersonated : user;
    let caller = this.callers.get(payingUser);
    if (caller === undefined) {
      caller = new Caller(payingUser, this.index, this.namespaces);
      if (caller.onlyPayer) this.keepIfClaimed(caller, caller.onlyPayer);
      this.callers.set(payingUser, caller);
    }
    return caller;
  }

  /** A tenant found in a caller comes into force only by paying, so a long list of groups makes one. */
  private keepIfClaimed({ claimed }: Caller, { tenant }: PolicyPayer): boolean {
    return !isAmong(tenant, claimed) || this.index.discovery.keep(tenant);
  }

  private *changeTo(policy: Policy): Generator<void> {
    const missed: NamespaceChange[] = (this.missedChanges = []);
    const index = new PolicyIndex(policy, this.delegated);
    yield* index.build([...this.namespaces.values()], this.index);
    for (const change of missed) {
      index.changeNamespace(...change);
      yield;
    }
    if (this.missedChanges !== missed) return;
    this.missedChanges = undefined;
    this.index = index;
    this.callers = new WeakMap();
  }

  private changeNamespace(change: NamespaceChange): void {
    this.missedChanges?.push(change);
    this.index.changeNamespace(...change);
    this.noteChange();
  }

  private noteChange(): void {
    this.callers = new WeakMap();
    this.onRegistryChange?.();
  }
}

function areEqual(a: Labels, b: Labels): boolean {
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => a[key] === b[key]);
}
