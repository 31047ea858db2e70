import assert from 'node:assert/strict';
import { it } from 'node:test';
import { forwardedHeaders, responseHeaders } from '../../src/proxy/headers.ts';

it('drops what Connection names, but never identity or the source address', () => {
  const raw = [
    ['Connection', 'X-Private, Impersonate-User'],
    ['connection', 'authorization,x-forwarded-for'],
    ['X-Private', '1'],
    ['TE', 'trailers'],
    ['Host', 'proxy'],
    ['Authorization', 'Bearer t'],
    ['Impersonate-User', 'u'],
  ];
  assert.deepEqual(
    forwardedHeaders(raw.flat(), '::1'),
    [
      ['authorization', 'Bearer t'],
      ['impersonate-user', 'u'],
      ['x-forwarded-for', '::1'],
    ].flat(),
  );
});

it('joins the cookie lines of HTTP/2', () => {
  const lines = forwardedHeaders([':path', '/', 'cookie', 'a=1', 'cookie', 'b=2'], '::1');
  assert.deepEqual(lines.slice(0, 2), ['cookie', 'a=1; b=2']);
});

it('reads the head of a response without its hop-by-hop lines', () => {
  const raw = [
    'Connection',
    'X-Hop',
    'X-Hop',
    '1',
    'Transfer-Encoding',
    'chunked',
    'Content-Encoding',
    'gzip',
  ];
  assert.deepEqual(responseHeaders(raw), ['Content-Encoding', 'gzip']);
});
