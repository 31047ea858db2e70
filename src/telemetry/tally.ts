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

/** Only the policy adds a tally, so no caller can add a series. */
export class Tallies {
  byTenant: ReadonlyMap<string, Tally> = new Map();
  private readonly ofRemovedTenants = new Tally();

  setTenants(names: readonly string[]): void {
    this.byTenant = new Map(names.map((name) => [name, this.byTenant.get(name) ?? new Tally()]));
  }

  of(tenant: string): Tally {
    return this.byTenant.get(tenant) ?? this.ofRemovedTenants;
  }
}
