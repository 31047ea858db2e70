import type { Registry } from 'prom-client';
import type { Admission } from '../admission/admission.ts';
import { ApiClient } from '../kube-client/api-client.ts';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import type { Cluster } from '../kubeconfig/cluster.ts';
import { followEndpoints } from '../kube-client/endpoints.ts';
import { serverProbes } from '../upstream/servers/probe.ts';
import { ServerSet } from '../upstream/servers/server-set.ts';
import type { LimitedServer } from '../concurrency/server-limiter.ts';
import { UserError } from '../util/errors.ts';
import type { Log } from '../telemetry/log.ts';
import { addMetric } from '../telemetry/metrics.ts';
import type { ServerFlags } from '../cli/commands/serve-servers-flags.ts';

/** The API servers that the flags name, and the client for the proxy's own calls to them. */
export function connectServers(
  cluster: Cluster,
  { upstream = [], upstreamEndpoints }: ServerFlags,
  log: Log,
): { servers: ServerSet; api: ApiClient } {
  if (upstreamEndpoints && !cluster.tls.rejectUnauthorized) {
    throw new UserError(
      '--upstream-endpoints needs a certificate-authority in place of insecure-skip-tls-verify, ' +
        "or whoever can write an EndpointSlice would be sent callers' tokens",
    );
  }
  const named = upstream.map(({ origin, pathname }) => ({
    origin,
    pathPrefix: pathname.replace(/\/+$/, ''),
    tls: cluster.tls,
  }));
  const areSeveral = named.length > 1;
  const servers = new ServerSet(cluster.credential, areSeveral ? undefined : (named[0] ?? cluster));
  servers.on('healthChanged', ({ name, health }, cause) => {
    if (health === 'ready') log.info({ server: name }, 'an API server is ready');
    else log.warn({ server: name, cause }, `an API server is ${health}`);
  });
  servers.on('removed', ({ name }) => log.info({ server: name }, 'an API server has left'));
  if (areSeveral) servers.balanceOver(named);
  const api = new ApiClient(servers);
  if (upstreamEndpoints) followEndpoints(api, cluster, (found) => servers.balanceOver(found), log);
  return { servers, api };
}

/** Gives each server a limit of its own for as long as it is in use. */
export function limitServers(servers: ServerSet, admission: Admission): void {
  const governed = new Map<ApiServer, LimitedServer>();
  const update = (): void => {
    // Those that come go first, so that the limit never passes through that of no server.
    for (const server of servers.inUse) {
      if (governed.has(server)) continue;
      const entry = Object.assign(server, serverProbes(server.client));
      governed.set(server, entry);
      admission.addServer(entry);
    }
    for (const [server, entry] of governed) {
      if (servers.inUse.includes(server)) continue;
      governed.delete(server);
      admission.removeServer(entry);
      server.seatLimit = 0;
    }
  };
  servers.on('inUseChanged', update);
  update();
}

export function addServerMetrics(registry: Registry, servers: ServerSet): void {
  const add = (name: string, help: string, read: (server: ApiServer) => number): void =>
    addMetric(registry, name.endsWith('_total') ? 'counter' : 'gauge', name, help, () =>
      servers.members
        .filter(({ health }) => health !== 'unchecked')
        .map((server) => ({ labels: { server: server.name }, value: read(server) })),
    );
  add('upstream_healthy', 'Whether the API server passed its last check of /readyz.', (server) =>
    Number(server.health === 'ready'),
  );
  add('upstream_seat_limit', 'The seats that it is found to bear.', (server) => server.seatLimit);
  add('upstream_current_requests', 'Requests in flight there.', (server) => server.requests);
  add('upstream_current_watches', 'Watches open there.', (server) => server.watches);
  add('upstream_requests_total', 'Requests sent there.', (server) => server.sentRequests);
  add(
    'upstream_failed_requests_total',
    'Requests that got no reply there, or a 401, 429 or 5xx.',
    (server) => server.failedRequests,
  );
}
