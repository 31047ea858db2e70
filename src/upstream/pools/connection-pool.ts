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
import { Dialer } from './dialer.ts';
import { KeepAlivePool, type ShortRequest } from './keep-alive-pool.ts';
import { KEEP_ALIVE_MS } from './upstream-connection.ts';
import { WatchSessions, type StreamHandler } from './watch-sessions.ts';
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

export interface WholeResponse {
  readonly status: number;
  readonly text: string;
}

/** Long-running requests have a pool of their own, or they would take the warm connections. */
interface Pools {
  readonly short: KeepAlivePool;
  readonly long: Pool;
  readonly watches: WatchSessions;
}

const connectionErrors = new WeakSet<object>();

/** Whether a call of the proxy's own that failed so provably never left. */
export function isConnectionError(error: unknown): boolean {
  return error instanceof Error && connectionErrors.has(error);
}

/**
 * The connections to one API server that present one client certificate, or none. A request never
 * waits behind another: one that finds no idle connection opens one.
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
      watches.dispatch(path, headers, silenceMs, handler);
    } else {
      const headersTimeout = lifetime === 'stream' ? 0 : silenceMs;
      // Left to itself, undici closes the connection after a HEAD, or a DELETE with a body.
      const reset = upgrade !== undefined;
      long.dispatch({ method, path, headers, body, upgrade, headersTimeout, reset }, handler);
    }
  }

  /** A short call of the proxy's own. */
  fetch(
    { method, path, headers, body }: Pick<ShortRequest, 'method' | 'path' | 'headers' | 'body'>,
    signal: AbortSignal,
  ): Promise<WholeResponse> {
    const response = new Promise<WholeResponse>((resolve, reject) => {
      const chunks: Buffer[] = [];
      let [status, wasSent] = [0, false];
      const handler: StreamHandler = {
        onConnect(abort) {
          signal.throwIfAborted();
          signal.addEventListener('abort', () => abort());
          wasSent = true;
        },
        onHeaders: (code) => (status = code) > 0,
        onData: (chunk) => chunks.push(chunk) > 0,
        onComplete: () => resolve({ status, text: Buffer.concat(chunks).toString() }),
        onError(error) {
          if (!wasSent) connectionErrors.add(error);
          reject(error);
        },
      };
      const request = { method, path: this.address.pathPrefix + path, headers, body, handler };
      this.pools.short.dispatch({ ...request, silenceMs: LIMITS.serverSilenceMs });
    });
    return race(response, signal);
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
    pools?.short.close();
    pools?.long.close().catch(ignore);
  }

  /** Requests under way fail with `cause`. */
  destroy(cause: Error): void {
    this.current?.long.destroy(cause).catch(ignore);
    this.current = undefined;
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
    const watches = new WatchSessions(dialer, this.watchWindow);
    return (this.current = { short: new KeepAlivePool(dialer), long, watches });
  }
}
