// Watches are as resumable through the proxy as they are directly.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectHttp2, constants } from 'node:http2';
import { connect, createServer } from 'node:net';
import { after, before, it } from 'node:test';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { create } from '../support/cluster/cluster.ts';
import { POD_PATH, startKubelet } from '../support/cluster/kubelet.ts';
import { startTestProxy } from '../support/proxy.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
let sandbox, proxy, kubelet, link;

/** The network before the API server, which can drop its connections and refuse new ones. */
async function startLink() {
  const sockets = new Set();
  const state = { isDown: false, drop: () => sockets.forEach((socket) => socket.destroy()) };
  const server = createServer((near) => {
    if (state.isDown) return near.destroy();
    const far = connect(Number(new URL(sandbox.url).port), '127.0.0.1');
    for (const socket of [near, far]) sockets.add(socket.on('error', () => {}));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return Object.assign(state, { url: `https://127.0.0.1:${server.address().port}` });
}

before(async () => {
  sandbox = await startSandbox();
  [kubelet, link] = await Promise.all([startKubelet(sandbox), startLink()]);
  proxy = await startTestProxy(sandbox, { kubeconfig: sandbox.kubeconfigFor('admin', link.url) });
});
after(() => (link?.drop(), kubelet?.stop(), sandbox?.stop()));

function adminOf(t, target = proxy, protocol = 'h2') {
  const client = target.client('admin', protocol);
  t.after(client.close);
  return client;
}

it("client-go's informer lists no more often than directly when its connection drops", async (t) => {
  await create(sandbox, MAPS, { metadata: { name: 'awaited' } });
  const command = [
    sandbox.programPath('kubectl'),
    'wait',
    'cm/awaited',
    '--for=jsonpath={.data.done}=yes',
  ];
  const waiters = [link.url, proxy.url].map((url) =>
    startProgram(t, sandbox, [...command, '--timeout=60s', '-v=6'], {
      KUBECONFIG: sandbox.kubeconfigFor('admin', url),
    }),
  );
  await waitUntil('the watch', async () => (await proxy.metric('current_watches')) === 1);
  // client-go takes a younger watch for a failed one.
  await sleep(2000);
  link.drop();
  await sandbox.request('PATCH', `${MAPS}/awaited`, { data: { done: 'yes' } });
  const listsIn = (log) =>
    log.split('\n').filter((line) => /configmaps\?/.test(line) && !/watch=true/.test(line));
  const [direct, proxied] = await Promise.all(waiters.map(({ ended }) => ended));
  assert.deepEqual(
    [proxied.status, listsIn(proxied.stderr).length],
    [0, listsIn(direct.stderr).length],
  );
});

it('tells a watch to wait while the server is away, which a 503 would not', async (t) => {
  link.isDown = true;
  t.after(() => (link.isDown = false));
  link.drop();
  const client = adminOf(t);
  const watch = await client.send(`${MAPS}?watch=1`);
  assert.deepEqual([watch.status, watch.json().reason], [429, 'TooManyRequests']);
  assert.ok(watch.header('retry-after'));
  assert.equal((await client.send(MAPS)).status, 503);
});

it('keeps a watch whose client cancels 1,400 others, and takes no more streams there', async (t) => {
  for (const url of [sandbox.url, proxy.url]) {
    const session = connectHttp2(url, { ca: sandbox.ca });
    t.after(() => nextTurn().then(() => session.destroy()));
    const headers = {
      ':path': `${MAPS}?watch=1`,
      authorization: `Bearer ${sandbox.tokenOf('admin')}`,
    };
    const [{ maxConcurrentStreams }] = await once(session, 'remoteSettings');
    let events = '';
    session.request(headers).on('data', (chunk) => (events += chunk));
    const batch = Math.min(700, maxConcurrentStreams - 1);
    for (let cancelled = 0; cancelled < 1400; cancelled += batch) {
      const others = Array.from({ length: batch }, () =>
        session.request({ ...headers, ':path': '/api/v1/secrets?watch=1' }).on('error', () => {}),
      );
      await Promise.all(others.map((stream) => once(stream, 'response')));
      await nextTurn();
      for (const stream of others) stream.close(constants.NGHTTP2_CANCEL);
    }
    const { metadata } = await create(sandbox, MAPS, { metadata: { generateName: 'after-' } });
    await waitUntil('the event', () => events.includes(metadata.name));
    assert.equal(session.closed, url === proxy.url);
  }
});

it('lets a log tailer follow 250 containers under the built-in policy', async (t) => {
  const client = adminOf(t);
  kubelet.writeLog('hello\n');
  const logs = await Promise.all(
    Array.from({ length: 250 }, () => client.open(`${POD_PATH}/log?follow=true`)),
  );
  assert.deepEqual(new Set(logs.map(({ status }) => status)), new Set([200]));
});

it('ends open watches and logs for a block with --end-open, and for no other', async (t) => {
  const client = adminOf(t);
  const open = async (agent) => {
    const headers = { 'user-agent': agent };
    const paths = [`${MAPS}?watch=1`, `${POD_PATH}/log?follow=true`];
    return Promise.all(paths.map((path) => client.open(path, { headers })));
  };
  const [, ending] = [await open('blocked'), await open('ended')];
  const brake = (...flags) =>
    startProgram(t, sandbox, [process.execPath, EVENKEEL_PATH, 'brake', '--for=1m', ...flags], {
      KUBECONFIG: sandbox.kubeconfigFor('admin', proxy.url),
    }).ended;
  assert.match(
    (await brake('--user-agent=ended', '--qps=1', '--end-open')).stderr,
    /needs --block/,
  );
  assert.equal((await brake('--user-agent=blocked', '--block')).status, 0);
  assert.match((await brake('--user-agent=ended', '--block', '--end-open')).stdout, /block\+end/);
  await Promise.all(ending.map((response) => response.bytes()));
  assert.deepEqual(
    [await proxy.metric('current_watches'), await proxy.metric('current_streams')],
    [1, 1],
  );
});

it('ends a log cleanly at shutdown however the client spells follow', async (t) => {
  const client = adminOf(t, proxy, 'http/1.1');
  const logs = await Promise.all(
    ['True', '', 'yes'].map((value) => client.open(`${POD_PATH}/log?follow=${value}`)),
  );
  for (const value of ['False', '0'])
    assert.equal((await client.send(`${POD_PATH}/log?follow=${value}`)).text, 'hello\n');
  kubelet.writeLog('more\n');
  const [exitCode, ...texts] = await Promise.all([
    proxy.stop('SIGTERM'),
    ...logs.map((log) => log.bytes()),
  ]);
  assert.deepEqual([exitCode, ...texts.map(String)], [0, ...Array(3).fill('hello\nmore\n')]);
});
