import { Readable } from 'node:stream';
import { createSecureContext, type ConnectionOptions } from 'node:tls';
import { Pool } from 'undici';
import type { Cluster } from '../../kubeconfig/cluster.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import type { HeaderLines } from '../../http/exchange.ts';
import type { Limits } from '../../http/limits.ts';
import type { ResponseHandler } from '../reply-handler.ts';
import { KEEP_ALIVE_MS } from './short-line.ts';
import { ShortPool } from './short-pool.ts';
import { WatchSessions } from './watch-sessions.ts';

type Server = Pick<Cluster, 'origin' | 'pathPrefix'> & { readonly tls: ConnectionOptions };

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: HeaderLines;
  readonly body: Buffer | Readable | undefined;
  readonly upgrade: string | undefined;
  readonly lifetime: RequestInfo['lifetime'];
  /** Only for a watch that the server is expected to accept: a 401 closes the whole connection. */
  readonly mayShareConnection: boolean;
}

/** The connections to one API server that present one client certificate, or none. */
export class Upstream {
  private readonly shortPool: ShortPool;
  private readonly longPool: Pool;
  private readonly watches: WatchSessions;
  private readonly pathPrefix: string;

  constructor(
    { origin, pathPrefix, tls }: Server,
    private readonly limits: Limits,
  ) {
    // Without a shared context, each connection would parse the certificates again.
    const connect = { ...tls, secureContext: createSecureContext(tls) };
    this.shortPool = new ShortPool(origin, connect, limits);
    this.longPool = new Pool(origin, {
      connect,
      keepAliveTimeout: KEEP_ALIVE_MS,
      maxHeaderSize: 2 * limits.headBytes,
    });
    this.watches = new WatchSessions(origin, connect, limits);
    this.pathPrefix = pathPrefix;
  }

  send(request: UpstreamRequest, handler: ResponseHandler): void {
    const { method, headers, body, upgrade, lifetime } = request;
    const path = this.pathPrefix + request.target;
    if (request.mayShareConnection && this.watches.isSupported) {
      this.watches.dispatch(path, headers, handler);
      return;
    }
    if (lifetime === 'short' && !(body instanceof Readable)) {
      this.shortPool.dispatch({ method, path, headers, body }, handler);
      return;
    }
    const options = {
      method,
      path,
      headers,
      body,
      upgrade,
      // Left to itself, undici closes the connection after a HEAD, or a DELETE with a body.
      reset: upgrade !== undefined,
      headersTimeout: lifetime === 'stream' ? 0 : this.limits.serverSilenceMs,
      bodyTimeout: 0,
    };
    this.longPool.dispatch(options, handler);
  }

  /** Takes no more requests, and lets those under way finish. */
  close(): void {
    this.watches.close();
    this.shortPool.close();
    this.longPool.close().catch(() => undefined);
  }

  /** Requests under way fail with `cause`. */
  destroy(cause: Error): void {
    this.watches.destroy(cause);
    this.shortPool.destroy(cause);
    this.longPool.destroy(cause).catch(() => undefined);
  }
}
