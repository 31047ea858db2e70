import { badRequest, Rejection, unavailable } from '../kube/status.ts';
import { codeOf } from '../util/errors.ts';
import type { UpstreamRequest } from './pools/connection-pool.ts';
import type { ApiServer } from './servers/api-server.ts';
import type { ServerSet } from './servers/server-set.ts';

/**
 * The one resend policy, for callers' requests and the proxy's own. A request that failed before its
 * response began goes to each other server once, if it never left or may be repeated. With no other
 * server, one that may be repeated gets a second try, as an idle connection may just have closed.
 */
export function serverForResend(
  servers: ServerSet,
  tried: readonly ApiServer[],
  { wasSent, isRepeatable, isWatch }: Record<'wasSent' | 'isRepeatable' | 'isWatch', boolean>,
): ApiServer | undefined {
  if (wasSent && !isRepeatable) return undefined;
  const hasSecondTry = wasSent && tried.length === 1;
  return servers.chooseBesides(tried, isWatch) ?? (hasSecondTry ? tried[0] : undefined);
}

export function isTimeout(error: Error): boolean {
  return ['UND_ERR_HEADERS_TIMEOUT', 'ETIMEDOUT'].includes(codeOf(error));
}

/** The request itself is at fault, and no server would be sent it. */
export function isMalformed(error: Error): boolean {
  return codeOf(error) === 'UND_ERR_INVALID_ARG';
}

/** What to tell a client whose request got no response. `Retry-After` makes client-go send it again. */
export function statusForFailure(
  error: Error,
  wasSent: boolean,
  request: UpstreamRequest,
): Rejection {
  // A code names the cause without the server's address, which is no business of a caller's.
  const cause = codeOf(error) || 'connection lost';
  if (isMalformed(error))
    return badRequest(`Evenkeel cannot forward this request: ${error.message}.`);
  if (!wasSent) {
    return unavailable(`Evenkeel cannot reach the API server (${cause}) and sent it nothing.`);
  }
  const what = isTimeout(error)
    ? 'The API server did not answer Evenkeel in time.'
    : `Evenkeel got no usable response from the API server (${cause}).`;
  if (request.isRepeatable) return unavailable(what, isTimeout(error) ? 504 : 503);
  const message = `${what} The request may have taken effect: check before you repeat it.`;
  return new Rejection(isTimeout(error) ? 504 : 502, 'unavailable', message);
}
