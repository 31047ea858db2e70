import type { Exchange } from '../../http/exchange.ts';
import { parseRequest } from '../../kube/request/parse-request.ts';
import { Rejection } from '../../kube/status.ts';

/** After a 503 an informer lists again, just when the server can least bear it. It waits out a 429. */
export function retriableForWatch(rejection: Rejection, { method, target }: Exchange): Rejection {
  const { reason, message, retryAfterSeconds } = rejection;
  if (reason !== 'unavailable' || retryAfterSeconds === undefined) return rejection;
  const info = parseRequest(method, target);
  const isWatch = !(info instanceof Rejection) && info.lifetime === 'watch';
  return isWatch ? new Rejection(429, reason, message, retryAfterSeconds) : rejection;
}
