import type { Dispatcher } from 'undici';
import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import type { ClientCredential } from '../../kubeconfig/credential.ts';
import { race } from '../../util/signal.ts';
import { ConnectionPool } from '../pools/connection-pool.ts';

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

/** Calls one API server as the proxy itself, on connections that callers' requests cannot take. */
export class ServerClient {
  readonly pool: ConnectionPool;

  constructor(
    address: ServerAddress,
    private readonly credential: ClientCredential,
  ) {
    this.pool = new ConnectionPool(address, () => credential.certificate);
  }

  /** Rejects if no whole response comes in time. */
  request(request: ApiRequest): Promise<ApiResponse> {
    return withDeadline(request.timeoutMs, (signal) => this.call(request, signal));
  }

  async call(call: ApiCall, signal: AbortSignal): Promise<ApiResponse> {
    const response = await this.send('short', call, signal);
    return { status: response.statusCode, text: await response.body.text() };
  }

  async send(
    kind: 'short' | 'long',
    call: ApiCall,
    signal: AbortSignal,
  ): Promise<Dispatcher.ResponseData> {
    const { method, path, body, contentType = JSON_TYPE, accept = JSON_TYPE } = call;
    const { authorization } = this.credential;
    const headers = {
      accept,
      authorization,
      'content-type': body && contentType,
      'user-agent': 'evenkeel',
    };
    const options = { method, path, headers, body: body && JSON.stringify(body), signal };
    // undici heeds a signal only once it is connected, and a frozen server never ends the handshake.
    const response = await race(this.pool.request(kind, options), signal);
    if (response.statusCode === 401) this.credential.noteRejected?.();
    return response;
  }
}

export async function withDeadline<T>(
  timeoutMs: number,
  run: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new Error(`the API server gave no answer in ${timeoutMs} ms`)),
    timeoutMs,
  );
  try {
    return await run(deadline.signal);
  } finally {
    clearTimeout(timer);
  }
}
