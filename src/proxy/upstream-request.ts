import type { Identity } from '../auth/authenticator.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Exchange } from '../http/exchange.ts';
import { forwardedHeaders } from '../http/headers.ts';
import { streamedBody } from './buffering/request-bodies.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';
import type { Client } from '../server/connections.ts';

const FOLLOWS_LOG = /[?&]follow=(true|1)(&|$)/;

export function upstreamRequest(
  exchange: Exchange,
  { connection }: Client,
  { caller, headersAsProxy }: Identity,
  request: RequestInfo,
  body: Buffer,
): UpstreamRequest {
  const { method, target, bodyLength, upgrade } = exchange;
  const { lifetime } = request;
  const isStreamed = bodyLength !== 0 && streamsItsBody(request);
  const headers = forwardedHeaders(exchange.rawHeaders, connection.address);
  if (isStreamed && bodyLength !== undefined) headers.push('content-length', String(bodyLength));
  const isPlainWatch = lifetime === 'watch' && method === 'GET' && !upgrade && bodyLength === 0;
  return {
    method,
    target,
    lifetime,
    headers: headersAsProxy?.(headers) ?? headers,
    body: isStreamed ? streamedBody(exchange) : body,
    upgrade: upgrade?.protocol,
    mayShareConnection:
      isPlainWatch && caller !== undefined && !caller.groups.includes('system:unauthenticated'),
  };
}

/** What goes to a pod, service or node may be of any size, and may answer as it reads. */
export function streamsItsBody({ verb, subresource }: RequestInfo): boolean {
  return verb === 'proxy' || subresource === 'proxy';
}

export function neverEnds({ upgrade, target }: Exchange, request: RequestInfo): boolean {
  if (request.lifetime !== 'stream') return request.lifetime === 'watch';
  return upgrade !== undefined || (request.subresource === 'log' && FOLLOWS_LOG.test(target));
}
