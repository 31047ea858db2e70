import type { Labels } from '../kube/label-selector.ts';
import type { UserInfo } from '../kube/user-info.ts';
import { DEFAULT_TENANT, type Policy } from '../policy/policy.ts';
import type { Tenant } from '../policy/tenant.ts';
import { PatternIndex } from './pattern-index.ts';
import { SelectorIndex } from './selector-index.ts';
import { SubjectIndex, homeNamespaceOf } from './subject-index.ts';

const MAX_NAMESPACE_LENGTH = 63;

/** What the policy says of a caller, whatever it asks for. Tenants are in the policy's order. */
export interface Profile {
  readonly tenantsBySubject: readonly Tenant[];
  readonly isImpersonator: boolean;
  /** Set for a service account. */
  readonly homeNamespace: string | undefined;
  /** Its flow when it pays as `default`. */
  readonly defaultFlow: string;
}

/** The tenants that hold a namespace, in the policy's order. */
export interface Holders {
  readonly all: readonly Tenant[];
  /** Those that a caller can enter through the namespace: the ones that are not exempt. */
  readonly open: readonly Tenant[];
}

const NO_HOLDERS: Holders = { all: [], open: [] };

/** One policy, arranged so that a look-up costs the same however many tenants it has. */
export class PolicyIndex {
  readonly defaultTenant: Tenant;
  readonly holdsNamespaces: boolean;
  readonly #ranks: ReadonlyMap<Tenant, number>;
  readonly #subjects: SubjectIndex<Tenant>;
  readonly #impersonators: SubjectIndex<true>;
  readonly #names: PatternIndex<Tenant>;
  readonly #selectors: SelectorIndex<Tenant>;
  // Both caches are keyed by objects that others own, so callers cannot grow them.
  readonly #profiles = new WeakMap<UserInfo, Profile>();
  readonly #holders = new WeakMap<Labels, Holders>();

  constructor({ tenants, impersonators }: Policy) {
    const defaultTenant = tenants.find(({ name }) => name === DEFAULT_TENANT);
    if (defaultTenant === undefined) throw new Error('A policy must have the default tenant.');
    this.defaultTenant = defaultTenant;
    this.holdsNamespaces = tenants.some(
      ({ namespaces, namespaceSelector }) =>
        namespaces.length > 0 || namespaceSelector !== undefined,
    );
    this.#ranks = new Map(tenants.map((tenant, rank) => [tenant, rank]));
    this.#subjects = new SubjectIndex(
      tenants.flatMap((tenant) => tenant.subjects.map((subject) => [subject, tenant] as const)),
    );
    this.#impersonators = new SubjectIndex(impersonators.map((subject) => [subject, true]));
    this.#names = new PatternIndex(
      tenants.flatMap((tenant) => tenant.namespaces.map((name) => [name, tenant] as const)),
    );
    this.#selectors = new SelectorIndex(
      tenants.flatMap((tenant) =>
        tenant.namespaceSelector ? [[tenant.namespaceSelector, tenant] as const] : [],
      ),
    );
  }

  profileOf(user: UserInfo): Profile {
    let profile = this.#profiles.get(user);
    if (profile === undefined) {
      const homeNamespace = homeNamespaceOf(user);
      profile = {
        tenantsBySubject: this.#inOrder(this.#subjects.match(user)),
        isImpersonator: this.#impersonators.match(user).size > 0,
        homeNamespace,
        defaultFlow:
          homeNamespace === undefined ? user.username : `system:serviceaccounts:${homeNamespace}`,
      };
      this.#profiles.set(user, profile);
    }
    return profile;
  }

  /** `labels` is this namespace's own object, or undefined if the cluster has no such namespace. */
  holdersOf(namespace: string, labels: Labels | undefined): Holders {
    const cached = labels && this.#holders.get(labels);
    if (cached) return cached;
    if (namespace === '' || namespace.length > MAX_NAMESPACE_LENGTH) return NO_HOLDERS;

    const found = new Set<Tenant>();
    this.#names.collect(namespace, found);
    if (labels) this.#selectors.collect(labels, found);
    const all = this.#inOrder(found);
    const holders =
      all.length === 0 ? NO_HOLDERS : { all, open: all.filter(({ exempt }) => !exempt) };
    if (labels) this.#holders.set(labels, holders);
    return holders;
  }

  earlier(a: Tenant | undefined, b: Tenant | undefined): Tenant | undefined {
    if (a === undefined || b === undefined) return a ?? b;
    return this.#compare(a, b) <= 0 ? a : b;
  }

  #inOrder(tenants: ReadonlySet<Tenant>): Tenant[] {
    return [...tenants].sort((a, b) => this.#compare(a, b));
  }

  #compare(a: Tenant, b: Tenant): number {
    return (this.#ranks.get(a) ?? 0) - (this.#ranks.get(b) ?? 0);
  }
}
