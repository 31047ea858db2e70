import type { ConcurrencyController } from '../concurrency/controller.ts';
import type { LimitedServer } from '../concurrency/server-limiter.ts';
import { ApiClient } from '../kube-client/api-client.ts';
import { followEndpoints } from '../kube-client/endpoints.ts';
import type { Cluster } from '../kubeconfig/cluster.ts';
import type { Log } from '../telemetry/log.ts';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import { serverProbes } from '../upstream/servers/probe.ts';
import { ProxyClientPair } from '../upstream/servers/proxy-client-pair.ts';
import { ServerSet } from '../upstream/servers/server-set.ts';
import { UserError } from '../util/errors.ts';

export interface ServerFlags {
  readonly upstream?: readonly URL[];
  readonly upstreamEndpoints?: boolean;
  readonly proxyClientCertFile?: string;
  readonly proxyClientKeyFile?: string;
}

/** The API servers that the flags name, and the client for the proxy's own calls to them. */
export function connectServers(
  cluster: Cluster,
  {
    upstream = [],
    upstreamEndpoints,
    proxyClientCertFile: certFile,
    proxyClientKeyFile: keyFile,
  }: ServerFlags,
  log: Log,
): { servers: ServerSet; api: ApiClient } {
  if (upstreamEndpoints && !cluster.tls.rejectUnauthorized) {
    throw new UserError(
      '--upstream-endpoints needs a certificate-authority in place of insecure-skip-tls-verify, ' +
        "or whoever can write an EndpointSlice would be sent callers' tokens",
    );
  }
  const named = upstream.map((url) => cluster.addressAt(url));
  const areSeveral = named.length > 1;
  if (!certFile !== !keyFile)
    throw new UserError(
      'pass both --proxy-client-cert-file and --proxy-client-key-file, or neither',
    );
  const proxyPair = certFile && keyFile ? new ProxyClientPair(certFile, keyFile, log) : undefined;
  const fallback = areSeveral ? undefined : (named[0] ?? cluster);
  const servers = new ServerSet(cluster.credential, fallback, undefined, proxyPair);
  servers.on('healthChanged', ({ name, health }, cause) => {
    if (health === 'ready') log.info({ server: name }, 'an API server is ready');
    else log.warn({ server: name, cause }, `an API server is ${health}`);
  });
  servers.on('removed', ({ name }) => log.info({ server: name }, 'an API server has left'));
  if (areSeveral) servers.balanceOver(named);
  cluster.followAuthority(() => {
    for (const server of servers.members) server.retireConnections('all');
  });
  const api = new ApiClient(servers);
  if (upstreamEndpoints) followEndpoints(api, cluster, (found) => servers.balanceOver(found), log);
  return { servers, api };
}

/** Gives each server a limit of its own for as long as it is in use. */
export function limitServers(servers: ServerSet, controller: ConcurrencyController): void {
  const limited = new Map<ApiServer, LimitedServer>();
  const update = (): void => {
    // Those that come go first, so that the limit never passes through that of no server.
    for (const server of servers.inUse) {
      if (limited.has(server)) continue;
      const entry = Object.assign(server, serverProbes(server));
      limited.set(server, entry);
      controller.addServer(entry);
    }
    for (const [server, entry] of limited) {
      if (servers.inUse.includes(server)) continue;
      limited.delete(server);
      controller.removeServer(entry);
      server.seatLimit = 0;
    }
  };
  servers.on('inUseChanged', update);
  update();
}
