/** A tenant's settings, with the policy's defaults filled in. */
export interface Tenant {
  /** `PARENT/NAME` for a sub-tenant. */
  readonly name: string;
  readonly parent: Tenant | undefined;
  readonly shares: number;
  readonly exempt: boolean;
  readonly mode: 'enforce' | 'observe';
  readonly queuing: {
    readonly queues: number;
    readonly handSize: number;
    readonly maxWaitMs: number;
  };
  /** `Infinity` where there is no limit. */
  readonly limits: {
    readonly seats: number;
    readonly queued: number;
    readonly watches: number;
    readonly streams: number;
  };
  readonly rateLimits: readonly RateLimit[];
  /** As an exempt tenant does. */
  readonly skipsOverallRateLimits?: boolean;
  /** True for `default`, which holds strangers: its limits apply to each flow. */
  readonly limitsPerFlow: boolean;
}

/** The weight, beside a tenant's sub-tenants, of its requests that fall into none of them. */
export const REMAINDER_SHARES = 10;

/** A token bucket for the requests that match every list. An empty list matches all. */
export interface RateLimit {
  readonly verbs: readonly string[];
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly userAgents: readonly string[];
  readonly per: 'tenant' | 'user' | 'namespace' | 'server';
  readonly qps: number;
  readonly burst: number;
}

/** The tenants in force now: listed, discovered and delegated ones. */
export interface TenantRegistry {
  tenantNamed(name: string): Tenant | undefined;
}

/** The bounds of the adaptive limit. A fixed number of seats has `min` equal to `max`. */
export interface SeatRange {
  readonly min: number;
  readonly max: number;
}

/** Who pays for a request. */
export interface Payer {
  /** Whose share is spent. */
  readonly tenant: Tenant;
  /** Whose limits apply: `tenant`, except for a member of a shared tenant at work for another. */
  readonly limitedBy: Tenant;
  /** In whose usage it shows, where that is not `tenant`. */
  readonly onBehalfOf?: Tenant;
  /** Whose brakes hold it, in place of those of `limitedBy`. */
  readonly brakedWith?: Tenant;
  readonly user: string;
  /** The callers inside the tenant that queue as one. */
  readonly flow: string;
  /** False for a caller that could not be identified: it never starts above the limit. */
  readonly mayUseHeadroom: boolean;
}
