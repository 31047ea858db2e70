import type { Labels } from '../../kube/label-selector.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { completeSubTenant } from '../../policy/complete-policy.ts';
import { DEFAULT_TENANT, type Policy, type PolicyTenant } from '../../policy/policy.ts';
import type { SubTenantEntry } from '../../policy/schema/tenant-schema.ts';
import { Discovery } from '../discovery/discovery.ts';
import { SubjectIndex } from './subject-index.ts';
import { NO_TENANTS, TenantIndex } from './tenant-index.ts';

/** A namespace of the cluster. A change of its labels makes a new one. */
export interface Namespace {
  readonly name: string;
  readonly labels: Labels;
  /** As found for `holdersBy`, which is a number so that no old policy is kept alive. */
  holders: readonly PolicyTenant[];
  holdersBy: number;
}

/** What the `tenantsFrom` ConfigMap of each tenant last held that was good. */
export type EntriesByParent = ReadonlyMap<
  string,
  { readonly source: string; readonly entries: readonly SubTenantEntry[] }
>;

let generations = 0;

/** One policy as it applies to the cluster: its tenants, and which of them hold each namespace. */
export class PolicyIndex {
  readonly listed = new TenantIndex();
  readonly discovery: Discovery;
  private readonly impersonators = new SubjectIndex<true>();
  /** By the parent's name, each made at its first use. */
  private readonly subTenants = new Map<string, TenantIndex>();
  private generation = ++generations;

  /** It is empty until `build` has run to its end. */
  constructor(
    readonly policy: Policy,
    private readonly delegated: EntriesByParent,
  ) {
    this.discovery = new Discovery(policy, this.listed);
  }

  /** Each step is short, so that the caller can let requests pass between them. */
  *build(namespaces: readonly Namespace[], earlier: PolicyIndex | undefined): Generator<void> {
    for (const tenant of this.policy.tenants) {
      this.listed.add(tenant);
      yield;
    }
    for (const subject of this.policy.impersonators) {
      this.impersonators.add(subject, true);
      yield;
    }
    if (this.discovery.readsNamespaces) {
      for (const { name, labels } of namespaces) {
        this.discovery.addNamespace(name, labels);
        yield;
      }
    }
    if (earlier) yield* this.discovery.inheritFrom(earlier.discovery);
  }

  get defaultTenant(): PolicyTenant {
    const tenant = this.listed.named(DEFAULT_TENANT);
    if (tenant === undefined) throw new Error('A policy must have the default tenant.');
    return tenant;
  }

  get holdsNamespaces(): boolean {
    return this.listed.holdsNamespaces || this.discovery.readsNamespaces;
  }

  tenantNamed(name: string): PolicyTenant | undefined {
    const slashAt = name.indexOf('/');
    if (slashAt < 0) return this.listed.named(name) ?? this.discovery.tenants.get(name);
    const parent = this.listed.named(name.slice(0, slashAt));
    return parent && this.subTenantsOf(parent)?.named(name);
  }

  *tenants(): Generator<PolicyTenant> {
    for (const tenant of this.listed.tenants) {
      yield tenant;
      yield* this.subTenantsOf(tenant)?.tenants ?? NO_TENANTS;
    }
    yield* this.discovery.tenants.values();
  }

  get tenantCount(): number {
    return this.listed.tenants.reduce(
      (count, tenant) => count + 1 + tenant.subTenants.length + this.delegatedTo(tenant).length,
      this.discovery.tenants.size,
    );
  }

  isImpersonator(user: UserInfo): boolean {
    return this.impersonators.match(user).size > 0;
  }

  /** In order. `known` is undefined if the cluster has no such namespace, which then names no tenant. */
  holdersOf(name: string, known: Namespace | undefined): readonly PolicyTenant[] {
    if (known?.holdersBy === this.generation) return known.holders;
    const found = this.listed.holding(name, known?.labels);
    if (known === undefined) return this.listed.inOrder(found);
    this.discovery.collectHolders(known.name, known.labels, found);
    known.holdersBy = this.generation;
    return (known.holders = this.listed.inOrder(found));
  }

  subTenantsOf(parent: PolicyTenant): TenantIndex | undefined {
    if (parent.subTenants.length === 0 && parent.tenantsFrom === undefined) return undefined;
    let index = this.subTenants.get(parent.name);
    if (index === undefined) {
      const delegated = this.delegatedTo(parent).map((entry) => completeSubTenant(entry, parent));
      index = new TenantIndex([...parent.subTenants, ...delegated]);
      this.subTenants.set(parent.name, index);
    }
    return index;
  }

  forgetSubTenantsOf(parent: string): void {
    this.subTenants.delete(parent);
  }

  /** Adds before it removes, so that a tenant found in both versions stays. */
  changeNamespace(before: Namespace | undefined, after: Namespace | undefined): void {
    if (after) this.discovery.addNamespace(after.name, after.labels);
    if (before && this.discovery.removeNamespace(before.name, before.labels)) {
      this.generation = ++generations;
    }
  }

  /** An entry from before the policy gave its name to a sub-tenant of its own gives way. */
  private delegatedTo({ name, tenantsFrom, subTenants }: PolicyTenant): readonly SubTenantEntry[] {
    const delegated = tenantsFrom === undefined ? undefined : this.delegated.get(name);
    if (delegated === undefined || delegated.source !== tenantsFrom) return [];
    return delegated.entries.filter(
      (entry) => !subTenants.some((own) => own.name === `${name}/${entry.name}`),
    );
  }
}
