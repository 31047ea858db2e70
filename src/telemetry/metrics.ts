import { Registry, type Metric } from 'prom-client';
import type { TenantSnapshot } from './tenant-snapshot.ts';
import { BUCKET_BOUNDS, type Durations, type Tallies, type Tally } from './tenant-metrics.ts';

export interface MetricSources {
  readonly tallies: Tallies;
  readonly admission: {
    readonly seatLimit: number;
    readonly seesOutsideLoad: boolean;
    snapshots(): readonly TenantSnapshot[];
  };
  readonly sources: {
    readonly isPolicyGood: boolean;
    readonly informers: ReadonlyMap<string, { readonly lastHeardMs: number | undefined }>;
  };
  readonly connections: { readonly size: number };
}

interface Sample {
  readonly metricName?: string;
  readonly labels: Readonly<Record<string, string | number>>;
  readonly value: number;
}

type Reader = (name: string) => Iterable<Sample>;

type MetricType = 'counter' | 'gauge' | 'histogram';

/** Every metric is read from its source when scraped, so requests never touch prom-client. */
export function addMetric(
  registry: Registry,
  type: MetricType,
  shortName: string,
  help: string,
  read: (name: string) => number | boolean | Iterable<Sample>,
): void {
  const name = `evenkeel_${shortName}`;
  const get = (): object => {
    const reading = read(name);
    const values = typeof reading === 'object' ? reading : [{ labels: {}, value: Number(reading) }];
    return { name, help, type, values, aggregator: 'sum' };
  };
  registry.registerMetric({ name, get } as unknown as Metric);
}

export function createMetrics({
  tallies,
  admission,
  sources,
  connections,
}: MetricSources): Registry {
  const registry = new Registry();
  const add = addMetric.bind(undefined, registry);
  const perTenant = (read: (tally: Tally, tenant: string, name: string) => Sample[]): Reader =>
    function* (name) {
      // A copy, as tenants may come and go between the slices of a scrape.
      for (const [tenant, tally] of [...tallies.all()]) yield* read(tally, tenant, name);
    };
  const counted = (field: 'dispatched' | 'failed'): Reader =>
    perTenant((tally, tenant) => [{ labels: { tenant }, value: tally[field] }]);
  const byReason = (field: 'rejectedByReason' | 'wouldRejectByReason'): Reader =>
    perTenant((tally, tenant) =>
      [...tally[field]].map(([reason, value]) => ({ labels: { tenant, reason }, value })),
    );
  const timed = (field: 'waits' | 'executions'): Reader =>
    perTenant((tally, tenant, name) =>
      tally.dispatched > 0 ? histogram(name, tenant, tally[field]) : [],
    );
  const snapshot = (field: Exclude<keyof TenantSnapshot, 'tenant'>) => () => {
    const byTenant = new Map(admission.snapshots().map((each) => [each.tenant, each[field]]));
    return [...tallies.all().keys()].map((tenant) => ({
      labels: { tenant },
      value: byTenant.get(tenant) ?? 0,
    }));
  };

  add(
    'counter',
    'dispatched_requests_total',
    'Requests sent to the API server.',
    counted('dispatched'),
  );
  add(
    'counter',
    'failed_requests_total',
    'Dispatched requests that got no whole reply.',
    counted('failed'),
  );
  add(
    'counter',
    'rejected_requests_total',
    'Requests that the proxy refused.',
    byReason('rejectedByReason'),
  );
  add(
    'counter',
    'would_reject_requests_total',
    'Requests that only observe mode let through.',
    byReason('wouldRejectByReason'),
  );
  add('histogram', 'request_wait_duration_seconds', 'Time in the queue.', timed('waits'));
  add('histogram', 'request_execution_seconds', 'Time at the API server.', timed('executions'));
  add('counter', 'seat_seconds_total', 'Seats used, times how long.', snapshot('seatSeconds'));
  add(
    'counter',
    'work_seconds_total',
    'Seats used, times how long an idle server would take.',
    snapshot('workSeconds'),
  );
  add('gauge', 'current_inqueue_requests', 'Requests waiting for a seat.', snapshot('queued'));
  add('gauge', 'current_executing_seats', 'Seats in use.', snapshot('seats'));
  add(
    'gauge',
    'current_parked_seats',
    'Seats of slow but cheap requests.',
    snapshot('parkedSeats'),
  );
  add('gauge', 'current_watches', 'Open watches.', snapshot('watches'));
  add('gauge', 'current_streams', 'Open streams, such as exec and logs.', snapshot('streams'));

  add('gauge', 'seat_limit', 'Seats that all tenants share.', () => admission.seatLimit);
  add(
    'gauge',
    'outside_load_detected',
    '1 while load that bypasses the proxy slows the API server.',
    () => admission.seesOutsideLoad,
  );
  add(
    'gauge',
    'policy_last_reload_successful',
    '0 while the policy source is bad or missing.',
    () => sources.isPolicyGood,
  );
  add('gauge', 'source_last_heard_timestamp_seconds', 'When each source last answered.', () =>
    [...sources.informers].map(([source, { lastHeardMs = 0 }]) => ({
      labels: { source },
      value: lastHeardMs / 1000,
    })),
  );
  add('gauge', 'current_connections', 'Open client connections.', () => connections.size);
  add('counter', 'process_cpu_seconds_total', 'CPU time of the proxy.', cpuSeconds);
  add('gauge', 'process_resident_memory_bytes', 'Memory of the proxy.', () =>
    process.memoryUsage.rss(),
  );
  return registry;
}

function histogram(name: string, tenant: string, durations: Durations): Sample[] {
  let count = 0;
  const buckets = Array.from(durations.countByBucket, (inBucket, i) => ({
    metricName: `${name}_bucket`,
    labels: { tenant, le: BUCKET_BOUNDS[i] ?? '+Inf' },
    value: (count += inBucket),
  }));
  return [
    ...buckets,
    { metricName: `${name}_sum`, labels: { tenant }, value: durations.sumSeconds },
    { metricName: `${name}_count`, labels: { tenant }, value: count },
  ];
}

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}
