import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { echo, POD, PODS, startScriptedProxy, until } from '../support/scripted-proxy.ts';

const AS_A = 'Host: x\r\nAuthorization: Bearer a\r\n';
const handshake = (method, path, protocol, more = '') =>
  `${method} ${path} HTTP/1.1\r\n${AS_A}Connection: Upgrade\r\nUpgrade: ${protocol}\r\n${more}\r\n`;
const switched = (protocol) =>
  `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${protocol}\r\nX-Chosen: v4\r\n\r\n`;
const bodyOf = ({ received }) => received.slice(received.indexOf('\r\n\r\n') + 4);

async function startWithUpgrades(t, onUpgrade) {
  const rig = await startScriptedProxy(t, echo);
  const far = { request: undefined, socket: undefined, received: '' };
  rig.server.on('upgrade', (request, socket, early) => {
    Object.assign(far, { request, socket, received: early.toString('latin1') });
    socket.on('error', () => {}).on('data', (bytes) => (far.received += bytes.toString('latin1')));
    onUpgrade(socket);
  });
  return { rig, far };
}

for (const [method, protocol] of [
  ['GET', 'websocket'],
  ['POST', 'SPDY/3.1'],
]) {
  describe(`an upgrade to ${protocol}`, () => {
    const exec = (more?) => handshake(method, `${POD}/exec?command=sh`, protocol, more);
    const payload = randomBytes(4 * 2 ** 20).toString('latin1');

    it('keeps its header lines, and the bytes that come with either head', async (t) => {
      const { rig, far } = await startWithUpgrades(t, (socket) =>
        socket.write(`${switched(protocol)}hello`),
      );
      const versions = 'X-Stream-Protocol-Version: v5\r\nX-Stream-Protocol-Version: v4\r\n';
      const near = rig.raw(`${exec(`${versions}Content-Length: 0\r\n`)}early`);
      await until('both greetings', () => bodyOf(near) === 'hello' && far.received === 'early');
      assert.deepEqual([far.request.method, far.request.headers.upgrade], [method, protocol]);
      assert.deepEqual(far.request.headersDistinct['x-stream-protocol-version'], ['v5', 'v4']);
      for (const line of [
        'HTTP/1.1 101',
        `Upgrade: ${protocol}`,
        'X-Chosen: v4',
        'X-Evenkeel-Tenant: a',
      ]) {
        assert.ok(near.received.includes(line), line);
      }
      assert.equal(rig.permits[0].carriedBytes, 10);
    });

    it('delivers all that the server wrote before it closed, to a client that lags', async (t) => {
      const { rig } = await startWithUpgrades(t, (socket) =>
        socket.end(switched(protocol) + payload, 'latin1'),
      );
      const near = rig.raw(exec());
      near.socket.pause();
      await until('bytes to flow', () => rig.permits[0]?.carriedBytes);
      await once(near.socket.resume(), 'close');
      assert.ok(bodyOf(near) === payload);
    });

    it('delivers all that the client wrote before it closed', async (t) => {
      const { rig, far } = await startWithUpgrades(t, (socket) => socket.write(switched(protocol)));
      const near = rig.raw(exec());
      await until('the 101', () => near.received);
      near.socket.end(payload, 'latin1');
      await once(far.socket, 'close');
      assert.ok(far.received === payload);
    });

    it('is plain HTTP when refused, and forwards no later byte', async (t) => {
      const { rig, far } = await startWithUpgrades(t, (socket) =>
        socket.write('HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno'),
      );
      const near = rig.raw(`${exec()}GET /smuggled HTTP/1.1\r\n${AS_A}\r\n`);
      await once(near.socket, 'close');
      assert.match(near.received, /^HTTP\/1.1 403 .*X-Evenkeel-Tenant: a\r\n.*\r\n\r\nno$/s);
      await until('the upstream connection to close', () => far.socket.destroyed);
      assert.deepEqual([far.received, rig.seen], ['', []]);
    });

    it('ends upstream when its client leaves before the answer', async (t) => {
      const { rig, far } = await startWithUpgrades(t, () => {});
      const near = rig.raw(exec());
      await until('the handshake', () => far.request);
      near.socket.destroy();
      await once(far.socket, 'close');
    });

    it('is closed at both ends by a shutdown', async (t) => {
      const { rig, far } = await startWithUpgrades(t, (socket) => socket.write(switched(protocol)));
      const near = rig.raw(exec());
      await until('the 101', () => near.received);
      assert.equal(await rig.drain(), 0);
      await until('both ends', () => near.socket.readableEnded && far.socket.readableEnded);
    });
  });
}

it('treats an ordinary request with Upgrade as ordinary, body and connection included', async (t) => {
  const { rig, far } = await startWithUpgrades(t, () => {});
  const near = rig.raw(`${handshake('POST', PODS, 'h2c', 'Content-Length: 4\r\n')}body`);
  await until('the first response', () => near.received.endsWith('body\r\n0\r\n\r\n'));
  near.socket.write(handshake('GET', PODS, 'websocket'));
  await until('the second response', () => near.received.match(/HTTP\/1.1 200/g).length === 2);
  assert.equal(far.request, undefined);
  assert.deepEqual(
    rig.permits.map(({ attributes }) => attributes.request.lifetime),
    ['short', 'short'],
  );
});
