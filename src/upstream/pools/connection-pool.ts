import { Readable, type Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { Pool, type Dispatcher } from 'undici';
import type { HeaderLines } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import { ignore } from '../../util/errors.ts';
import type { KeyPair } from '../../util/pem.ts';
import { race } from '../../util/signal.ts';
import {
  connectionErrors,
  fetchWhole,
  type OwnCall,
  type StreamHandler,
  type WholeResponse,
} from './buffered-request.ts';
import { Dialer } from './dialer.ts';
import { Http2Pool } from './http2-pool.ts';
import { KeepAlivePool } from './keep-alive-pool.ts';
import { KEEP_ALIVE_MS } from './upstream-connection.ts';
import type { WatchWindow } from './watch-window.ts';

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: HeaderLines;
  readonly body: Buffer | Readable | undefined;
  readonly upgrade: string | undefined;
  readonly lifetime: RequestInfo['lifetime'];
  /** Sending it twice does no harm. */
  readonly isRepeatable: boolean;
  /** How long the server may take for its head, and in a short response for each next byte. */
  readonly silenceMs: number;
  /** What it adds to its server's load. */
  readonly seats: number;
  /** With the proxy's own client certificate, which would beat a caller's token. */
  readonly asProxy: boolean;
  /** Only for a watch or log that the server is expected to accept: a 401 closes the whole connection. */
  readonly mayShareConnection: boolean;
}

export interface ResponseHandler extends StreamHandler {
  onUpgrade(status: number, rawHeaders: (Buffer | string)[] | null, socket: Duplex): void;
}

/** Long-running requests have a pool of their own, or they would take the warm connections. */
interface Pools {
  readonly short: KeepAlivePool;
  readonly long: Pool;
  readonly watches: Http2Pool;
  readonly lookups: Http2Pool;
}

/**
 * The connections to one API server that present one client certificate, or none.
 */
export class ConnectionPool {
  private current: Pools | undefined;
  /** Those of retired pools too. */
  private readonly sockets = new Set<TLSSocket>();

  constructor(
    private readonly address: ServerAddress,
    private readonly certificate: () => KeyPair | undefined,
    private readonly watchWindow: WatchWindow,
  ) {}

  dispatch(request: UpstreamRequest, handler: ResponseHandler): void {
    const { method, headers, body, upgrade, lifetime, silenceMs } = request;
    const { short, long, watches } = this.pools;
    const path = this.address.pathPrefix + request.target;
    if (lifetime === 'short' && upgrade === undefined && !(body instanceof Readable)) {
      short.dispatch({ method, path, headers, body, silenceMs, handler });
    } else if (request.mayShareConnection && watches.isSupported) {
      watches.dispatch({ method, path, headers, body: undefined, silenceMs, handler });
    } else {
      const headersTimeout = lifetime === 'stream' ? 0 : silenceMs;
      // Left to itself, undici closes the connection after a HEAD, or a DELETE with a body.
      const reset = upgrade !== undefined;
      long.dispatch({ method, path, headers, body, upgrade, headersTimeout, reset }, handler);
    }
  }

  /**
   * A short call of the proxy's own. Sharing a connection spares thousands of calls at once their
   * handshakes, but one 401 makes the server turn away the others.
   */
  fetch(call: OwnCall, mayShareConnection: boolean, signal: AbortSignal): Promise<WholeResponse> {
    const { short, lookups } = this.pools;
    const request = { ...call, path: this.address.pathPrefix + call.path };
    return fetchWhole(mayShareConnection && lookups.isSupported ? lookups : short, request, signal);
  }

  /** A GET of the proxy's own that may never end. */
  stream(
    path: string,
    headers: HeaderLines,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const request = { method: 'GET', path: this.address.pathPrefix + path, headers, signal };
    // undici heeds a signal only once it is connected, and a frozen server never ends the handshake.
    return race(this.pools.long.request(request), signal);
  }

  /** Requests under way go on, and their connections close after them. Later ones open new ones. */
  retire(): void {
    const pools = this.current;
    this.current = undefined;
    pools?.watches.close();
    pools?.lookups.close();
    pools?.short.close();
    pools?.long.close().catch(ignore);
  }

  /** Requests under way fail with `cause`. */
  destroy(cause: Error): void {
    const pools = this.current;
    this.current = undefined;
    pools?.long.destroy(cause).catch(ignore);
    pools?.short.failWaiting(cause);
    for (const socket of this.sockets) socket.destroy(cause);
  }

  private get pools(): Pools {
    if (this.current) return this.current;
    const dialer = new Dialer(this.address, this.certificate(), this.sockets);
    const long = new Pool(dialer.origin, {
      connect: dialer.connector,
      keepAliveTimeout: KEEP_ALIVE_MS,
      keepAliveMaxTimeout: KEEP_ALIVE_MS,
      bodyTimeout: 0,
      maxHeaderSize: 2 * LIMITS.headBytes,
    }).on('connectionError', (_origin, _targets, error) => connectionErrors.add(error));
    const watches = new Http2Pool(dialer, this.watchWindow);
    const lookups = new Http2Pool(dialer, this.watchWindow);
    return (this.current = { short: new KeepAlivePool(dialer), long, watches, lookups });
  }
}
