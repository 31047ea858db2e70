import type { Dispatcher } from 'undici';
import type { HeaderLines } from '../../http/headers.ts';
import type { ClientCredential } from '../../kubeconfig/credential.ts';
import type { WholeResponse } from '../pools/buffered-request.ts';
import type { ConnectionPool } from '../pools/connection-pool.ts';

export interface ApiCall {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  /** Sent as JSON. */
  readonly body?: object;
  readonly contentType?: string;
  readonly accept?: string;
  /** A longer response fails the call. */
  readonly maxBytes?: number;
  /** Makes the call with this caller's token, and nothing of the proxy's own credential. */
  readonly asCaller?: {
    readonly authorization: string;
    readonly address: string;
    readonly isSuspect: boolean;
  };
}

export interface ApiRequest extends ApiCall {
  /** For the whole call, from connecting to the last byte. */
  readonly timeoutMs: number;
}

const JSON_TYPE = 'application/json';

/** Makes the proxy's own calls to one API server. */
export class ServerClient {
  /** `own` are connections that callers' requests cannot take. */
  constructor(
    private readonly own: ConnectionPool,
    private readonly callers: ConnectionPool,
    private readonly credential: ClientCredential,
  ) {}

  /** Rejects if no whole response comes in time. */
  request(request: ApiRequest): Promise<WholeResponse> {
    return withDeadline(request.timeoutMs, (signal) => this.call(request, signal));
  }

  async call(call: ApiCall, signal: AbortSignal, isResend = false): Promise<WholeResponse> {
    const { method, path, asCaller, maxBytes } = call;
    const body = call.body && Buffer.from(JSON.stringify(call.body));
    const request = { method, path, headers: this.headersOf(call), body, maxBytes };
    const response = await (asCaller ? this.callers : this.own).fetch(
      request,
      asCaller?.isSuspect === false && !isResend,
      signal,
    );
    if (response.status === 401 && !asCaller) this.credential.noteRejected?.();
    return response;
  }

  async stream(call: ApiCall, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const response = await this.own.stream(call.path, this.headersOf(call), signal);
    if (response.statusCode === 401) this.credential.noteRejected?.();
    return response;
  }

  private headersOf({ body, contentType, accept, asCaller }: ApiCall): HeaderLines {
    const { authorization } = asCaller ?? this.credential;
    const lines = ['accept', accept ?? JSON_TYPE, 'user-agent', 'evenkeel'];
    if (authorization !== undefined) lines.push('authorization', authorization);
    if (asCaller) lines.push('x-forwarded-for', asCaller.address);
    if (body) lines.push('content-type', contentType ?? JSON_TYPE);
    return lines;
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
