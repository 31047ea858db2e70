import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { createServer as createHttp1Server } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { listen } from '../../src/server/listen.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { Dialer } from '../../src/upstream/pools/dialer.ts';
import { Pinger } from '../../src/upstream/servers/pinger.ts';

const authority = await createAuthority('test');
const pair = await issueCertificate(authority, {
  commonName: 'test',
  usage: 'server',
  hosts: ['127.0.0.1'],
});

/** A pinger for this server, on a clock that moves only when the test says. */
async function rig(t, server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  const origin = `https://${await listen(server, { host: '127.0.0.1', port: 0 }, '')}`;
  const state = { nowMs: 0, connects: 0, answers: 0 };
  const pinger = new Pinger(
    () => (state.connects++, new Dialer({ origin, tls: { ca: authority.cert } })),
  );
  t.after(() => {
    pinger.close();
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  function ping() {
    const now = t.mock.method(performance, 'now', () => state.nowMs);
    pinger.ping(() => state.answers++);
    now.mock.restore();
  }
  function untilAnswered() {
    const earlier = state.answers;
    return waitUntil('an answer', () => (ping(), state.answers > earlier));
  }
  return { pinger, state, sockets, ping, untilAnswered };
}

it('sends PINGs and no request, on one connection for as long as they are answered', async (t) => {
  let requests = 0;
  const { state, untilAnswered } = await rig(
    t,
    createSecureServer(pair, () => requests++),
  );
  for (; state.nowMs < 30_000; state.nowMs += 6000) await untilAnswered();
  assert.deepEqual([state.connects, requests], [1, 0]);
});

it('does not call back for the PING that opens the connection, which would time the handshake', async (t) => {
  const server = createSecureServer(pair);
  const { pinger, state, ping } = await rig(t, server);
  ping();
  const [session] = await once(server, 'session');
  await once(session, 'localSettings');
  await new Promise((resolve) => pinger.ping(resolve));
  assert.equal(state.answers, 0);
});

it('connects again after a close, but not within 5 s of the last time', async (t) => {
  const { pinger, state, ping, untilAnswered } = await rig(t, createSecureServer(pair));
  await untilAnswered();
  pinger.close();
  state.nowMs = 4999;
  ping();
  assert.equal(state.connects, 1);
  state.nowMs = 5000;
  await untilAnswered();
  assert.equal(state.connects, 2);
});

it('connects again after the server has dropped the connection', async (t) => {
  const { state, sockets, untilAnswered, ping } = await rig(t, createSecureServer(pair));
  await untilAnswered();
  sockets[0].destroy();
  state.nowMs = 5000;
  await waitUntil('a new connection', () => (ping(), state.connects === 2));
  await untilAnswered();
  assert.equal(sockets.length, 2);
});

it('gives up a handshake that hangs for 10 s', async (t) => {
  const server = createTcpServer((socket) => socket.resume());
  const { state, ping } = await rig(t, server);
  ping();
  const [socket] = await once(server, 'connection');
  state.nowMs = 10_000;
  ping();
  assert.equal(state.connects, 1);
  state.nowMs = 10_001;
  ping();
  assert.deepEqual([state.connects, state.answers], [2, 0]);
  await waitUntil('the old connection to close', () => socket.destroyed);
});

it('stays silent before a server that speaks no HTTP/2', async (t) => {
  const { state, sockets, ping } = await rig(t, createHttp1Server(pair));
  await waitUntil('the connection to fail', () => (ping(), sockets[0]?.destroyed));
  ping();
  assert.deepEqual([state.connects, state.answers], [1, 0]);
});
