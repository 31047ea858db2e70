import type { ApiServer } from './servers/api-server.ts';
import type { Credential, ServerTls } from '../kubeconfig/cluster.ts';
import type { ServerSet } from './servers/server-set.ts';
import { Failover } from './round-trip.ts';
import type { Limits } from '../http/limits.ts';
import type { ResponseHandler } from './reply-handler.ts';
import { Upstream, type UpstreamRequest } from './pools/connection-pool.ts';

export interface Route {
  /** Whether there are several servers to choose from. */
  readonly isBalanced: boolean;
  /** `seats` is what the request adds to its server's load. */
  send(request: UpstreamRequest, handler: ResponseHandler, seats?: number): void;
}

/** A client certificate would beat a caller's token, so the two never share a connection. */
export interface Upstreams {
  readonly asCaller: Route;
  readonly asProxy: Route;
  readonly credential: Credential;
  destroy(): void;
}

/** The connections to all API servers that present one client certificate, or none. */
class Connections implements Route {
  private readonly upstreams = new Map<ApiServer, Upstream>();

  constructor(
    readonly servers: ServerSet,
    private readonly limits: Limits,
    private readonly certificate: () => Credential['certificate'],
  ) {
    servers.on('removed', (server) => this.take(server)?.close());
    // Not a timeout by its code, which would keep the reads from moving to another server.
    servers.on('silent', (server) =>
      this.take(server)?.destroy(new Error('the server fell silent')),
    );
  }

  get isBalanced(): boolean {
    return this.servers.lone === undefined;
  }

  send(request: UpstreamRequest, handler: ResponseHandler, seats = 1): void {
    const { lone } = this.servers;
    if (lone) this.to(lone).send(request, handler);
    else new Failover(this, request, handler, seats).start();
  }

  to(server: ApiServer): Upstream {
    let upstream = this.upstreams.get(server);
    if (upstream === undefined) {
      const tls: ServerTls = { ...server.address.tls, ...this.certificate() };
      upstream = new Upstream({ ...server.address, tls }, this.limits);
      this.upstreams.set(server, upstream);
    }
    return upstream;
  }

  /** Requests under way go on. Later ones open new connections. */
  retire(): void {
    for (const server of [...this.upstreams.keys()]) this.take(server)?.close();
  }

  destroy(): void {
    for (const upstream of this.upstreams.values()) upstream.destroy(new Error('shutting down'));
  }

  private take(server: ApiServer): Upstream | undefined {
    const upstream = this.upstreams.get(server);
    this.upstreams.delete(server);
    return upstream;
  }
}

export function openUpstreams(servers: ServerSet, limits: Limits): Upstreams {
  const { credential } = servers;
  const asCaller = new Connections(servers, limits, () => undefined);
  const asProxy = new Connections(servers, limits, () => credential.certificate);
  credential.onCertificateChange(() => asProxy.retire());
  const destroy = (): void => {
    asCaller.destroy();
    asProxy.destroy();
  };
  return { asCaller, asProxy, credential, destroy };
}
