import type { LabelSelector } from '../kube/label-selector.ts';
import type { RateLimit, SeatRange, Tenant } from './tenant.ts';

/** As in a RoleBinding, but `*` in a name or namespace matches any text. */
export type Subject =
  | { readonly kind: 'User' | 'Group'; readonly name: string }
  | { readonly kind: 'ServiceAccount'; readonly namespace: string; readonly name: string };

/** A tenant's settings, and who and what belongs to it. */
export interface PolicyTenant extends Tenant {
  readonly shared: boolean;
  readonly subjects: readonly Subject[];
  readonly namespaces: readonly string[];
  readonly namespaceSelector: LabelSelector | undefined;
  /** Those written in the policy itself. */
  readonly subTenants: readonly PolicyTenant[];
  /** `NAMESPACE/NAME` of the ConfigMap that holds more of them. */
  readonly tenantsFrom: string | undefined;
}

export interface DiscoveryRule {
  readonly from: 'namespaceLabel' | 'namespacePattern' | 'groupPrefix' | 'userExtra';
  readonly value: string;
}

export const DIRECT_TRAFFIC_MODES = ['ignore', 'report', 'confine'] as const;
export type DirectTrafficMode = (typeof DIRECT_TRAFFIC_MODES)[number];

export interface Policy {
  readonly seats: SeatRange;
  /** These two are absent unless they were written, as the first release refuses them. */
  readonly targetSlowdown?: number | undefined;
  readonly directTraffic?: DirectTrafficMode | undefined;
  /** In the order that decides who pays. Always includes `system` and `default`. */
  readonly tenants: readonly PolicyTenant[];
  readonly impersonators: readonly Subject[];
  readonly discover: readonly DiscoveryRule[];
  /** A tenant with no entry, and so with the defaults alone. A discovered one is this with a name. */
  readonly unlisted: PolicyTenant;
  readonly rateLimits: readonly RateLimit[];
}

/** What the sub-tenants in a `tenantsFrom` ConfigMap must keep within. */
export interface Delegation {
  readonly parent: string;
  readonly parentLimits: Tenant['limits'];
  readonly takenNames: readonly string[];
}

export const SYSTEM_TENANT = 'system';
export const DEFAULT_TENANT = 'default';
export const SYSTEM_NAMESPACE = 'kube-system';
export const TENANT_PLACEHOLDER = '{tenant}';
export const CONFIG_MAP_REFERENCE = /^([a-z0-9-]{1,63})\/([a-z0-9][a-z0-9.-]{0,252})$/;

const LIMITS = { seats: Infinity, queued: 6000, watches: 10_000, streams: 2000 };
export const NO_LIMITS = {
  seats: Infinity,
  queued: Infinity,
  watches: Infinity,
  streams: Infinity,
};

type WrittenLimits = Partial<Tenant['limits']> | undefined;

export function limitsOf(
  { exempt, limits }: { exempt?: boolean; limits?: WrittenLimits },
  defaults: { limits?: WrittenLimits } | undefined,
): Tenant['limits'] {
  return { ...(exempt ? NO_LIMITS : { ...LIMITS, ...defaults?.limits }), ...limits };
}

export function delegationOf({ name, limits, subTenants }: PolicyTenant): Delegation {
  return { parent: name, parentLimits: limits, takenNames: subTenants.map(ownNameOf) };
}

/** A sub-tenant's name without its parent's. */
export function ownNameOf({ name }: Tenant): string {
  return name.slice(name.indexOf('/') + 1);
}
