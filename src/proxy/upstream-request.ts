import { PassThrough, type Readable } from 'node:stream';
import type { Exchange } from '../http/exchange.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import { UNAUTHENTICATED } from '../kube/user-info.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';
import { forwardedHeaders } from './headers.ts';
import type { ClassifiedRequest } from './request-context.ts';

export function upstreamRequest(
  request: ClassifiedRequest,
  seats: number,
  silenceMs: number,
): UpstreamRequest {
  const { exchange, client, info } = request;
  const { method, target, bodyLength, upgrade } = exchange;
  const { caller, headersAsProxy } = request.identity;
  const { lifetime } = info;
  const isStreamed = bodyLength !== 0 && streamsItsBody(info);
  const headers = forwardedHeaders(exchange.rawHeaders, client.address);
  if (isStreamed && bodyLength !== undefined) headers.push('content-length', String(bodyLength));
  const isPlainWatch = lifetime === 'watch' && method === 'GET' && !upgrade && bodyLength === 0;
  return {
    method,
    target,
    lifetime,
    seats,
    silenceMs,
    headers: headersAsProxy?.(headers) ?? headers,
    body: isStreamed ? streamedBody(exchange) : request.body,
    upgrade: upgrade?.protocol,
    asProxy: headersAsProxy !== undefined,
    mayShareConnection: isPlainWatch && caller?.groups.includes(UNAUTHENTICATED) === false,
  };
}

/** What goes to a pod, service or node may be of any size, and may answer as it reads. */
export function streamsItsBody({ verb, subresource }: RequestInfo): boolean {
  return verb === 'proxy' || subresource === 'proxy';
}

/** undici destroys what it is given, so it gets a stand-in. */
function streamedBody(exchange: Exchange): Readable {
  const standIn = new PassThrough();
  const source = exchange.openBody();
  source.pipe(standIn, { end: false });
  source.on('end', () => exchange.isClosed || standIn.end());
  return standIn;
}
