import { Counter, Histogram, Registry } from 'prom-client';
import { DEFAULT_TENANT } from '../policy/policy.ts';
import type { Tenant, TenantRegistry } from '../policy/tenant.ts';
import { addMetric } from './metrics.ts';

/** APF's own buckets for the two histograms that mirror it, in seconds. */
const BUCKETS = [0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
/** Past this many tenants, one has series only once it has sent a request. */
const MAX_IDLE_TENANTS_SHOWN = 1000;
/** 10,000 tenants have 400,000 series, which one registry would format in one long stall. */
const TENANTS_PER_SHARD = 128;

/** What one tenant holds now and has used so far. A parent's snapshot leaves out its sub-tenants'. */
export interface TenantSnapshot extends Record<keyof typeof OF_SNAPSHOTS, number> {
  readonly tenant: string;
}

const OF_SNAPSHOTS = {
  seatSeconds: ['seat_seconds_total', 'Seats used, times how long.'],
  workSeconds: ['work_seconds_total', 'Seats used, times how long an idle server would take.'],
  queued: ['current_inqueue_requests', 'Requests waiting for a seat.'],
  seats: ['current_executing_seats', 'Seats in use.'],
  parkedSeats: ['current_parked_seats', 'Seats of slow but cheap requests.'],
  watches: ['current_watches', 'Open watches.'],
  streams: ['current_streams', 'Open streams, such as exec and logs.'],
} as const;

/** The series of a few tenants. */
class Shard {
  readonly registry = new Registry();
  readonly reasonsByTenant = new Map<string, Set<string>>();
  readonly dispatched = this.counter('dispatched', 'Requests sent to the API server.');
  readonly failed = this.counter('failed', 'Dispatched requests that got no whole response.');
  readonly rejected = this.counter('rejected', 'Requests that the proxy refused.', 'reason');
  readonly wouldReject = this.counter(
    'would_reject',
    'Requests that only observe mode let through.',
    'reason',
  );
  readonly waits = this.histogram('wait_duration', 'Time in the queue.');
  readonly executions = this.histogram('execution', 'Time at the API server.');

  constructor(snapshotOf: (tenant: string) => TenantSnapshot | undefined) {
    for (const field of Object.keys(OF_SNAPSHOTS) as (keyof typeof OF_SNAPSHOTS)[]) {
      const pairOf = (tenant: string): [string, number] => [
        tenant,
        snapshotOf(tenant)?.[field] ?? 0,
      ];
      const [name, help] = OF_SNAPSHOTS[field];
      addMetric(
        this.registry,
        name,
        help,
        () => Array.from(this.reasonsByTenant.keys(), pairOf),
        'tenant',
      );
    }
  }

  /** A series that starts at 0 lets `rate` see a tenant's first requests. */
  add(tenant: string): void {
    this.reasonsByTenant.set(tenant, new Set());
    for (const counter of [this.dispatched, this.failed]) counter.inc({ tenant }, 0);
  }

  count(counter: 'rejected' | 'wouldReject', tenant: string, reason: string): void {
    this.reasonsByTenant.get(tenant)?.add(reason);
    this[counter].inc({ tenant, reason });
  }

  remove(tenant: string): void {
    for (const metric of [this.dispatched, this.failed, this.waits, this.executions])
      metric.remove(tenant);
    for (const reason of this.reasonsByTenant.get(tenant) ?? []) {
      for (const counter of [this.rejected, this.wouldReject]) counter.remove(tenant, reason);
    }
    this.reasonsByTenant.delete(tenant);
  }

  private counter(what: string, help: string, ...labels: string[]): Counter {
    const name = `evenkeel_${what}_requests_total`;
    return new Counter({
      name,
      help,
      labelNames: ['tenant', ...labels],
      registers: [this.registry],
    });
  }

  private histogram(what: string, help: string): Histogram {
    const name = `evenkeel_request_${what}_seconds`;
    return new Histogram({
      name,
      help,
      labelNames: ['tenant'],
      buckets: BUCKETS,
      registers: [this.registry],
    });
  }
}

/** Only a tenant in force has series, so they are bounded as the tenants are. */
export class TenantMetrics {
  private readonly shards: Shard[] = [];
  private readonly shardByTenant = new Map<string, Shard>();
  private snapshots = new Map<string, TenantSnapshot>();

  constructor(
    private readonly registry: TenantRegistry & {
      tenantCount: number;
      tenants(): Iterable<Tenant>;
    },
  ) {}

  dispatched(tenant: string, waitedMs: number): void {
    const shard = this.shardOf(tenant);
    shard?.dispatched.inc({ tenant });
    shard?.waits.observe({ tenant }, waitedMs / 1000);
  }

  served(tenant: string, tookMs: number, wouldReject: string | undefined): void {
    const shard = this.shardOf(tenant);
    shard?.executions.observe({ tenant }, tookMs / 1000);
    if (wouldReject !== undefined) shard?.count('wouldReject', tenant, wouldReject);
  }

  failed(tenant: string): void {
    this.shardOf(tenant)?.failed.inc({ tenant });
  }

  rejected(tenant: string, reason: string): void {
    this.shardOf(tenant)?.count('rejected', tenant, reason);
  }

  /** Forgets the tenants that are gone. */
  prune(): void {
    for (const [tenant, shard] of this.shardByTenant) {
      if (!this.registry.tenantNamed(tenant) && this.shardByTenant.delete(tenant))
        shard.remove(tenant);
    }
  }

  /** Call it at each scrape. */
  registriesFor(snapshots: readonly TenantSnapshot[]): Registry[] {
    this.snapshots = new Map(snapshots.map((each) => [each.tenant, each]));
    this.prune();
    this.shardOf(DEFAULT_TENANT);
    if (this.registry.tenantCount <= MAX_IDLE_TENANTS_SHOWN) {
      for (const { name } of this.registry.tenants()) this.shardOf(name);
    }
    return this.shards.map(({ registry }) => registry);
  }

  private shardOf(tenant: string): Shard | undefined {
    let shard = this.shardByTenant.get(tenant);
    if (shard || !this.registry.tenantNamed(tenant)) return shard;
    shard = this.shards.find(({ reasonsByTenant }) => reasonsByTenant.size < TENANTS_PER_SHARD);
    if (!shard) this.shards.push((shard = new Shard((name) => this.snapshots.get(name))));
    shard.add(tenant);
    this.shardByTenant.set(tenant, shard);
    return shard;
  }
}
