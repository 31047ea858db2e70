// An aggregated API gets through the proxy whatever the aggregator lets through.
import assert from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { after, before, it } from 'node:test';
import { WebSocket, WebSocketServer } from 'ws';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { createClient, PROTOCOLS } from '../support/clients/client.ts';
import { create } from '../support/cluster/cluster.ts';
import { startTestProxy } from '../support/proxy.ts';

const API = '/apis/virt.example.com/v1';
const MACHINE = `${API}/namespaces/a/virtualmachineinstances/vm`;
const LARGE = randomBytes(8 * 2 ** 20);
const POLICY = '{version: 1, tenants: [{name: system, limits: {streams: 2}}]}';

let sandbox, proxy, server;

before(async () => {
  sandbox = await startSandbox();
  server = createServer(sandbox.serving, async (request, response) => {
    const digest = hash('sha256', await buffer(request));
    const isDiscovery = request.url.split('?')[0] === API;
    if (!request.url.startsWith(API)) return response.writeHead(404).end();
    response.writeHead(request.method === 'POST' ? 201 : 200, [
      ...['Content-Type', 'application/json'],
      ...['X-Content-Type-Options', 'nosniff', 'X-Content-Type-Options', 'nosniff'],
      ...['ETag', '"a"', 'ETag', '"b"', 'Set-Cookie', 'a=1', 'Set-Cookie', 'b=2'],
    ]);
    response.end(
      JSON.stringify(isDiscovery ? { kind: 'APIResourceList', resources: [] } : { digest }),
    );
  });
  new WebSocketServer({ server }).on('connection', (socket) =>
    socket.on('error', () => {}).on('message', (message) => socket.send(message)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await create(sandbox, '/api/v1/namespaces/default/services', {
    metadata: { name: 'virt' },
    spec: { type: 'ExternalName', externalName: 'localhost' },
  });
  await create(sandbox, '/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.virt.example.com' },
    spec: {
      ...{ group: 'virt.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 },
      service: { namespace: 'default', name: 'virt', port: server.address().port },
      insecureSkipTLSVerify: true,
    },
  });
  proxy = await startTestProxy(sandbox, { policy: POLICY });
  await waitUntil('the API', async () => (await sandbox.request('GET', MACHINE)).status === 200);
});
after(async () => {
  await sandbox?.stop();
  server?.close().closeAllConnections();
});

/** One answer from the API server, and one from the proxy. */
const bothWays = (t, protocol, ask) =>
  Promise.all(
    [sandbox.url, proxy.url].map((url) => {
      const client = createClient(url, protocol, {
        ca: sandbox.ca,
        token: sandbox.tokenOf('admin'),
      });
      t.after(client.close);
      return ask(client);
    }),
  );

function openConsole(t, url) {
  const headers = { authorization: `Bearer ${sandbox.tokenOf('admin')}` };
  const socket = new WebSocket(`${url.replace('https', 'wss')}${MACHINE}/console`, {
    ca: sandbox.ca,
    headers,
  });
  t.after(() => socket.on('error', () => {}).terminate());
  return once(socket, 'open').then(() => socket);
}

it('upgrades on any path, and the tunnel counts as a stream and holds no seat', async (t) => {
  for (const url of [sandbox.url, proxy.url, proxy.url]) {
    const socket = await openConsole(t, url);
    socket.send('login:');
    assert.equal(String(await once(socket, 'message').then(([data]) => data)), 'login:');
  }
  assert.equal(await proxy.metric('current_streams', { tenant: 'system' }), 2);
  assert.equal(await proxy.metric('current_executing_seats', { tenant: 'system' }), 0);
  await assert.rejects(openConsole(t, proxy.url), /429/);
});

it('answers and charges an ordinary request that asks to upgrade like any other', async (t) => {
  await waitUntil(
    'the tunnels to close',
    async () => (await proxy.metric('current_streams')) === 0,
  );
  const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  const earlier = await proxy.metric('work_seconds_total');
  const [direct, proxied] = await bothWays(t, 'http/1.1', (client) =>
    client.send(path, { headers }),
  );
  assert.deepEqual([proxied.status, proxied.json().items], [200, direct.json().items]);
  assert.ok((await proxy.metric('work_seconds_total')) > earlier);
});

for (const protocol of PROTOCOLS) {
  it(`${protocol}: a body of 8 MiB arrives whole, with a length or without`, async (t) => {
    for (const bodyOf of [() => LARGE, () => Readable.from([LARGE])]) {
      const post = (client) => client.send(`${MACHINE}/build`, { method: 'POST', body: bodyOf() });
      for (const response of await bothWays(t, protocol, post))
        assert.deepEqual(
          [response.status, response.json()],
          [201, { digest: hash('sha256', LARGE) }],
        );
    }
  });

  it(`${protocol}: a built-in group still refuses such a body`, async (t) => {
    const ask = { method: 'POST', body: LARGE, headers: { 'content-type': 'application/json' } };
    const post = (client) => client.send('/apis/apps/v1/namespaces/default/deployments', ask);
    const [direct, proxied] = await bothWays(t, protocol, post);
    assert.deepEqual([proxied.status, proxied.text], [413, direct.text]);
  });

  it(`${protocol}: repeated response headers keep their values`, async (t) => {
    const valuesOf = (response) =>
      ['x-content-type-options', 'etag'].map(
        (name) => new Set(response.lines(name).join(', ').split(', ')),
      );
    const [direct, proxied] = await bothWays(t, protocol, (client) => client.send(MACHINE));
    assert.deepEqual([proxied.status, valuesOf(proxied)], [200, valuesOf(direct)]);
    assert.deepEqual(proxied.lines('set-cookie'), ['a=1', 'b=2']);
  });
}
