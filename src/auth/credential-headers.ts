import { isUtf8 } from 'node:buffer';
import { firstHeader, headerLines } from '../http/headers.ts';

// Header values are latin1 strings, one character for each byte. The API server reads them as UTF-8.

/** Go's white space, which differs from JavaScript's. */
const SPACE = /[\t-\r \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]/;
const BEYOND_ASCII = /[\x80-\xff]/;
const TOKEN_PROTOCOL = 'base64url.bearer.authorization.k8s.io.';

export function headerText(value: string): string | undefined {
  const bytes = Buffer.from(value, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

export function headerValue(text: string): string {
  return Buffer.from(text).toString('latin1');
}

export function userAgentOf(rawHeaders: readonly string[]): string {
  return firstHeader(rawHeaders, 'user-agent') ?? '';
}

/** As people read and type it. One that is not UTF-8 stays a character for each byte. */
export function userAgentText(rawHeaders: readonly string[]): string {
  const value = userAgentOf(rawHeaders);
  return BEYOND_ASCII.test(value) ? (headerText(value) ?? value) : value;
}

/** The token as the API server finds it: after exactly one space, up to the next. */
export function bearerToken(authorization: string): string | undefined {
  const [scheme, token] = trimSpace(authorization).split(' ', 2);
  return scheme?.toLowerCase() === 'bearer' && token ? token : undefined;
}

/** A browser cannot set `Authorization` on a WebSocket, so it offers its token as a subprotocol. */
export function subprotocolToken(
  rawHeaders: readonly string[],
): { readonly token: string } | 'malformed' | undefined {
  if (!isWebSocketHandshake(rawHeaders)) return undefined;
  const offered = [...headerLines(rawHeaders)]
    .filter(([name]) => name.toLowerCase() === 'sec-websocket-protocol')
    .flatMap(([, value]) => value.split(',').map(trimSpace));
  const [first, second] = offered.filter((protocol) => protocol.startsWith(TOKEN_PROTOCOL));
  if (first === undefined) return undefined;
  const encoded = first.slice(TOKEN_PROTOCOL.length);
  if (second !== undefined || !/^[\w-]*$/.test(encoded) || encoded.length % 4 === 1) {
    return 'malformed';
  }
  if (encoded === '') return undefined;
  const bytes = Buffer.from(encoded, 'base64url');
  return isUtf8(bytes) && offered.length > 1 ? { token: bytes.toString() } : 'malformed';
}

/** One `Sec-WebSocket-Protocol` line without the tokens in it. */
export function withoutSubprotocolTokens(value: string): string {
  const kept = value.split(',').filter((protocol) => !protocol.includes(TOKEN_PROTOCOL));
  return kept.join(',').trim();
}

function isWebSocketHandshake(rawHeaders: readonly string[]): boolean {
  if (firstHeader(rawHeaders, 'upgrade')?.toLowerCase() !== 'websocket') return false;
  const options = firstHeader(rawHeaders, 'connection')?.toLowerCase().split(',') ?? [];
  return options.some((option) => option.trim() === 'upgrade');
}

/** Decodes as well. A loop, as a regular expression for trailing space takes quadratic time. */
function trimSpace(value: string): string {
  const text = Buffer.from(value, 'latin1').toString();
  let [start, end] = [0, text.length];
  while (start < end && SPACE.test(text.charAt(start))) start++;
  while (end > start && SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}
