import type { Labels } from '../../kube/label-selector.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import {
  DEFAULT_TENANT,
  SYSTEM_TENANT,
  type DiscoveryRule,
  type Policy,
  type PolicyTenant,
} from '../../policy/policy.ts';
import type { TenantIndex } from '../index/tenant-index.ts';
import { isOfNamespaces, nameInNamespace, namesInCaller } from './discovered-names.ts';

/** For those found in namespaces, and again for those found in callers: neither crowds out the other. */
export const MAX_DISCOVERED = 20_000;

/**
 * The tenants that have no entry. One found in namespaces lasts as long as any of them. Kubernetes has
 * no list of callers, so one found in a caller lasts until it has been idle from one sweep to the next.
 */
export class Discovery {
  readonly readsNamespaces: boolean;
  readonly tenants = new Map<string, PolicyTenant>();
  /** How many namespaces lead to each name. */
  private readonly inNamespaces = new Map<string, number>();
  /** The same, for the names that wait for room, oldest first. */
  private readonly turnedAway = new Map<string, number>();
  /** Whether each has paid for a request since the last sweep. */
  private readonly inCallers = new Map<string, boolean>();

  constructor(
    private readonly policy: Policy,
    private readonly listed: TenantIndex,
  ) {
    this.readsNamespaces = policy.discover.some(isOfNamespaces);
  }

  get isFull(): boolean {
    return Math.max(this.inNamespaces.size, this.inCallers.size) >= MAX_DISCOVERED;
  }

  /** Whether discovery can lead to the tenant of this name. */
  isOpen(name: string): boolean {
    return name !== SYSTEM_TENANT && name !== DEFAULT_TENANT && !this.listed.named(name)?.exempt;
  }

  addNamespace(namespace: string, labels: Labels): void {
    for (const name of this.namesIn(namespace, labels)) {
      if (this.listed.named(name)) continue;
      const hasRoom = this.inNamespaces.has(name) || this.inNamespaces.size < MAX_DISCOVERED;
      const counts = hasRoom ? this.inNamespaces : this.turnedAway;
      counts.set(name, (counts.get(name) ?? 0) + 1);
      if (hasRoom) this.add(name);
    }
  }

  /** Tells whether the room that it left let in a tenant of other namespaces. */
  removeNamespace(namespace: string, labels: Labels): boolean {
    for (const name of this.namesIn(namespace, labels)) {
      const counts = this.inNamespaces.has(name) ? this.inNamespaces : this.turnedAway;
      const left = (counts.get(name) ?? 0) - 1;
      if (left > 0) counts.set(name, left);
      else counts.delete(name);
      this.dropIfUnused(name);
    }
    const waiting = this.turnedAway.size;
    for (const [name, count] of this.turnedAway) {
      if (this.inNamespaces.size >= MAX_DISCOVERED) break;
      this.turnedAway.delete(name);
      this.inNamespaces.set(name, count);
      this.add(name);
    }
    return this.turnedAway.size < waiting;
  }

  /** Adds to `found` the tenants, listed or not, that the rules find in a namespace. */
  collectHolders(namespace: string, labels: Labels, found: Set<PolicyTenant>): void {
    for (const name of this.namesIn(namespace, labels)) {
      if (this.turnedAway.has(name)) continue;
      found.add(this.listed.named(name) ?? this.tenants.get(name) ?? this.draft(name));
    }
  }

  /** The tenants that the rules find in a caller. One that is new is not in force until `keep`. */
  tenantsIn(user: UserInfo): PolicyTenant[] {
    const names = this.policy.discover.flatMap((rule) => namesInCaller(rule, user));
    const hasRoom = this.inCallers.size < MAX_DISCOVERED;
    return [...new Set(names)].flatMap((name) => {
      if (!this.isOpen(name)) return [];
      const known = this.listed.named(name) ?? this.tenants.get(name);
      return known ?? (hasRoom ? this.draft(name) : []);
    });
  }

  /** Notes that a tenant found in a caller is in use. False if it is new and there is no room. */
  keep(tenant: PolicyTenant): boolean {
    const { name } = tenant;
    if (this.inCallers.get(name) === true || this.listed.named(name)) return true;
    if (!this.inCallers.has(name) && this.inCallers.size >= MAX_DISCOVERED) {
      return this.tenants.has(name);
    }
    this.inCallers.set(name, true);
    if (!this.tenants.has(name)) this.tenants.set(name, tenant);
    return true;
  }

  /** Takes over the tenants that an earlier policy found in callers, if the same rules still hold. */
  *inheritFrom(earlier: Discovery): Generator<void> {
    const isKept = ({ from, value }: DiscoveryRule): boolean =>
      this.policy.discover.some((rule) => rule.from === from && rule.value === value);
    if (!earlier.policy.discover.every((rule) => isOfNamespaces(rule) || isKept(rule))) return;
    for (const [name, wasUsed] of earlier.inCallers) {
      if (this.listed.named(name)) continue;
      this.inCallers.set(name, wasUsed);
      this.add(name);
      yield;
    }
  }

  sweep(): void {
    for (const [name, wasUsed] of this.inCallers) {
      if (wasUsed) this.inCallers.set(name, false);
      else this.inCallers.delete(name);
      this.dropIfUnused(name);
    }
  }

  private namesIn(namespace: string, labels: Labels): string[] {
    const names: string[] = [];
    for (const rule of this.policy.discover) {
      const name = nameInNamespace(rule, namespace, labels);
      if (name !== undefined && this.isOpen(name)) names.push(name);
    }
    return names;
  }

  private draft(name: string): PolicyTenant {
    return { ...this.policy.unlisted, name };
  }

  private add(name: string): void {
    if (!this.tenants.has(name)) this.tenants.set(name, this.draft(name));
  }

  private dropIfUnused(name: string): void {
    if (!this.inNamespaces.has(name) && !this.inCallers.has(name)) this.tenants.delete(name);
  }
}
