// Where one HTTP/1.1 request ends and the next begins, and when the connection does.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { it } from 'node:test';
import { LIMITS } from '../../src/http/limits.ts';
import { echo, POD, PODS, startScriptedProxy, until } from '../support/scripted-proxy.ts';

const head = (method, path, ...lines) =>
  [`${method} ${path} HTTP/1.1`, 'Host: x', 'Authorization: Bearer a', ...lines, '\r\n'].join(
    '\r\n',
  );
const statusesOf = ({ received }) => received.match(/(?<=HTTP\/1.1 )\d+/g)?.map(Number) ?? [];

it('chunked writes are read as they follow large responses on one connection', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const client = rig.client('http/1.1');
  const bytes = randomBytes(200_000);
  for (let i = 0; i < 20; i++) {
    const body = Readable.from([bytes.subarray(0, 5), bytes.subarray(5)]);
    assert.ok((await client.send(PODS, { method: 'POST', body })).bytes.equals(bytes));
  }
});

it('a write that arrives while a large response is on its way waits for its turn', async (t) => {
  const rig = await startScriptedProxy(t, (request, response, count) =>
    count === 1 ? response.end(Buffer.alloc(16 * 2 ** 20)) : echo(request, response),
  );
  const near = rig.raw(head('GET', PODS));
  near.socket.pause();
  await until('the response to be held', () => rig.permits[0]?.outcome);
  near.socket.write(head('POST', PODS, 'Transfer-Encoding: chunked'));
  near.socket.write('3\r\nend\r\n0\r\n\r\n');
  near.socket.resume();
  await until('the end', () => near.socket.destroyed || near.received.slice(-20).includes('end'));
  assert.deepEqual(statusesOf(near), [200, 200]);
});

it('a request behind an ignored Upgrade is served', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const near = rig.raw(head('GET', POD, 'Connection: Upgrade', 'Upgrade: h2c') + head('GET', POD));
  await until('both responses', () => statusesOf(near).length === 2);
  assert.deepEqual(statusesOf(near), [200, 200]);
});

it('a large head that follows hard on the end of a response does not count as pipelined', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const padding = `X-Padding: ${'x'.repeat(LIMITS.pipelinedBytes)}`;
  const near = rig.raw(head('GET', '/%zz') + head('GET', POD, padding));
  await until('the end', () => near.socket.destroyed || statusesOf(near).length === 2);
  assert.deepEqual(statusesOf(near), [400, 200]);
});

it('a last response that comes before the end of the body does not reset the connection', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const body = 'x'.repeat(LIMITS.bodyBytes + 1);
  const near = rig.raw(
    head('PUT', POD, 'Connection: close', `Content-Length: ${body.length}`) + body,
  );
  await until('the connection to close', () => near.socket.destroyed);
  assert.deepEqual([statusesOf(near), near.socket.errored], [[413], null]);
});

it('a body that nobody read is skipped, and never taken for a request', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const body = head('GET', '/smuggled');
  const refused = head('PUT', '/%zz', `Content-Length: ${body.length}`);
  const near = rig.raw(`${refused}${body}\r\n${head('GET', POD)}`);
  await until('both responses', () => statusesOf(near).length === 2);
  assert.deepEqual([statusesOf(near), rig.seen.map(({ url }) => url)], [[400, 200], [POD]]);
});

for (const [what, text, ending] of [
  ['HTTP/1.0', `GET ${POD} HTTP/1.0\r\n\r\n`, '\r\n\r\nab'],
  ['Connection: close', head('GET', POD, 'Connection: x, Close') + head('GET', POD), '0\r\n\r\n'],
  [
    'a refusal in place of 100',
    head('PUT', '/%zz', 'Expect: 100-continue', 'Content-Length: 1'),
    '}',
  ],
]) {
  it(`the connection ends after ${what}`, async (t) => {
    const rig = await startScriptedProxy(t, (_request, response) => {
      response.write('a');
      response.end('b');
    });
    const near = rig.raw(text);
    await until('the connection to close', () => near.socket.destroyed);
    assert.equal(statusesOf(near).length, 1);
    assert.match(near.received, /\r\nConnection: close\r\n/);
    assert.ok(near.received.endsWith(ending), near.received);
  });
}

it('malformed chunks end the connection, and nothing is sent', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const near = rig.raw(`${head('POST', PODS, 'Transfer-Encoding: chunked')}1\r\nab\r\n0\r\n\r\n`);
  await until('the connection to close', () => near.socket.destroyed);
  assert.deepEqual([near.received, rig.permits], ['', []]);
});
