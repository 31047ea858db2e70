// A quick client's next request may arrive while Node still counts the last reply as unsent.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { LIMITS } from '../../src/relay/limits.ts';
import { echo, POD, PODS, startScriptedProxy, until } from '../support/scripted-proxy.ts';

const head = (method, path, ...lines) =>
  [`${method} ${path} HTTP/1.1`, 'Host: x', 'Authorization: Bearer a', ...lines, '\r\n'].join(
    '\r\n',
  );
const statusesOf = ({ received }) => received.match(/(?<=HTTP\/1.1 )\d+/g)?.map(Number) ?? [];

it('a body of many TLS records is read while a large reply is on its way', async (t) => {
  const rig = await startScriptedProxy(t, (request, response, count) =>
    count === 1 ? response.end(Buffer.alloc(16 * 2 ** 20)) : echo(request, response),
  );
  const near = rig.raw(head('GET', PODS));
  near.socket.pause();
  await until('the reply to be held', () => rig.tickets[0]?.outcome);

  const body = `${'x'.repeat(40_000)}end`;
  const chunks = `${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n`;
  near.socket.write(head('POST', PODS, 'Transfer-Encoding: chunked') + chunks);
  near.socket.resume();
  await until('the end', () => near.socket.destroyed || near.received.slice(-20).includes('end'));
  assert.deepEqual(statusesOf(near), [200, 200]);
  assert.equal(rig.tickets[1].demand.bodyBytes, body.length);
});

it('a large head that follows hard on the end of a reply does not count as pipelined', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const padding = `X-Padding: ${'x'.repeat(LIMITS.pipelinedBytes)}`;
  const near = rig.raw(head('GET', '/%zz') + head('GET', POD, padding));
  await until('the end', () => near.socket.destroyed || statusesOf(near).length === 2);
  assert.deepEqual(statusesOf(near), [400, 200]);
});

it('a last reply that comes before the end of the body does not reset the connection', async (t) => {
  const rig = await startScriptedProxy(t, echo);
  const body = 'x'.repeat(8 * 2 ** 20);
  const near = rig.raw(
    head('PUT', POD, 'Connection: close', `Content-Length: ${body.length}`) + body,
  );
  await until('the connection to close', () => near.socket.destroyed);
  assert.deepEqual([statusesOf(near), near.socket.errored], [[413], null]);
});
