import type { HeaderLines } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import { ignore } from '../../util/errors.ts';
import { race } from '../../util/signal.ts';

/** The methods by which undici's `dispatch` tells of a response. */
export interface StreamHandler {
  /** The request is about to be written. If this throws, it is not. */
  onConnect(abort: (error?: Error) => void): void;
  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean;
  /** False stops the response until `resume` is called. */
  onData(chunk: Buffer): boolean;
  onComplete(): void;
  onError(error: Error): void;
}

/** A request whose body is in memory. */
export interface BufferedRequest {
  readonly method: string;
  readonly path: string;
  /** With no line about the host, the connection or the body's length. */
  readonly headers: HeaderLines;
  readonly body: Buffer | undefined;
  readonly silenceMs: number;
  readonly handler: StreamHandler;
}

export interface OwnCall extends Omit<BufferedRequest, 'handler' | 'silenceMs'> {
  readonly maxBytes?: number | undefined;
}

export interface WholeResponse {
  readonly status: number;
  readonly text: string;
}

/** The errors of the proxy's own calls that provably never left. */
export const connectionErrors = new WeakSet<object>();

/** Sends a short call of the proxy's own through the pool, and gathers its response. */
export function fetchWhole(
  pool: { dispatch(request: BufferedRequest): void },
  { maxBytes = Infinity, ...request }: OwnCall,
  signal: AbortSignal,
): Promise<WholeResponse> {
  const response = new Promise<WholeResponse>((resolve, reject) => {
    const chunks: Buffer[] = [];
    let [status, length, wasSent] = [0, 0, false];
    let abortResponse: (error?: Error) => void = ignore;
    const handler: StreamHandler = {
      onConnect(abort) {
        signal.throwIfAborted();
        signal.addEventListener('abort', () => abort());
        [abortResponse, wasSent] = [abort, true];
      },
      onHeaders: (code) => (status = code) > 0,
      onData(chunk) {
        if ((length += chunk.length) > maxBytes)
          abortResponse(new Error('the response is too long'));
        return chunks.push(chunk) > 0;
      },
      onComplete: () => resolve({ status, text: Buffer.concat(chunks).toString() }),
      onError(error) {
        if (!wasSent) connectionErrors.add(error);
        reject(error);
      },
    };
    pool.dispatch({ ...request, handler, silenceMs: LIMITS.serverSilenceMs });
  });
  return race(response, signal);
}
