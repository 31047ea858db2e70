import type { Labels } from '../../kube/label-selector.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import type { PolicyTenant } from '../../policy/policy.ts';
import { PatternIndex } from './pattern-index.ts';
import { SelectorIndex } from './selector-index.ts';
import { SubjectIndex } from './subject-index.ts';

const MAX_NAMESPACE_LENGTH = 63;

export const NO_TENANTS: readonly PolicyTenant[] = [];

/**
 * The tenants of a policy, or the sub-tenants of one tenant, arranged so that a look-up costs the
 * same however many they are.
 */
export class TenantIndex {
  holdsNamespaces = false;
  readonly tenants: PolicyTenant[] = [];
  private readonly ranks = new Map<string, number>();
  private readonly subjects = new SubjectIndex<PolicyTenant>();
  private readonly names = new PatternIndex<PolicyTenant>();
  private readonly selectors = new SelectorIndex<PolicyTenant>();

  constructor(tenants: readonly PolicyTenant[] = NO_TENANTS) {
    for (const tenant of tenants) this.add(tenant);
  }

  /** It comes after all that were added before it. */
  add(tenant: PolicyTenant): void {
    const { name, subjects, namespaces, namespaceSelector } = tenant;
    this.ranks.set(name, this.tenants.push(tenant) - 1);
    for (const subject of subjects) this.subjects.add(subject, tenant);
    for (const pattern of namespaces) this.names.add(pattern, tenant);
    if (namespaceSelector) this.selectors.add(namespaceSelector, tenant);
    this.holdsNamespaces ||= namespaces.length > 0 || namespaceSelector !== undefined;
  }

  named(name: string): PolicyTenant | undefined {
    const rank = this.ranks.get(name);
    return rank === undefined ? undefined : this.tenants[rank];
  }

  bySubject(user: UserInfo): Set<PolicyTenant> {
    return this.subjects.match(user);
  }

  /** `labels` is undefined if the cluster has no such namespace. */
  holding(namespace: string, labels: Labels | undefined): Set<PolicyTenant> {
    const found = new Set<PolicyTenant>();
    if (namespace === '' || namespace.length > MAX_NAMESPACE_LENGTH) return found;
    this.names.collect(namespace, found);
    if (labels) this.selectors.collect(labels, found);
    return found;
  }

  /** Those of the index as they were added, and then any others by name. */
  inOrder(tenants: ReadonlySet<PolicyTenant>): readonly PolicyTenant[] {
    if (tenants.size === 0) return NO_TENANTS;
    const rankOf = ({ name }: PolicyTenant): number => this.ranks.get(name) ?? this.ranks.size;
    return [...tenants].sort((a, b) => rankOf(a) - rankOf(b) || (a.name < b.name ? -1 : 1));
  }
}
