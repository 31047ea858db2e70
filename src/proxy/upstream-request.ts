import { PassThrough, type Readable } from 'node:stream';
import type { Exchange } from '../http/exchange.ts';
import { isFollowed, type RequestInfo } from '../kube/request/request-info.ts';
import { UNAUTHENTICATED } from '../kube/user-info.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';
import { forwardedHeaders } from './headers.ts';
import type { ClassifiedRequest } from './request-context.ts';

/** Time for the server's own answer to a request that has run out of time, which says more than ours. */
const TIMEOUT_MARGIN_MS = 5000;

export function upstreamRequest(
  request: ClassifiedRequest,
  seats: number,
  longestSilenceMs: number,
): UpstreamRequest {
  const { exchange, client, info, body } = request;
  const { method, target, bodyLength, upgrade } = exchange;
  const { caller, headersAsProxy } = request.identity;
  const { lifetime, timeoutMs = Infinity } = info;
  const rest = bodyLength !== 0 && streamsItsBody(info) ? exchange.openBody() : body.rest;
  const headers = forwardedHeaders(exchange.rawHeaders, client.address);
  if (rest && bodyLength !== undefined) headers.push('content-length', String(bodyLength));
  // A GET of any other stream may run a command, or reach a pod that treats it as a write.
  const isRead = lifetime === 'watch' || info.followsLog || (lifetime === 'short' && !upgrade);
  const isPlainGet = method === 'GET' && !upgrade && bodyLength === 0;
  return {
    method,
    target,
    lifetime,
    seats,
    silenceMs: Math.min(longestSilenceMs, timeoutMs + TIMEOUT_MARGIN_MS),
    headers: headersAsProxy?.(headers) ?? headers,
    body: rest ? streamedBody(exchange, body.bytes, rest) : body.bytes,
    upgrade: upgrade?.protocol,
    isRepeatable: isRead && !rest && (method === 'GET' || method === 'HEAD'),
    asProxy: headersAsProxy !== undefined,
    mayShareConnection:
      isFollowed(info) && isPlainGet && caller?.groups.includes(UNAUTHENTICATED) === false,
  };
}

/** What goes to a pod, service or node may be of any size, and may answer as it reads. */
export function streamsItsBody({ verb, subresource }: RequestInfo): boolean {
  return verb === 'proxy' || subresource === 'proxy';
}

/** undici destroys what it is given, so it gets a stand-in. */
function streamedBody(exchange: Exchange, start: Buffer, rest: Readable): Readable {
  const standIn = new PassThrough();
  standIn.write(start);
  rest.pipe(standIn, { end: false });
  const end = (): unknown => exchange.isClosed || standIn.end();
  if (rest.readableEnded) end();
  else rest.on('end', end);
  return standIn;
}
