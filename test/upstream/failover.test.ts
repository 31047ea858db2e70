import assert from 'node:assert/strict';
import { createSecureServer } from 'node:http2';
import { it } from 'node:test';
import { ApiClient } from '../../src/kube-client/api-client.ts';
import { listen } from '../../src/server/listen.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { ServerSet } from '../../src/upstream/servers/server-set.ts';
import { POD, PODS, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

const authority = await createAuthority('test');
const hosts = ['127.0.0.1'];
const pair = await issueCertificate(authority, { commonName: 'test', usage: 'server', hosts });
const POST = { method: 'POST', body: '{}' };
const REVIEWS = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
/** One check of each server, unless a failure brings on another. */
const RARE_CHECKS = { intervalMs: 600_000, timeoutMs: 30_000 };

const answer = (_request, response) => response.end('ok');
const hangUp = ({ stream, socket }) => (stream ?? socket).destroy(new Error('hung up'));

async function startServer(t) {
  const server = createSecureServer({ ...pair, allowHTTP1: true });
  const sockets = new Set();
  const origin = `https://${await listen(server, { host: '127.0.0.1', port: 0 }, '')}`;
  const scripted = {
    address: { origin, pathPrefix: '', tls: { ca: authority.cert } },
    script: answer,
    readyz: answer,
    seen: [],
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  server.on('secureConnection', (socket) => sockets.add(socket));
  server.on('request', (request, response) => {
    if (request.url === '/readyz') return scripted.readyz(request, response);
    scripted.seen.push(`${request.method} ${request.url}`);
    scripted.script(request, response);
  });
  t.after(() => scripted.stop());
  return scripted;
}

/** Two scripted servers, of which `a` gets the first request. */
async function startPair(t, checkTimes = RARE_CHECKS) {
  const [a, b] = [await startServer(t), await startServer(t)];
  const servers = new ServerSet({ onCertificateChange() {} }, undefined, checkTimes);
  servers.balanceOver([a.address, b.address]);
  t.after(() => servers.close());
  const rig = await startScriptedProxy(t, answer, { servers });
  await until('both to be ready', () => servers.members.every(({ health }) => health === 'ready'));
  const untilNothingIsCounted = () =>
    until('the counts to return to 0', () =>
      servers.members.every(({ load, requests, watches }) => !load && !requests && !watches),
    );
  const api = new ApiClient(servers);
  const call = (method, path) => api.request({ method, path, timeoutMs: 30_000 });
  return { a, b, servers, rig, client: rig.client('h2'), call, untilNothingIsCounted };
}

for (const [what, script] of [
  ['hangs up', hangUp],
  ['is shutting down', (_, response) => response.writeHead(503, { 'retry-after': 1 }).end('no')],
]) {
  for (const path of [POD, WATCH]) {
    it(`takes ${path} elsewhere when its server ${what}`, async (t) => {
      const { a, b, client, untilNothingIsCounted } = await startPair(t);
      a.script = script;
      const { status, text } = await client.send(path);
      assert.deepEqual([status, text, a.seen.length, b.seen.length], [200, 'ok', 1, 1]);
      await untilNothingIsCounted();
    });
  }
}

it('tries each server once when all hang up', async (t) => {
  const { a, b, client } = await startPair(t);
  a.script = b.script = hangUp;
  assert.deepEqual([(await client.send(POD)).status, a.seen.length, b.seen.length], [503, 1, 1]);
});

it('passes on the last rejection when every server turns a read away', async (t) => {
  const { a, b, client } = await startPair(t);
  a.script = b.script = (_, response) =>
    response.writeHead(429, { connection: 'close', 'retry-after': 5 }).end('later');
  const { status, text } = await client.send(POD);
  assert.deepEqual([status, text, a.seen.length, b.seen.length], [429, 'later', 1, 1]);
});

const TOO_OLD = '{"type":"ERROR","object":{"message":"too old resource version: 1 (9)"}}\n';
const expire = (_request, response) => response.end(TOO_OLD);

for (const [what, script, expected] of [
  ['has the events', answer, 'ok'],
  ['finds it too old as well', expire, TOO_OLD],
  ['refuses it', (_, response) => response.writeHead(429).end('no'), TOO_OLD],
  ['hangs up', hangUp, TOO_OLD],
]) {
  it(`takes a watch that is too old for one server to another, which ${what}`, async (t) => {
    const { a, b, client, untilNothingIsCounted } = await startPair(t);
    [a.script, b.script] = [expire, script];
    const { status, text } = await client.send(WATCH);
    assert.deepEqual([status, text, a.seen.length, b.seen.length], [200, expected, 1, 1]);
    await untilNothingIsCounted();
  });
}

it('ends a watch that has moved once its client leaves', async (t) => {
  const { a, b, client, untilNothingIsCounted } = await startPair(t);
  [a.script, b.script] = [expire, (_, response) => response.write('{}\n')];
  await client.open(WATCH);
  await until('the watch to move', () => b.seen.length === 1);
  client.close();
  await untilNothingIsCounted();
});

it('moves no watch that has brought an event, whatever the event says', async (t) => {
  const { a, b, client } = await startPair(t);
  const event = `{"type":"ADDED","object":${TOO_OLD.trim()}}\n`;
  a.script = (request, response) => response.write(event, () => expire(request, response));
  assert.equal((await client.send(WATCH)).text, event + TOO_OLD);
  assert.deepEqual(b.seen, []);
});

it('sends no write, exec or half-answered read to a second server', async (t) => {
  const { a, b, client, call, untilNothingIsCounted } = await startPair(t);
  a.script = b.script = hangUp;
  assert.equal((await client.send(PODS, POST)).status, 502);
  assert.equal((await client.send(`${POD}/exec`)).status, 502);
  await assert.rejects(call('PUT', POD));
  a.script = b.script = (request, response) => response.write('half', () => hangUp(request));
  await assert.rejects(client.send(PODS));
  const expected = [`GET ${PODS}`, `GET ${POD}/exec`, `POST ${PODS}`, `PUT ${POD}`];
  assert.deepEqual([...a.seen, ...b.seen].sort(), expected);
  await untilNothingIsCounted();
});

it('takes a write elsewhere if it never left, and then stops trying that server', async (t) => {
  const { a, b, servers, client } = await startPair(t);
  a.stop();
  assert.equal((await client.send(PODS, POST)).status, 200);
  assert.deepEqual(b.seen, [`POST ${PODS}`]);
  await until('the server to be left out', () => servers.inUse.length === 1);

  b.stop();
  await until('an invitation to retry', async () => (await client.send(PODS, POST)).status === 503);
});

it("fails the proxy's own calls over: reviews and reads always, writes if they never left", async (t) => {
  const { a, b, servers, call } = await startPair(t);
  a.script = hangUp;
  assert.equal((await call('POST', REVIEWS)).text, 'ok');
  a.script = (_, response) => response.writeHead(500).end();
  assert.equal((await call('GET', POD)).text, 'ok');
  assert.deepEqual(a.seen, b.seen);

  a.stop();
  servers.members[0].dropConnections(new Error('gone'));
  for (const path of [POD, PODS]) assert.equal((await call('PUT', path)).text, 'ok');
});

it('leaves out a server that is not ready, unless none is', async (t) => {
  const { a, b, servers, client } = await startPair(t, { intervalMs: 20, timeoutMs: 30_000 });
  a.readyz = (_, response) => response.writeHead(500).end();
  await until('the server to be left out', () => servers.inUse.length === 1);
  for (let i = 0; i < 4; i++) await client.send(POD);
  assert.deepEqual([a.seen.length, b.seen.length], [0, 4]);

  b.readyz = a.readyz;
  await until('both to be tried', () => servers.inUse.length === 2);
  assert.equal((await client.send(POD)).status, 200);
});

it('moves the reads that a silent server holds', async (t) => {
  const { a, client } = await startPair(t, { intervalMs: 20, timeoutMs: 400 });
  a.script = () => (a.readyz = () => {});
  await until('a read to be held', async () => {
    assert.equal((await client.send(POD)).text, 'ok');
    return a.seen.length > 0;
  });
});

it('lets a server that is removed finish what it holds', async (t) => {
  const { a, b, servers, client } = await startPair(t);
  let held;
  a.script = (_, response) => (held = response).write('first\n');
  const watch = await client.open(WATCH);
  servers.balanceOver([b.address]);
  held.end('last\n');
  assert.equal(String(await watch.bytes()), 'first\nlast\n');
  for (let i = 0; i < 2; i++) await client.send(POD);
  assert.equal(b.seen.length, 2);
});
