import { Pool, type Dispatcher } from 'undici';
import type { Cluster, Credential } from '../../kubeconfig/cluster.ts';
import { Pinger } from './pinger.ts';

export type ServerAddress = Pick<Cluster, 'origin' | 'pathPrefix' | 'tls'>;

export interface ApiCall {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  /** Sent as JSON. */
  readonly body?: object;
  readonly contentType?: string;
  readonly accept?: string;
}

export interface ApiRequest extends ApiCall {
  /** For the whole call, from connecting to the last byte. */
  readonly timeoutMs: number;
}

export interface ApiResponse {
  readonly status: number;
  readonly text: string;
}

const JSON_TYPE = 'application/json';
/** Well under the server's 90 s, so that it never closes a connection as we reuse it. */
const IDLE_CONNECTION_MS = 30_000;

const connectionErrors = new WeakSet<object>();

/** Whether a call that failed so provably never left. */
export function isConnectionError(error: unknown): boolean {
  return error instanceof Error && connectionErrors.has(error);
}

/**
 * Calls one API server as the proxy itself. A call never waits behind another, as each that finds
 * no idle connection opens one: callers bound their own concurrency.
 */
export class ServerClient {
  /** Streams have a pool of their own, or they would take the warm connections of short calls. */
  private pools: { calls?: Pool; streams?: Pool } = {};
  private readonly openPools = new Set<Pool>();
  private readonly pinger: Pinger;

  constructor(
    private readonly address: ServerAddress,
    private readonly credential: Credential,
  ) {
    this.pinger = new Pinger(address.origin, () => ({
      ...address.tls,
      ...credential.certificate,
    }));
  }

  /** Calls back only if the server answers an HTTP/2 PING. */
  ping(done: () => void): void {
    this.pinger.ping(done);
  }

  /** Rejects if no whole response comes in time. */
  request(request: ApiRequest): Promise<ApiResponse> {
    return withDeadline(request.timeoutMs, (signal) => this.call(request, signal));
  }

  async call(call: ApiCall, signal: AbortSignal): Promise<ApiResponse> {
    const response = await this.send((this.pools.calls ??= this.openPool()), call, signal);
    return { status: response.statusCode, text: await response.body.text() };
  }

  stream(call: ApiCall, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    return this.send((this.pools.streams ??= this.openPool()), call, signal);
  }

  /** Calls under way go on, and their connections close after them. Later calls open new ones. */
  retireConnections(): void {
    for (const pool of Object.values(this.pools)) pool.close(() => this.openPools.delete(pool));
    this.pools = {};
    this.pinger.close();
  }

  /** Ends every call and stream at once. */
  dropConnections(): void {
    for (const pool of this.openPools) void pool.destroy();
    this.openPools.clear();
    this.pools = {};
    this.pinger.close();
  }

  private async send(
    pool: Pool,
    { method, path, body, contentType, accept }: ApiCall,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const pending = pool.request({
      method,
      path: this.address.pathPrefix + path,
      headers: {
        accept: accept ?? JSON_TYPE,
        authorization: this.credential.authorization,
        'content-type': body && (contentType ?? JSON_TYPE),
        'user-agent': 'evenkeel',
      },
      body: body && JSON.stringify(body),
      signal,
    });
    const response = await untilAborted(pending, signal);
    if (response.statusCode === 401) this.credential.noteRejected();
    return response;
  }

  private openPool(): Pool {
    const pool = new Pool(this.address.origin, {
      connect: { ...this.address.tls, ...this.credential.certificate },
      keepAliveTimeout: IDLE_CONNECTION_MS,
      bodyTimeout: 0,
    });
    pool.on('connectionError', (_origin, _targets, error) => connectionErrors.add(error));
    this.openPools.add(pool);
    return pool;
  }
}

export async function withDeadline<T>(
  timeoutMs: number,
  run: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const timer = setTimeout(() => {
    deadline.abort(new Error(`the API server gave no answer in ${timeoutMs} ms`));
  }, timeoutMs);
  try {
    return await run(deadline.signal);
  } finally {
    clearTimeout(timer);
  }
}

/** undici heeds a signal only once it is connected, and a frozen server never ends the handshake. */
function untilAborted<T>(pending: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    void pending.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
