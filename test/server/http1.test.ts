import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startScriptedProxy, until } from '../support/scripted-proxy.ts';

const POST = 'POST /a HTTP/1.1\r\nHost: x\r\n';
const CHUNKED = `${POST}Transfer-Encoding: chunked\r\n\r\n`;
const STREAM = [
  'GET /first?a=b HTTP/1.1\r\nHost: x\r\nA: \t caf\xe9\xa0 \t\r\na:\r\nB:b: c\r\n\r\n',
  `${POST}Content-Length: 07\r\n\r\n0\r\n\r\n..`,
  `${CHUNKED}A;name=value\r\n0123\r\n6789\r\n01\r\nx\r\n0\r\nTrailer: t\r\n\r\n`,
  'GET /last HTTP/1.1\r\nHost: x\r\n\r\n',
].join('');

it('reads requests alike in pieces of any size', async (t) => {
  let bodies;
  const rig = await startScriptedProxy(t, async (request, response) => {
    bodies.push(String(Buffer.concat(await request.toArray())));
    response.end();
  });
  for (const size of [1, 7, 90, STREAM.length]) {
    bodies = [];
    const { socket } = rig.raw('');
    for (let at = 0; at < STREAM.length; at += size) {
      socket.write(STREAM.slice(at, at + size), 'latin1');
      await sleep(1);
    }
    await until('four requests', () => bodies.length === 4);
    assert.deepEqual(bodies, ['', '0\r\n\r\n..', '0123\r\n6789x', '']);
    const { a, b } = rig.seen.at(-4).headers;
    assert.deepEqual([a, b], [['caf\xe9\xa0', ''], 'b: c']);
  }
});

it('forwards nothing that is open to two readings, and closes its connection', async (t) => {
  const heads = [
    ...['Content-Length: 1\r\nContent-Length: 1', 'Content-Length: 1, 1', 'Content-Length:'],
    ...['+1', '-1', '0x1', '1e1', '1 1', '9'.repeat(20)].map((text) => `Content-Length: ${text}`),
    ...['gzip, chunked', 'identity', 'chunked\xa0', ''].map((text) => `Transfer-Encoding: ${text}`),
    'Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked',
    'Transfer-Encoding: chunked\r\ncontent-length: 0',
    ...['A : b', ' A: b', 'A: b\r\n c', 'A: b\nC: d', 'A: b\rC: d', 'A: \0', ': b', 'A', '\xe9: b'],
  ].map((lines) => `${POST}${lines}\r\n\r\n0\r\n\r\n`);
  const chunks = [
    ...['1\nx\r\n', '1\r\nx\n', '1\r\nxy\r\n', '1;a\rb\r\n', '0x1\r\n', '-1\r\n', ' 1\r\n', '\r\n'],
    ...[`${'f'.repeat(17)}\r\n`, `1;${'x'.repeat(20_000)}`, '0\r\n\n', '0\r\nA: b\n'],
  ].map((text) => `${CHUNKED}${text}0\r\n\r\n`);
  const firstLines = ['GET /a', 'GET /a HTTP/2.0', 'GET /\0 HTTP/1.1'];
  const others = [
    ...firstLines.map((line) => `${line}\r\nHost: x\r\n\r\n`),
    `${CHUNKED.replace('1.1', '1.0')}0\r\n\r\n`,
  ];
  const rig = await startScriptedProxy(t, (_request, response) => response.end());
  for (const text of [...heads, ...chunks, ...others]) {
    const near = rig.raw(text);
    await until(JSON.stringify(text), () => near.socket.destroyed || rig.seen.length > 0);
    assert.deepEqual(rig.seen.length, 0, JSON.stringify(text));
  }
});

it('never completes a malformed body with what follows it', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.end());
  // The size line is "zz0". Read once more by itself, the second piece would be a last chunk.
  const near = rig.raw(`${CHUNKED}1\r\na\r\nzz`);
  for (const piece of ['0\r\n\r\n', '\r\n']) near.socket.write(piece);
  await until('the connection to close', () => near.socket.destroyed);
  assert.deepEqual([rig.seen, rig.permits], [[], []]);
});
