import { Readable } from 'node:stream';
import type { Rejection } from '../kube/status.ts';
import { jitteredRetrySeconds } from '../http/exchange.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';

const TIMEOUT_CODES = new Set(['UND_ERR_HEADERS_TIMEOUT', 'ETIMEDOUT']);

// A code names the cause without the server's address, which is no business of a caller's.
function codeOf(error: Error): string {
  return (error as NodeJS.ErrnoException).code ?? 'connection lost';
}

export function isTimeout(error: Error): boolean {
  return TIMEOUT_CODES.has(codeOf(error));
}

/** The request itself is at fault, and no server would be sent it. */
export function isMalformed(error: Error): boolean {
  return codeOf(error) === 'UND_ERR_INVALID_ARG';
}

/**
 * A GET of a stream may run a command, or reach a pod that treats it as a write. A body that
 * streams is spent with its first attempt.
 */
export function isRepeatable({ method, lifetime, body }: UpstreamRequest): boolean {
  const isRead = (method === 'GET' || method === 'HEAD') && lifetime !== 'stream';
  return isRead && !(body instanceof Readable);
}

/** What to tell a client whose request got no response. `Retry-After` makes client-go send it again. */
export function rejectionForFailure(error: Error, wasSent: boolean, isRead: boolean): Rejection {
  const cause = codeOf(error);
  if (isMalformed(error)) {
    return { code: 400, message: `Evenkeel cannot forward this request: ${error.message}.` };
  }
  if (!wasSent) {
    return {
      code: 503,
      message: `Evenkeel cannot reach the API server (${cause}) and sent it nothing. Try again shortly.`,
      retryAfterSeconds: jitteredRetrySeconds(),
    };
  }
  const whatHappened = isTimeout(error)
    ? 'The API server did not answer Evenkeel in time.'
    : `Evenkeel got no usable reply from the API server (${cause}).`;
  if (isRead) {
    return {
      code: isTimeout(error) ? 504 : 503,
      message: `${whatHappened} Try again shortly.`,
      retryAfterSeconds: jitteredRetrySeconds(),
    };
  }
  return {
    code: isTimeout(error) ? 504 : 502,
    message: `${whatHappened} The request may have taken effect: check before you repeat it.`,
  };
}
