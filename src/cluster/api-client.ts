import type { Readable } from 'node:stream';
import { Pool, type Dispatcher } from 'undici';
import type { Cluster } from './credential.ts';

export interface ApiRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  /** Sent as JSON. */
  readonly body?: object;
  readonly contentType?: string;
  readonly accept?: string;
  /** For the whole call, from connecting to the last byte. */
  readonly timeoutMs: number;
}

export interface ApiStreamRequest {
  readonly path: string;
  readonly accept?: string;
  readonly signal: AbortSignal;
}

const JSON_TYPE = 'application/json';
/** Well under the server's 90 s, so that it never closes a connection as we reuse it. */
const IDLE_CONNECTION_MS = 30_000;

/**
 * Calls the API server as the proxy itself. A call never waits behind another, as each that finds
 * no idle connection opens one: callers bound their own concurrency.
 */
export class ApiClient {
  readonly #cluster: Cluster;
  /** Streams have a pool of their own, or they would take the warm connections of short calls. */
  #pools: { readonly calls: Pool; readonly streams: Pool };
  readonly #openPools = new Set<Pool>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#pools = { calls: this.#openPool(), streams: this.#openPool() };
    cluster.credential.onCertificateChange(() => {
      if (this.#openPools.size === 0) return;
      const retired = Object.values(this.#pools);
      this.#pools = { calls: this.#openPool(), streams: this.#openPool() };
      for (const pool of retired) pool.close(() => this.#openPools.delete(pool));
    });
  }

  /** Rejects if no whole reply comes in time. */
  async request(request: ApiRequest): Promise<{ status: number; text: string }> {
    const { timeoutMs } = request;
    const deadline = new AbortController();
    const timer = setTimeout(() => {
      deadline.abort(new Error(`the API server gave no answer in ${timeoutMs} ms`));
    }, timeoutMs);
    try {
      const reply = await this.#send(this.#pools.calls, request, deadline.signal);
      return { status: reply.statusCode, text: await reply.body.text() };
    } finally {
      clearTimeout(timer);
    }
  }

  /** A GET with no time limit. The caller reads the body to its end, or aborts. */
  async stream(request: ApiStreamRequest): Promise<{ status: number; body: Readable }> {
    const get = { method: 'GET', path: request.path, accept: request.accept } as const;
    const reply = await this.#send(this.#pools.streams, get, request.signal);
    return { status: reply.statusCode, body: reply.body };
  }

  /** Ends every call and stream at once. */
  close(): void {
    for (const pool of this.#openPools) void pool.destroy();
    this.#openPools.clear();
  }

  async #send(
    pool: Pool,
    { method, path, body, contentType, accept }: Omit<ApiRequest, 'timeoutMs'>,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const { credential, pathPrefix } = this.#cluster;
    const pending = pool.request({
      method,
      path: pathPrefix + path,
      headers: {
        accept: accept ?? JSON_TYPE,
        authorization: credential.authorization,
        'content-type': body && (contentType ?? JSON_TYPE),
        'user-agent': 'evenkeel',
      },
      body: body && JSON.stringify(body),
      signal,
    });
    const reply = await untilAborted(pending, signal);
    if (reply.statusCode === 401) credential.noteRejected();
    return reply;
  }

  #openPool(): Pool {
    const { origin, tls, credential } = this.#cluster;
    const pool = new Pool(origin, {
      connect: { ...tls, ...credential.certificate },
      keepAliveTimeout: IDLE_CONNECTION_MS,
      bodyTimeout: 0,
    });
    this.#openPools.add(pool);
    return pool;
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
