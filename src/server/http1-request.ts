import { parseRequest } from '../kube/request/parse-request.ts';
import type { HeaderLines } from '../http/exchange.ts';
import { framingOf, hasOption, Http1Error, parseLines, valueOf } from '../http/http1-head.ts';

const REQUEST_LINE = /^([\w!#$%&'*+.^`|~-]+) ([!-~\x80-\xff]+) HTTP\/1\.([01])\r\n/;
const ORDINARY_HEAD_BYTES = 8 * 1024;

export interface Http1Request {
  readonly method: string;
  readonly target: string;
  readonly rawHeaders: HeaderLines;
  readonly framing: number | 'chunked';
  /** HTTP/1.0 has neither chunks nor lasting connections. */
  readonly isHttp10: boolean;
  readonly isLast: boolean;
  /** The `Expect` header, in lower case. */
  readonly expectation: string | undefined;
  /** The protocol that it asks to switch to, if the API server would heed that. */
  readonly upgrade: string | undefined;
}

export function readRequestHead(head: string): Http1Request {
  const [line, method = '', target = '', minorVersion] = REQUEST_LINE.exec(head) ?? [];
  if (line === undefined) throw new Http1Error('its first line is malformed');
  const rawHeaders = parseLines(head, line.length);
  const framing = framingOf(rawHeaders) ?? 0;
  const isHttp10 = minorVersion === '0';
  if (isHttp10 && framing === 'chunked') throw new Http1Error('HTTP/1.0 has no chunks');
  if (!isHttp10 && valueOf(rawHeaders, 'host') === undefined)
    throw new Http1Error('it has no Host');
  const upgrade = framing === 0 ? upgradeOf(method, target, rawHeaders) : undefined;
  const isTunnel = upgrade !== undefined || method === 'CONNECT';
  const request = {
    method,
    target,
    rawHeaders,
    framing,
    isHttp10,
    isLast: isHttp10 || isTunnel || hasOption(rawHeaders, 'close'),
    expectation: isHttp10 ? undefined : valueOf(rawHeaders, 'expect')?.toLowerCase(),
    upgrade,
  };
  // A slice of a string keeps all of it alive, unseen by any budget.
  return head.length > ORDINARY_HEAD_BYTES ? structuredClone(request) : request;
}

/** The API server ignores `Upgrade` on all but watches and streams, so only those may leave HTTP. */
function upgradeOf(method: string, target: string, lines: HeaderLines): string | undefined {
  const protocol = valueOf(lines, 'upgrade');
  if (!protocol || !hasOption(lines, 'upgrade')) return undefined;
  const request = parseRequest(method, target);
  return 'lifetime' in request && request.lifetime !== 'short' ? protocol : undefined;
}
