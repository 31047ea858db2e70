/** An answer of the proxy's own. The message says what happened and what to do. */
export interface Rejection {
  readonly code: number;
  readonly message: string;
  /** Makes client-go retry, writes included, so set it only where a retry is safe. */
  readonly retryAfterSeconds?: number;
  /** The object that was refused. `kind` is the plural resource, as in the server's own 403. */
  readonly details?: { readonly name?: string; readonly group?: string; readonly kind?: string };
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
