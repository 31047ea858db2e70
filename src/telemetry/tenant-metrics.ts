import type { TenantRegistry, Tenant } from '../policy/tenant.ts';

/** APF's own buckets for the two histograms that mirror it, in seconds. */
export const BUCKET_BOUNDS = [0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];

export class Durations {
  /** Not cumulative. The last counts what is above every bound. */
  readonly countByBucket = new Float64Array(BUCKET_BOUNDS.length + 1);
  sumSeconds = 0;

  observe(durationMs: number): void {
    const seconds = durationMs / 1000;
    let bucket = 0;
    while (seconds > (BUCKET_BOUNDS[bucket] ?? Infinity)) bucket++;
    this.countByBucket[bucket] = (this.countByBucket[bucket] ?? 0) + 1;
    this.sumSeconds += seconds;
  }
}

/** One tenant's counts. Plain numbers, as every request adds to them and a scrape is rare. */
export class Tally {
  dispatched = 0;
  failed = 0;
  readonly rejectedByReason = new Map<string, number>();
  readonly wouldRejectByReason = new Map<string, number>();
  readonly waits = new Durations();
  readonly executions = new Durations();

  reject(reason: string): void {
    this.rejectedByReason.set(reason, (this.rejectedByReason.get(reason) ?? 0) + 1);
  }

  wouldReject(reason: string): void {
    this.wouldRejectByReason.set(reason, (this.wouldRejectByReason.get(reason) ?? 0) + 1);
  }
}

/** Past this many tenants, one has series only once it has sent a request. */
const MAX_IDLE_TENANTS_SHOWN = 1000;

/** Only a tenant in force has a tally, so the series are bounded as the tenants are. */
export class Tallies {
  private readonly byTenant = new Map<string, Tally>();
  private readonly ofRemovedTenants = new Tally();

  constructor(private readonly registry: FullRegistry) {}

  of(tenant: string): Tally {
    let tally = this.byTenant.get(tenant);
    if (tally) return tally;
    if (!this.registry.tenantNamed(tenant)) return this.ofRemovedTenants;
    this.byTenant.set(tenant, (tally = new Tally()));
    return tally;
  }

  /** Forgets the tenants that are gone. */
  prune(): void {
    for (const name of this.byTenant.keys()) {
      if (!this.registry.tenantNamed(name)) this.byTenant.delete(name);
    }
  }

  /** A series that starts at 0 lets `rate` see a tenant's first requests. */
  all(): ReadonlyMap<string, Tally> {
    this.prune();
    if (this.registry.tenantCount <= MAX_IDLE_TENANTS_SHOWN) {
      for (const { name } of this.registry.tenants()) this.of(name);
    }
    return this.byTenant;
  }
}

export interface FullRegistry extends TenantRegistry {
  readonly tenantCount: number;
  tenants(): Iterable<Tenant>;
}
