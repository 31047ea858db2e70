// Responses that the API server never sends, but a load balancer before it may.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { it } from 'node:test';
import { ApiClient } from '../../src/kube-client/api-client.ts';
import { LEAST_LIFETIME_MS } from '../../src/upstream/pools/upstream-connection.ts';
import { POD, PODS, startScriptedProxy, until } from '../support/scripted-proxy.ts';

const OK = 'HTTP/1.1 200 OK\r\n';
const SHORT = 'Content-Length: 2\r\n\r\nok';

/** Answers the first request with `text` as it is, and later ones properly. */
const startWithResponse = (t, text, thenCloses = false) =>
  startScriptedProxy(
    t,
    ({ socket }, response, count) => {
      if (count > 1) response.end('next');
      else if (thenCloses) socket.end(text, 'latin1');
      else socket.write(text, 'latin1');
    },
    { http1Only: true },
  );

for (const [what, text, thenCloses] of [
  ['ends with its connection', `${OK}\r\nok`, true],
  ['says Connection: close', `HTTP/1.1 103\r\n\r\n${OK}Connection: close\r\n${SHORT}`],
  ['is HTTP/1.0', `HTTP/1.0 200\r\n${SHORT}`],
  ['allows too short a rest', `${OK}Keep-Alive: timeout=1\r\n${SHORT}`],
  ['has another response behind it', `${OK}${SHORT}${OK}${SHORT}`],
]) {
  it(`a response that ${what} is passed on, and is its connection's last`, async (t) => {
    const rig = await startWithResponse(t, text, thenCloses);
    const client = rig.client('h2');
    assert.equal((await client.send(POD)).text, 'ok');
    assert.equal((await client.send(PODS, { method: 'POST' })).text, 'next');
    assert.equal(rig.sockets.size, 2);
  });
}

for (const [what, text] of [
  ['is not HTTP', 'SSH-2.0\r\n\r\n'],
  ['has a length and chunks', `${OK}Transfer-Encoding: chunked\r\n${SHORT}`],
  ['switches protocols unasked', 'HTTP/1.1 101 Switching Protocols\r\n\r\n'],
  ['has an endless head', `${OK}A: ${'x'.repeat(300_000)}`],
]) {
  it(`a response that ${what} becomes a 502`, async (t) => {
    const client = (await startWithResponse(t, text)).client('http/1.1');
    assert.equal((await client.send(PODS, { method: 'POST' })).json().code, 502);
    assert.equal((await client.send(POD)).text, 'next');
  });
}

it('no request waits behind the unsent body of one that was answered early', async (t) => {
  // More than the kernel's buffers take.
  const body = Buffer.alloc(20 * 2 ** 20);
  const rig = await startScriptedProxy(
    t,
    ({ socket }, response, count) => (count > 1 ? response.end('next') : socket.write(OK + SHORT)),
    { limits: { bodyBytes: body.length, serverSilenceMs: 10_000 } },
  );
  const client = rig.client('http/1.1');
  assert.equal((await client.send(PODS, { method: 'POST', body })).text, 'ok');
  assert.equal((await client.send(PODS, { method: 'POST' })).text, 'next');
});

it('an idle connection on which the server speaks is closed', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.end('asked'));
  const client = rig.client('h2');
  await client.send(POD);
  const [socket] = rig.sockets;
  socket.write(`${OK}${SHORT}`);
  await until('the connection to close', () => socket.destroyed);
  assert.equal((await client.send(POD)).text, 'asked');
});

it('a response that falls silent midway is cut', async (t) => {
  const limits = { serverSilenceMs: 1000 };
  const rig = await startScriptedProxy(t, (_request, response) => response.write('part'), {
    limits,
  });
  await assert.rejects(rig.client('h2').send(PODS));
  assert.equal(rig.permits[0].outcome, 'failed');
});

it('large and small responses that share connections keep their own bytes', async (t) => {
  const bodies = [0, 1, 16_384, 65_536, 65_537, 262_145, 900_000].map((size) => randomBytes(size));
  const script = ({ url }, response) => {
    const body = bodies[Number(url.split('=')[1])];
    for (let at = 0; at < body.length; at += 50_001) response.write(body.subarray(at, at + 50_001));
    response.end();
  };
  const rig = await startScriptedProxy(t, script, { seats: 3 });
  const client = rig.client('http/1.1');
  const asks = Array.from({ length: 42 }, async (_, i) => {
    const received = await client.send(`${POD}?body=${i % bodies.length}`);
    assert.ok(received.bytes.equals(bodies[i % bodies.length]), `reply ${i}`);
  });
  await Promise.all(asks);
});

it('a busy connection is given up after a while, so that a load balancer can move it', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.end());
  const client = rig.client('h2');
  for (let count = 0; count < 2; count++) await client.send(POD);
  const now = performance.now.bind(performance);
  t.mock.method(performance, 'now', () => now() + 2 * LEAST_LIFETIME_MS);
  for (let count = 0; count < 3; count++) await client.send(POD);
  assert.equal(rig.sockets.size, 2);
});

it("the server's own time limit rules, and a request's timeout bounds the wait for its verdict", async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.end());
  const dispatch = t.mock.method(rig.parts.servers.members[0].asCaller, 'dispatch');
  for (const query of ['', '?timeout=300s']) await rig.client('h2').send(POD + query);
  assert.deepEqual(
    dispatch.mock.calls.map((call) => call.arguments[0].silenceMs),
    [3_600_000, 305_000],
  );
});

it('a file name keeps its bytes, wherever the length stands', async (t) => {
  const name = Buffer.from('a; filename=€é').toString('latin1');
  const rig = await startWithResponse(
    t,
    `${OK}Content-Length: 2\r\nContent-Disposition: ${name}\r\n\r\nok`,
  );
  assert.equal((await rig.client('http/1.1').send(POD)).header('content-disposition'), name);
});

it('a lookup that fails on a shared connection gets one more try, alone', async (t) => {
  const rig = await startScriptedProxy(t, ({ stream, socket }) =>
    stream ? setImmediate(() => stream.close(2)) : socket.destroy(),
  );
  const asCaller = { authorization: 'Bearer a', address: '127.0.0.1', isSuspect: false };
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  await assert.rejects(
    new ApiClient(rig.parts.servers).request({
      method: 'POST',
      path,
      body: {},
      asCaller,
      timeoutMs: 10_000,
    }),
  );
  assert.deepEqual(
    rig.seen.map(({ httpVersion }) => httpVersion),
    ['2.0', '1.1'],
  );
});
