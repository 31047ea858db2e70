import { Readable, type Duplex } from 'node:stream';
import { createSecureContext } from 'node:tls';
import { Pool, type Dispatcher } from 'undici';
import type { HeaderLines } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import { ignore } from '../../util/errors.ts';
import type { KeyPair } from '../../util/pem.ts';
import { KeepAlivePool } from './keep-alive-pool.ts';
import { WatchSessions, type StreamHandler } from './watch-sessions.ts';

/** Under the API server's 90 s, so that it does not close a connection as a write goes out. */
const KEEP_ALIVE_MS = 60_000;

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: HeaderLines;
  readonly body: Buffer | Readable | undefined;
  readonly upgrade: string | undefined;
  readonly lifetime: RequestInfo['lifetime'];
  /** How long the server may take for its head, and in a short response for each next byte. */
  readonly silenceMs: number;
  /** What it adds to its server's load. */
  readonly seats: number;
  /** With the proxy's own client certificate, which would beat a caller's token. */
  readonly asProxy: boolean;
  /** Only for a watch that the server is expected to accept: a 401 closes the whole connection. */
  readonly mayShareConnection: boolean;
}

export interface ResponseHandler extends StreamHandler {
  onUpgrade(status: number, rawHeaders: (Buffer | string)[] | null, socket: Duplex): void;
}

/** Long-running requests have a pool of their own, or they would take the warm connections. */
interface Pools {
  readonly keepAlive: KeepAlivePool;
  /** For the proxy's own short calls. */
  readonly short: Pool;
  readonly long: Pool;
  readonly watches: WatchSessions;
}

const connectionErrors = new WeakSet<object>();

/** Whether a request that failed so provably never left. */
export function isConnectionError(error: unknown): boolean {
  return error instanceof Error && connectionErrors.has(error);
}

/**
 * The connections to one API server that present one client certificate, or none. A request never
 * waits behind another: one that finds no idle connection opens one.
 */
export class ConnectionPool {
  private current: Pools | undefined;
  private readonly open = new Set<Pools>();

  constructor(
    private readonly address: ServerAddress,
    private readonly certificate: () => KeyPair | undefined,
  ) {}

  dispatch(request: UpstreamRequest, handler: ResponseHandler): void {
    const { method, headers, body, upgrade, lifetime, silenceMs } = request;
    const { keepAlive, long, watches } = this.pools;
    const path = this.address.pathPrefix + request.target;
    if (lifetime === 'short' && !(body instanceof Readable)) {
      keepAlive.dispatch({ method, path, headers, body, silenceMs, handler });
    } else if (request.mayShareConnection && watches.isSupported) {
      watches.dispatch(path, headers, silenceMs, handler);
    } else {
      const headersTimeout = lifetime === 'stream' ? 0 : silenceMs;
      // Left to itself, undici closes the connection after a HEAD, or a DELETE with a body.
      const reset = upgrade !== undefined;
      long.dispatch({ method, path, headers, body, upgrade, headersTimeout, reset }, handler);
    }
  }

  request(
    kind: 'short' | 'long',
    options: Dispatcher.RequestOptions,
  ): Promise<Dispatcher.ResponseData> {
    return this.pools[kind].request({ ...options, path: this.address.pathPrefix + options.path });
  }

  /** Requests under way go on, and their connections close after them. Later ones open new ones. */
  retire(): void {
    const pools = this.current;
    if (pools === undefined) return;
    this.current = undefined;
    pools.watches.close();
    void Promise.allSettled(
      [pools.keepAlive, pools.short, pools.long].map((pool) => pool.close()),
    ).then(() => this.open.delete(pools));
  }

  /** Requests under way fail with `cause`. */
  destroy(cause: Error): void {
    this.current = undefined;
    for (const { keepAlive, short, long, watches } of this.open) {
      keepAlive.destroy(cause);
      watches.destroy(cause);
      for (const pool of [short, long]) pool.destroy(cause).catch(ignore);
    }
    this.open.clear();
  }

  private get pools(): Pools {
    if (this.current) return this.current;
    const { origin } = this.address;
    const tls = { ...this.address.tls, ...this.certificate() };
    // Without a shared context, each connection would parse the certificates again.
    const connect = { ...tls, secureContext: createSecureContext(tls) };
    const limits = {
      keepAliveTimeout: KEEP_ALIVE_MS,
      keepAliveMaxTimeout: KEEP_ALIVE_MS,
      bodyTimeout: 0,
    };
    const openPool = (): Pool =>
      new Pool(origin, { connect, ...limits, maxHeaderSize: 2 * LIMITS.headBytes }).on(
        'connectionError',
        (_origin, _targets, error) => connectionErrors.add(error),
      );
    this.current = {
      keepAlive: new KeepAlivePool(origin, connect),
      short: openPool(),
      long: openPool(),
      watches: new WatchSessions(origin, connect),
    };
    this.open.add(this.current);
    return this.current;
  }
}
