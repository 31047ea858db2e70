import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { Admission } from '../admission/admission.ts';
import { loadCluster } from '../kubeconfig/cluster.ts';
import { BUILT_IN_POLICY, type Policy } from '../policy/policy.ts';
import { LIMITS } from '../http/limits.ts';
import { openUpstreams } from '../upstream/upstreams.ts';
import type { GroupName } from '../replicas/lease/lease.ts';
import { createAdminServer } from '../server/admin.ts';
import { listen, type ListenAddress } from '../server/listen.ts';
import { Listener } from '../server/listener.ts';
import { Proxy } from '../proxy/handle-request.ts';
import { loadServingTls } from '../server/tls/serving-certificate.ts';
import { drain } from './shutdown.ts';
import { createLog } from '../telemetry/log.ts';
import { createMetrics } from '../telemetry/metrics.ts';
import { Tallies } from '../telemetry/tenant-metrics.ts';
import { Tenancy } from '../tenancy/tenancy.ts';
import { Controls } from './operator.ts';
import { joinGroup } from './replica-group.ts';
import type { ServerFlags, ShutdownFlags } from '../cli/commands/serve-servers-flags.ts';
import { addServerMetrics, connectServers, limitServers } from './servers.ts';
import { Sources, type PolicyFlags } from './sources.ts';

export interface ServeOptions extends PolicyFlags, ServerFlags, ShutdownFlags {
  readonly kubeconfig?: string;
  readonly listen: ListenAddress;
  readonly adminListen: ListenAddress;
  readonly tlsCertFile?: string;
  readonly tlsPrivateKeyFile?: string;
  readonly certDir?: string;
  readonly clientCaFile?: string;
  readonly replicaGroup?: GroupName;
  readonly operatorTokenFile?: string;
  readonly accessLog?: string;
  readonly logLevel: string;
}

/** Wires the parts together, and runs until SIGTERM or SIGINT. */
export async function serve(options: ServeOptions): Promise<never> {
  // On a large machine Node 24 grows its young generation by over 100 MiB, and gets no faster for it.
  setFlagsFromString('--semi-space-growth-factor=1');
  const log = createLog(options.logLevel);
  const cluster = await loadCluster(options.kubeconfig, log);
  const { servers, api } = connectServers(cluster, options, log);

  const tenancy = new Tenancy();
  const tallies = new Tallies(tenancy);
  const admission = new Admission({ seats: BUILT_IN_POLICY.seats });
  limitServers(servers, admission);
  const applyPolicy = (policy: Policy): void => {
    admission.configure(policy, tenancy);
    tallies.prune();
  };
  applyPolicy(BUILT_IN_POLICY);
  const sources = new Sources(api, log);
  await sources.followTenants(options, tenancy, applyPolicy);

  const { tlsCertFile: certFile, tlsPrivateKeyFile: keyFile, clientCaFile, certDir } = options;
  const tlsFlags = { certFile, keyFile, clientCaFile, certDir, listenHost: options.listen.host };
  const servingTls = await loadServingTls(tlsFlags, api, log);
  const { clientAuthorities } = servingTls;
  const { credential } = cluster;
  const controls = new Controls(options, {
    tenancy,
    admission,
    api,
    credential,
    clientAuthorities,
    log,
  });
  const { authenticator } = controls;
  const upstreams = openUpstreams(servers, LIMITS);
  const proxy = new Proxy({
    authenticator,
    tenancy,
    admission,
    upstreams,
    tallies,
    controls,
    limits: LIMITS,
    log,
  });
  const listener = new Listener(servingTls.options, LIMITS, (exchange, client) =>
    proxy.handle(exchange, client),
  );
  servingTls.onChange((tlsOptions) => listener.server.setSecureContext(tlsOptions));

  let isShuttingDown = false;
  const metrics = createMetrics({ tallies, admission, sources, connections: listener.connections });
  sources.addMetricsTo(metrics);
  controls.addMetrics(metrics, servingTls);
  addServerMetrics(metrics, servers);
  const admin = createAdminServer(metrics, () => {
    if (isShuttingDown) return 'shutting down';
    if (sources.awaited.size === 0) return undefined;
    return `waiting for the ${[...sources.awaited].join(' and the ')}; the log says why`;
  });

  const stopSignal = nextStopSignal();
  const address = await listen(listener.server, options.listen, '--listen');
  sources.followNamespaces(tenancy);
  const adminAddress = await listen(admin, options.adminListen, '--admin-listen');
  for (const server of [listener.server, admin]) {
    server.on('error', ({ message }) =>
      log.error({ cause: message }, 'cannot accept a connection'),
    );
  }
  const upstream = servers.members.map((server) => server.address.origin).join(',');
  // Only now, so that a failed start leaves no Lease.
  const { brakes, activity } = controls;
  const groupParts = { api, admission, brakes, activity, metrics, address, log };
  const group = options.replicaGroup && joinGroup(options.replicaGroup, groupParts);
  if (group) controls.joinGroup(group);
  log.info({ address, adminAddress, upstream }, 'listening');
  void sources.ready().then(() => {
    log.info('ready');
    return authenticator.checkPermissions();
  });

  const signal = await stopSignal;
  isShuttingDown = true;
  log.info({ signal }, 'shutting down');
  await sleep(options.shutdownDelayDuration);
  const watchGraceMs = options.shutdownWatchTerminationGracePeriod;
  const cutRequests = await drain(listener, proxy, LIMITS.shutdownMs, watchGraceMs);
  log.info({ cutRequests }, 'stopped');
  await group?.leave();
  await controls.writeLastLines();
  process.exit(0);
}

/** Only the first is caught, so a second ends the process at once. */
function nextStopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals): void => {
      process.off('SIGTERM', stop).off('SIGINT', stop);
      resolve(signal);
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
}
