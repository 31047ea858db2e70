import type { HeaderLines } from '../http/headers.ts';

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

/** The lines of a response that go on to the client. */
export function responseHeaders(received: readonly string[]): HeaderLines {
  const lines: HeaderLines = [];
  let connectionOptions = '';
  for (let i = 0; i < received.length; i += 2) {
    const [name, value] = [received[i] ?? '', received[i + 1] ?? ''];
    const lowerName = name.toLowerCase();
    if (lowerName === 'connection') connectionOptions += `,${value}`;
    if (!DROPPED_FROM_RESPONSES.has(lowerName) && !name.startsWith(':')) lines.push(name, value);
  }
  return connectionOptions === '' ? lines : withoutOptions(lines, connectionOptions);
}
