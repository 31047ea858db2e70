import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { Admission } from '../admission/admission.ts';
import { Brakes } from '../admission/brakes/brakes.ts';
import { Authenticator } from '../auth/authenticator.ts';
import { OperatorAuthorizer } from '../auth/operator-authorizer.ts';
import { BreakGlassToken } from '../auth/token/break-glass-token.ts';
import { DirectTraffic } from '../direct/direct-traffic.ts';
import { Addresses, awaitAddress } from '../front-door/addresses.ts';
import { LIMITS } from '../http/limits.ts';
import { Install, type InstallFlags } from '../install/install.ts';
import { PodWebhook, WEBHOOK_PATH } from '../install/routing/webhook.ts';
import { loadCluster } from '../kubeconfig/cluster.ts';
import { operatorActions, ROUTE_PREFIX } from '../operator/actions.ts';
import { Reports } from '../operator/reports.ts';
import { OperatorRoutes } from '../operator/routes.ts';
import { UsageActions } from '../operator/usage-actions.ts';
import { BUILT_IN_POLICY } from '../policy/complete-policy.ts';
import { ErrorResponder } from '../proxy/error-responder.ts';
import { Proxy } from '../proxy/handle-request.ts';
import { Recorder } from '../proxy/recorder.ts';
import { RequestContext } from '../proxy/request-context.ts';
import type { GroupName } from '../replicas/lease/lease.ts';
import { createAdminServer } from '../server/admin.ts';
import { listen, type ListenAddress } from '../server/listen.ts';
import { Listener } from '../server/listener.ts';
import { loadServingTls, type ServingTlsFlags } from '../server/tls/serving-certificate.ts';
import { Activity } from '../telemetry/activity/activity.ts';
import { LogFile } from '../telemetry/log-file.ts';
import { createLog } from '../telemetry/log.ts';
import { scrape } from '../telemetry/metrics.ts';
import { TenantMetrics } from '../telemetry/tenant-metrics.ts';
import { Tenancy } from '../tenancy/tenancy.ts';
import { refuseOwnUpstream } from '../upstream/servers/own-upstream.ts';
import { FRONT_DOOR_LIMITS, openFrontDoor, otherHostsOf } from './front-door.ts';
import { Journal } from './journal.ts';
import { createRegistry } from './metrics.ts';
import { joinGroup, type JoinedGroup } from './replica-group.ts';
import { connectServers, limitServers, type ServerFlags } from './servers.ts';
import { shutDown } from './shutdown.ts';
import { Sources, type PolicyFlags } from './sources.ts';
import { statusOf } from './status.ts';
import { openHistory, recordUsage } from './usage.ts';

const LAST_LOG_LINES_MS = 2000;
const LAST_WRITES_MS = 5000;

export interface ServeOptions extends InstallFlags, PolicyFlags, ServerFlags, ServingTlsFlags {
  readonly kubeconfig?: string;
  readonly frontDoor?: boolean;
  readonly alsoListen?: readonly string[];
  readonly listen: ListenAddress;
  readonly adminListen: ListenAddress;
  readonly replicaGroup?: GroupName;
  readonly operatorTokenFile?: string;
  readonly accessLog?: string;
  readonly historyDir?: string;
  readonly logLevel: string;
  /** These two are in milliseconds. */
  readonly shutdownDelayDuration: number;
  readonly shutdownWatchTerminationGracePeriod: number;
}

/** Wires the parts together, and runs until SIGTERM or SIGINT. */
export async function serve(options: ServeOptions, version: string): Promise<never> {
  // On a large machine V8 grows its heap by over 100 MiB between collections, and gets no faster for it.
  setFlagsFromString('--semi-space-growth-factor=1 --heap-growing-percent=150');
  const log = createLog(options.logLevel);
  const cluster = await loadCluster(options.kubeconfig, log);
  const { servers, api } = connectServers(cluster, options, log);

  await refuseOwnUpstream(
    servers.members.map(({ address }) => address.origin),
    options.listen,
  );
  const frontDoor = options.frontDoor ? openFrontDoor(servers, api, log) : undefined;

  const tenancy = frontDoor?.tenancy ?? new Tenancy();
  const tenantMetrics = new TenantMetrics(tenancy);
  const admission = new Admission({
    seats: BUILT_IN_POLICY.seats,
    ownCalls: () => api.callsInFlight,
  });
  limitServers(servers, admission.controller);
  const history = openHistory(options.historyDir, cluster.origin, options.listen.port, log);
  const journal = new Journal(api, history, log, options.replicaGroup?.namespace);
  const sources = new Sources(api, tenancy, log, journal, (policy) => {
    admission.configure(policy, tenancy);
    tenantMetrics.prune();
  });
  await sources.followPolicy(options, frontDoor?.lastPolicy);

  const installParts = { api, log, clusterAuthority: () => cluster.authority() };
  const install = options.service && new Install(options.service, options, installParts);
  const servingTls = await loadServingTls(options, api, log, install);
  const { operatorTokenFile: tokenFile, accessLog: logFile } = options;
  const breakGlass = tokenFile === undefined ? undefined : new BreakGlassToken(tokenFile, log);
  const { clientAuthorities, frontProxies } = servingTls;
  const auth = { api, credential: cluster.credential, clientAuthorities, breakGlass, log };
  const authenticator = new Authenticator({
    ...auth,
    frontProxies,
    isFrontProxy: servers.proxyPair !== undefined,
  });
  const brakes = new Brakes(log);
  const activity = new Activity(admission);
  const accessLog = logFile === undefined ? undefined : new LogFile(logFile, log);
  const recorder = new Recorder(tenantMetrics, activity, accessLog);
  const responder = new ErrorResponder(log);
  const common = { authenticator, tenancy, recorder, responder, limits: LIMITS };
  const proxy = new Proxy({ ...common, admission, brakes, servers, log });
  let group: JoinedGroup | undefined = undefined;
  const direct = new DirectTraffic({
    ...{ api, servers, tenancy, brakes, history, log, routed: activity.routed },
    group: options.replicaGroup,
    replicas: () => group,
  });
  const reports = new Reports({
    activity,
    brakes,
    controller: admission.controller,
    tenancy,
    direct,
    policy: sources,
  });
  sources.isWriter = () => direct.isWriter;
  const recent = recordUsage(history, activity, admission, direct);
  const usage = new UsageActions(history, reports);
  const actions = operatorActions({
    api,
    reports,
    brakes,
    tenancy,
    direct,
    usage,
    recent,
    journal,
  });
  const authorizer = new OperatorAuthorizer(auth);
  const routes = new OperatorRoutes({ ...common, authorizer, reports, actions, usage });
  const webhook =
    options.routePods === 'webhook' && new PodWebhook(() => install?.route, responder);
  const listenerLimits = frontDoor ? FRONT_DOOR_LIMITS : LIMITS;
  const listener = new Listener(servingTls.options, listenerLimits, (exchange, client) => {
    const own = webhook && exchange.target.startsWith(WEBHOOK_PATH) ? webhook : routes;
    const handler = exchange.target.startsWith(ROUTE_PREFIX) ? own : proxy;
    void handler.handle(new RequestContext(exchange, client));
  });
  listener.server.on('secureConnection', (socket) => servingTls.namesInUse.note(socket));
  servingTls.onChange((tlsOptions) => listener.server.setSecureContext(tlsOptions));

  const parts = { admission, brakes, reports, tenancy, sources, servers, listener };
  const registry = createRegistry({ ...parts, servingTls, accessLog, direct, install, history });
  let isShuttingDown = false;

  const admin = createAdminServer(
    () => scrape([...tenantMetrics.registriesFor(admission.snapshots()), registry]),
    () =>
      isShuttingDown
        ? 'shutting down'
        : (sources.whyUnready ?? servingTls.state.whyUnready ?? group?.whyUnready),
  );

  if (frontDoor) await awaitAddress(options.listen, log);
  const stopSignal = nextStopSignal();
  const address = await listen(listener.server, options.listen, '--listen');
  const addresses =
    frontDoor &&
    new Addresses(listener, options.listen, otherHostsOf(servingTls, options.alsoListen), log);
  void addresses?.follow(api);
  sources.followNamespaces();
  const adminAddress = await listen(admin, options.adminListen, '--admin-listen');
  for (const server of [listener.server, admin]) {
    server.on('error', ({ message }) =>
      log.error({ cause: message }, 'cannot accept a connection'),
    );
  }
  // Only now, so that a failed start leaves no Lease.
  const status = (): object =>
    statusOf({
      ...{ version, sources, tenancy, servingTls, direct, install },
      clientPairs: frontDoor ? [servers.proxyPair?.current, cluster.credential.certificate] : [],
    });
  const groupParts = { api, admission, brakes, activity, registry, address, log, status };
  reports.group = group =
    options.replicaGroup &&
    joinGroup(options.replicaGroup, { ...groupParts, hasOwnServer: frontDoor !== undefined });
  install?.startServing({
    cert: () => servingTls.options.cert as string,
    isWriter: () => !isShuttingDown && direct.isWriter,
  });
  const upstream = servers.members.map((server) => server.address.origin).join(',');
  log.info({ address, adminAddress, upstream }, 'listening');
  void sources.ready().then(() => {
    log.info('ready');
    void direct.run();
    return authenticator.checkPermissions();
  });

  const signal = await stopSignal;
  isShuttingDown = true;
  log.info({ signal }, 'shutting down');
  await sleep(options.shutdownDelayDuration);
  addresses?.stop();
  const watchGraceMs = options.shutdownWatchTerminationGracePeriod;
  const cutRequests = await shutDown(listener, proxy.forwarder, LIMITS.shutdownMs, watchGraceMs);
  log.info({ cutRequests }, 'stopped');
  await group?.leave();
  await Promise.race([Promise.all([direct.stop(), history.stop()]), sleep(LAST_WRITES_MS)]);
  await accessLog?.close(LAST_LOG_LINES_MS);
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
