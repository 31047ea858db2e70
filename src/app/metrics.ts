import { collectDefaultMetrics, Registry } from 'prom-client';
import type { Admission } from '../admission/admission.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import type { DirectTraffic } from '../direct/direct-traffic.ts';
import type { Install } from '../install/install.ts';
import type { Reports } from '../operator/reports.ts';
import type { TenantRow } from '../operator/shares.ts';
import { DEFAULT_TENANT } from '../policy/policy.ts';
import type { Listener } from '../server/listener.ts';
import type { ServingTls } from '../server/tls/serving-certificate.ts';
import type { LogFile } from '../telemetry/log-file.ts';
import { addMetric } from '../telemetry/metrics.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import type { ServerSet } from '../upstream/servers/server-set.ts';
import type { History } from '../usage/history/history.ts';
import type { Sources } from './sources.ts';

interface MetricSources {
  readonly admission: Admission;
  readonly brakes: Brakes;
  readonly reports: Reports;
  readonly tenancy: Tenancy;
  readonly sources: Sources;
  readonly servers: ServerSet;
  readonly listener: Listener;
  readonly servingTls: ServingTls;
  readonly accessLog: LogFile | undefined;
  readonly direct: DirectTraffic;
  readonly install: Install | undefined;
  readonly history: History;
}

/** The metrics that are read from their sources at each scrape. */
export function createRegistry(from: MetricSources): Registry {
  const { admission, brakes, reports, tenancy, sources, servers, listener, servingTls } = from;
  const registry = new Registry();
  // Among these is the event loop's lag.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 20 });
  // Gauges with the name of a counter, which Prometheus's linter refuses.
  for (const what of ['handles', 'requests', 'resources'])
    registry.removeSingleMetric(`nodejs_active_${what}_total`);
  const add = addMetric.bind(undefined, registry);
  const cpuSeconds = ({ user, system } = process.cpuUsage()): number => (user + system) / 1e6;
  const expirySeconds = (): number => servingTls.state.expiresAtMs / 1000;
  const { controller } = admission;

  add('seat_limit', 'Seats that all tenants share.', () => controller.seatLimit);
  add(
    'outside_load_detected',
    '1 while other load slows the server.',
    () => controller.seesOutsideLoad,
  );
  add('tenants', 'Tenants and sub-tenants in force.', () => tenancy.tenantCount);
  add('brakes_active', 'Brakes in force.', () => brakes.list().length);
  add('current_connections', 'Open client connections.', () => listener.connections.size);
  add('process_cpu_seconds_total', 'CPU time of the proxy.', cpuSeconds);
  add('process_resident_memory_bytes', 'Memory of the proxy.', () => process.memoryUsage.rss());
  add('access_log_dropped_lines_total', 'Lines dropped.', () => from.accessLog?.droppedLines ?? 0);
  add('serving_certificate_expiration_timestamp_seconds', 'When it expires.', expirySeconds);
  add(
    'serving_certificate_last_reload_successful',
    '0 while a renewed one is refused.',
    () => servingTls.state.problem === undefined,
  );
  add(
    'unwritable_objects',
    'Secrets, CA bundles and the like that it cannot keep current.',
    () => [
      ['proxy', from.install?.writer.problems(false).length ?? 0],
      ['tenant', from.install?.writer.problems(true).length ?? 0],
    ],
    'owner',
  );
  add('policy_changes_total', 'Policies applied after the first.', () => sources.policyChanges);
  add(
    'history_last_write_successful',
    '0 while the disk fails.',
    () => from.history.files.problem === undefined,
  );
  from.history.userSeries.register(
    registry,
    (name) => from.tenancy.tenantNamed(name) !== undefined,
  );
  add('policy_last_reload_successful', '0 while it is bad or missing.', () => sources.isPolicyGood);
  add(
    'tenant_policy_last_reload_successful',
    "Whether what a tenant's tenantsFrom ConfigMap holds now is in force.",
    () => Array.from(sources.delegations.byTenant, ([tenant, { isGood }]) => [tenant, isGood]),
    'tenant',
  );
  add(
    'source_last_heard_timestamp_seconds',
    'When each source last answered.',
    () =>
      Array.from(sources.informers, ([name, { lastHeardMs = 0 }]) => [name, lastHeardMs / 1000]),
    'source',
  );

  const ofTenants = (
    name: string,
    help: string,
    read: (row: TenantRow) => number | boolean,
  ): void =>
    add(
      name,
      help,
      () => Array.from(reports.activeRows(), ([key, row]) => [key, read(row)]),
      'tenant',
    );
  ofTenants('share_owed_ratio', 'Part by weight among the active tenants.', (row) => row.shareOwed);
  ofTenants('share_used_ratio', 'Part of the work of the active tenants.', (row) => row.shareUsed);
  ofTenants(
    'over_share',
    '1 while it uses more of a full server than owed.',
    (row) => row.overShare,
  );
  ofTenants('observe_mode', '1 in observe mode.', (row) => row.mode === 'observe');

  const { direct } = from;
  // `default` always has a series, so that a cluster with no direct traffic can be told from no data.
  const withDefault = (values: Map<string, number>): Map<string, number> =>
    new Map([[DEFAULT_TENANT, 0], ...values]);
  add(
    'direct_seats',
    'APF seats held by requests that bypass the proxy.',
    () => withDefault(direct.seatsByTenant()),
    'tenant',
  );
  add(
    'direct_work_seconds_total',
    'Work of those requests, from samples.',
    () => withDefault(new Map(direct.workSecondsByTenant.entries())),
    'tenant',
  );
  add(
    'routed_ratio',
    'Part of the APF seats in use that came through the proxy.',
    () => direct.routedRatio ?? NaN,
  );
  add(
    'direct_traffic_problem',
    '1 while it cannot be seen, or cannot be confined.',
    () => direct.problem !== undefined,
  );
  add(
    'confined_subjects',
    'Users and namespaces of service accounts.',
    () => withDefault(direct.confinedByTenant()),
    'tenant',
  );
  add(
    'confinements_total',
    'Times that this replica confined some of a tenant.',
    () => direct.confiner.counts.confined,
  );
  add(
    'confinement_releases_total',
    'Times that it released some.',
    () => direct.confiner.counts.released,
  );

  const checked = (): ApiServer[] => servers.members.filter(({ health }) => health !== 'unchecked');
  const ofServers = (name: string, help: string, read: (of: ApiServer) => number | boolean): void =>
    add(`upstream_${name}`, help, () => checked().map((each) => [each.name, read(each)]), 'server');
  ofServers(
    'healthy',
    'Whether it passed its last check of /readyz.',
    (of) => of.health === 'ready',
  );
  ofServers('seat_limit', 'The seats that it is found to bear.', (of) => of.seatLimit);
  ofServers('current_requests', 'Requests in flight there.', (of) => of.requests);
  ofServers('current_watches', 'Watches open there.', (of) => of.watches);
  ofServers('requests_total', 'Requests sent there.', (of) => of.sentRequests);
  ofServers(
    'failed_requests_total',
    'No response, or a 401, 429 or 5xx.',
    (of) => of.failedRequests,
  );
  return registry;
}
