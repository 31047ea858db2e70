/** An answer of the proxy's own. The message says what happened and what to do. */
export class Rejection extends Error {
  constructor(
    readonly code: number,
    /** The `reason` of the metrics and the access log. */
    readonly reason: string,
    message: string,
    /** Makes client-go retry, writes included, so set it only where a retry is safe. */
    readonly retryAfterSeconds?: number,
    /** The object that was refused. `kind` is the plural resource, as in the server's own 403. */
    readonly details?: { readonly name?: string; readonly group?: string; readonly kind?: string },
  ) {
    // A refusal is no bug, and its stack trace would be a large part of its cost.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function orThrow<T>(result: T | Rejection): T {
  if (result instanceof Rejection) throw result;
  return result;
}

export const badRequest = (message: string): Rejection =>
  new Rejection(400, 'bad-request', message);
export const notFound = (message: string): Rejection => new Rejection(404, 'not-found', message);

export function unavailable(what: string, code = 503): Rejection {
  return new Rejection(code, 'unavailable', `${what} Try again shortly.`, jitteredRetrySeconds());
}

/** 1 to 3, so that clients refused together do not come back together. */
export function jitteredRetrySeconds(random: () => number = Math.random): number {
  return 1 + Math.floor(random() * 3);
}

const REASON_BY_CODE: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  408: 'Timeout',
  413: 'RequestEntityTooLarge',
  429: 'TooManyRequests',
  431: 'RequestEntityTooLarge',
  500: 'InternalError',
  502: 'InternalError',
  503: 'ServiceUnavailable',
  504: 'Timeout',
};

/** The rejection as a Kubernetes `Status`, which every client knows how to show. */
export function statusBody({ code, message, retryAfterSeconds, details }: Rejection): string {
  return JSON.stringify({
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message,
    reason: REASON_BY_CODE[code],
    details: retryAfterSeconds === undefined ? details : { ...details, retryAfterSeconds },
    code,
  });
}
