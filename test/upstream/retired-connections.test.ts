// What becomes of requests under way when their connections are given up.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { LIMITS } from '../../src/http/limits.ts';
import { ServerSet } from '../../src/upstream/servers/server-set.ts';
import { POD, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

/** Routes to a server that begins each response and never ends it. */
async function startRoutes(t) {
  const rig = await startScriptedProxy(t, (_request, response) => response.write('{}\n'));
  rig.server.on('upgrade', (_request, socket) =>
    socket
      .on('error', () => {})
      .write('HTTP/1.1 101\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'),
  );
  const origin = `https://127.0.0.1:${rig.server.address().port}`;
  const listeners = [];
  const credential = { onCertificateChange: (listener) => listeners.push(listener) };
  const servers = new ServerSet(credential, { origin, pathPrefix: '', tls: { ca: rig.ca } });
  t.after(() => servers.close());

  async function open(target, lifetime, upgrade) {
    const received = { text: '', ending: undefined };
    servers.members[0].asProxy.dispatch(
      {
        method: 'GET',
        target,
        headers: [],
        upgrade,
        lifetime,
        silenceMs: LIMITS.serverSilenceMs,
        mayShareConnection: lifetime === 'watch',
      },
      {
        onConnect() {},
        onUpgrade(_status, _lines, socket) {
          received.text = 'upgraded';
          socket.on('error', (error) => (received.ending = error.message));
        },
        onHeaders: () => true,
        onData: (chunk) => ((received.text += chunk), true),
        onComplete: () => (received.ending = 'complete'),
        onError: (error) => (received.ending = error.message),
      },
    );
    await until('the response to begin', () => received.text);
    return received;
  }
  return { rig, servers, open, rotate: () => listeners.forEach((listener) => listener()) };
}

it('tells every kind of request that its server fell silent, on retired connections too', async (t) => {
  const { servers, open, rotate } = await startRoutes(t);
  const openEach = () =>
    Promise.all([
      open(POD, 'short'),
      open(WATCH, 'watch'),
      open(`${POD}/log`, 'stream'),
      open(`${POD}/exec`, 'stream', 'websocket'),
    ]);
  const responses = await openEach();
  rotate();
  responses.push(...(await openEach()));
  servers.members[0].dropConnections(new Error('the server fell silent'));
  await until('all to end', () => responses.every(({ ending }) => ending));
  for (const { ending } of responses) assert.equal(ending, 'the server fell silent');
});

it('keeps a watch through a new certificate, and closes its connection after it', async (t) => {
  const { rig, open, rotate } = await startRoutes(t);
  const watch = await open(WATCH, 'watch');
  rotate();
  rig.seen[0].response.end('last\n');
  await until('the watch to end', () => watch.ending);
  assert.deepEqual(watch, { text: '{}\nlast\n', ending: 'complete' });
  await until('the connection to close', () => [...rig.sockets].every((each) => each.destroyed));
});

it('ends a watch from before a new certificate when a ping goes unanswered', async (t) => {
  const { open, rotate } = await startRoutes(t);
  t.mock.timers.enable({ apis: ['setInterval'] });
  const watch = await open(WATCH, 'watch');
  rotate();
  // No answer can come between the pings.
  t.mock.timers.tick(45_000);
  t.mock.timers.reset();
  await until('the watch to end', () => watch.ending);
  assert.equal(watch.ending, 'the connection went silent');
});
