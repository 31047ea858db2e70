import type { HeaderLines } from './exchange.ts';

const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
  'http2-settings',
];
// The audit log would list a claimed `X-Real-Ip` after the address that the proxy saw.
const DROPPED_FROM_REQUESTS = new Set([
  ...HOP_BY_HOP,
  'host',
  'expect',
  'content-length',
  'x-real-ip',
]);
// A pod behind the `proxy` subresource must not be able to speak for Evenkeel.
const DROPPED_FROM_RESPONSES = new Set([...HOP_BY_HOP, 'x-evenkeel-tenant']);
// The server honours these whatever `Connection` says, and the proxy has charged by them.
const IDENTITY_HEADER = /^(authorization$|impersonate-|sec-websocket-protocol$)/;

/** The lines of a request that go on to the server, with names in lower case. */
export function forwardedHeaders(raw: readonly string[], sourceAddress: string): HeaderLines {
  let lines: HeaderLines = [];
  let connectionOptions = '';
  let forwardedFor = '';
  let cookies = '';
  for (let i = 0; i < raw.length; i += 2) {
    const name = (raw[i] ?? '').toLowerCase();
    const value = raw[i + 1] ?? '';
    if (name === 'connection') connectionOptions += `,${value}`;
    else if (name === 'x-forwarded-for') forwardedFor += `${value}, `;
    // HTTP/2 may split a cookie into lines; HTTP/1.1 allows only one.
    else if (name === 'cookie') cookies += cookies === '' ? value : `; ${value}`;
    else if (isForwarded(name)) lines.push(name, value);
  }
  if (cookies !== '') lines.push('cookie', cookies);
  if (connectionOptions !== '') lines = withoutOptions(lines, connectionOptions);
  // The server reads only the first line of this header.
  lines.push('x-forwarded-for', forwardedFor + sourceAddress);
  return lines;
}

function isForwarded(name: string): boolean {
  return !DROPPED_FROM_REQUESTS.has(name) && !name.startsWith(':') && !name.startsWith('x-remote-');
}

function withoutOptions(lines: HeaderLines, connectionOptions: string): HeaderLines {
  if (connectionOptions === ',keep-alive') return lines;
  const options = connectionOptions.split(',').map((option) => option.trim().toLowerCase());
  const named = new Set(options.filter((name) => !IDENTITY_HEADER.test(name)));
  return lines.filter((_, i) => !named.has((lines[i - (i % 2)] ?? '').toLowerCase()));
}

export interface ResponseHead {
  readonly lines: HeaderLines;
  readonly isCompressed: boolean;
  /** What a 101 switches to. */
  readonly protocol: string;
}

/** The lines of a response that go on to the client. */
export function readResponseHead(raw: readonly (Buffer | string)[]): ResponseHead {
  const head = { lines: [] as HeaderLines, isCompressed: false, protocol: '' };
  let connectionOptions = '';
  for (let i = 0; i < raw.length; i += 2) {
    const name = headerText(raw[i]);
    const value = headerText(raw[i + 1]);
    const lowerName = name.toLowerCase();
    if (lowerName === 'connection') connectionOptions += `,${value}`;
    else if (lowerName === 'content-encoding') head.isCompressed = true;
    else if (lowerName === 'upgrade') head.protocol = value;
    if (!DROPPED_FROM_RESPONSES.has(lowerName) && !name.startsWith(':'))
      head.lines.push(name, value);
  }
  if (connectionOptions !== '') head.lines = withoutOptions(head.lines, connectionOptions);
  return head;
}

function headerText(part: Buffer | string = ''): string {
  return typeof part === 'string' ? part : part.toString('latin1');
}

/** The form that `node:http2` takes. A repeated name keeps its lines, in order. */
export function headerRecord(lines: HeaderLines): Record<string, string | string[]> {
  const record = Object.create(null) as Record<string, string | string[]>;
  for (let i = 0; i < lines.length; i += 2) {
    const name = (lines[i] ?? '').toLowerCase();
    const value = lines[i + 1] ?? '';
    const earlier = record[name];
    if (earlier === undefined) record[name] = value;
    else if (typeof earlier === 'string') record[name] = [earlier, value];
    else earlier.push(value);
  }
  return record;
}
