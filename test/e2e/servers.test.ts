import assert from 'node:assert/strict';
import { createServer } from 'node:https';
import { after, before, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { RETIRE_GRACE_MS } from '../../src/server/connections.ts';
import { listen } from '../../src/server/listen.ts';
import { issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { PROTOCOLS } from '../support/clients/client.ts';
import {
  neighboursPolicy,
  NOISY_MAPS,
  QUIET_OBJECT,
  startNeighbours,
  tally,
  times,
  untilIdle,
} from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

const POLICY_MAPS = '/api/v1/namespaces/default/configmaps';
const SLICES = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
const SECRETS = `${QUIET_OBJECT}/secrets`;
const WATCH = `${SECRETS}?watch=1`;
const ACCEPTS = ['application/json', 'application/vnd.kubernetes.protobuf'];
const LATE_USERS = times(4, (i) => ({ name: `late-${i}`, groups: ['system:nodes'] }));

let sandbox, first, second;

const nameOf = ({ url }) => new URL(url).host;
const metricAt = (proxy, server, name) =>
  proxy.metric(`upstream_${name}`, { server: nameOf(server) });
const untilHealth = (proxy, server, value) =>
  waitUntil(`health ${value}`, async () => (await metricAt(proxy, server, 'healthy')) === value);

async function startOwnProxy(t, options) {
  const proxy = await startTestProxy(sandbox, options);
  t.after(() => proxy.stop());
  const clientsOf = (user) => {
    const clients = PROTOCOLS.map((protocol) => proxy.client(user, protocol));
    t.after(() => clients.forEach((client) => client.close()));
    return clients;
  };
  return { proxy, clientsOf };
}

/** Reads and writes that are never retried. The server names each object, so a repeat leaves two. */
function startLoad(t, clients, run) {
  const [reads, writes] = [[], []];
  let isOver = false;
  let idleClosingMs = Infinity;
  t.after(() => (isOver = true));
  const failureOf = async ({ message }) => {
    const isLate = performance.now() > idleClosingMs;
    await sleep(20);
    // A client sends these again, to another replica, as nothing was done.
    return {
      status: isLate || /ECONNREFUSED|REFUSED_STREAM|GOAWAY/.test(message) ? 'unsent' : message,
    };
  };
  async function read(client) {
    const response = await client.open('/api/v1/namespaces/noisy').catch(failureOf);
    await response.bytes?.().catch(() => undefined);
    reads.push(response.status);
  }
  async function write(client) {
    const entry = { id: String(writes.length), answer: undefined };
    writes.push(entry);
    const labels = { run, id: entry.id };
    const response = await client
      .open(NOISY_MAPS, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ metadata: { generateName: `${run}-${entry.id}-`, labels } }),
      })
      .catch(failureOf);
    await response.bytes?.().catch(() => undefined);
    entry.answer = response.status;
  }
  const loops = times(16, async (i) => {
    while (!isOver) await (i < 8 ? write : read)(clients[i % 2]);
  });
  return {
    untilServed() {
      const [enoughReads, enoughWrites] = [reads.length + 40, writes.length + 40];
      return waitUntil(
        'responses',
        () => reads.length > enoughReads && writes.length > enoughWrites,
      );
    },
    /** A client that this machine holds up until idle connections close may find its own closed. */
    untilRefused(closingMs) {
      idleClosingMs = closingMs;
      return waitUntil('a refusal', () => reads.includes('unsent'));
    },
    async finish() {
      isOver = true;
      await Promise.all(loops);
      const list = await second.request('GET', `${NOISY_MAPS}?labelSelector=run%3D${run}`);
      const left = tally(JSON.parse(list.text).items.map(({ metadata }) => metadata.labels.id));
      const outcomes = {
        ...tally(writes.map(({ id, answer }) => `write ${answer} left ${left[id] ?? 0}`)),
        ...tally(reads.map((answer) => `read ${answer}`)),
      };
      t.diagnostic(JSON.stringify(outcomes));
      return Object.keys(outcomes);
    },
  };
}

const besides = (found, allowed) => found.filter((each) => !allowed.includes(each));

before(async () => {
  sandbox = await startNeighbours({ users: LATE_USERS });
  [first, second] = [sandbox.servers[0], await sandbox.addServer()];
});
after(() => sandbox?.stop());

it('follows the EndpointSlices, and checks each address under the name in the kubeconfig', async (t) => {
  // Only this type of slice may hold a loopback address.
  const publish = (name, server, service = 'kubernetes', ready = true) =>
    first.request('POST', SLICES, {
      metadata: { name, labels: { 'kubernetes.io/service-name': service } },
      addressType: 'FQDN',
      endpoints: [{ addresses: ['127.0.0.1'], conditions: { ready } }],
      ports: [{ name: 'https', port: Number(new URL(server.url).port) }],
    });
  // It has the cluster's CA behind it, and is good for its own address, but is no API server.
  const impostor = await startImpostor(t);
  const kubeconfig = sandbox.kubeconfigFor('admin', first.url.replace('127.0.0.1', 'localhost'));
  const { proxy, clientsOf } = await startOwnProxy(t, {
    kubeconfig,
    flags: ['--upstream-endpoints'],
  });
  const [client] = clientsOf('quiet');
  const assertServed = async () => assert.equal((await client.send(QUIET_OBJECT)).status, 200);
  await assertServed();

  await publish('other', first, 'other');
  await publish('unready', first, 'kubernetes', false);
  await publish('impostor', impostor);
  await publish('second', second);
  await untilHealth(proxy, second, 1);
  await waitUntil('the warning', () => proxy.logLines.some((line) => line.includes('altnames')));
  await assertServed();
  assert.equal(await metricAt(proxy, second, 'requests_total'), 1);
  assert.equal(await metricAt(proxy, first, 'healthy'), undefined);

  await first.request('DELETE', `${SLICES}/second`);
  await untilHealth(proxy, second, undefined);
  await assertServed();
  assert.equal(impostor.requests, 0);

  const unverified = sandbox.kubeconfigFor('admin', { url: first.url });
  await assert.rejects(
    startTestProxy(sandbox, { kubeconfig: unverified, flags: ['--upstream-endpoints'] }),
    /--upstream-endpoints needs a certificate-authority/,
  );
});

async function startImpostor(t) {
  const hosts = ['127.0.0.1'];
  const pair = await issueCertificate(sandbox.authority, {
    commonName: 'x',
    usage: 'server',
    hosts,
  });
  const impostor = { url: '', requests: 0 };
  const server = createServer(pair, (_request, response) =>
    response.end(String(impostor.requests++)),
  );
  t.after(() => server.close());
  impostor.url = `https://${await listen(server, { host: '127.0.0.1', port: 0 }, '')}`;
  return impostor;
}

it('a drain serves through its delay, loses no request, and ends watches whole and spread out', async (t) => {
  const flags = [
    ...sandbox.servers.map(({ url }) => `--upstream=${url}`),
    '--shutdown-delay-duration=1s',
    '--shutdown-watch-termination-grace-period=1s',
  ];
  const { proxy, clientsOf } = await startOwnProxy(t, { flags });
  const watchers = clientsOf('noisy');
  const watches = await Promise.all(
    times(12, async (i) => {
      const accept = ACCEPTS[Math.floor(i / 2) % 2];
      const path = i < 4 ? `${NOISY_MAPS}?watch=1` : '/api/v1/namespaces/noisy/secrets?watch=1';
      const response = await watchers[i % 2].open(path, { headers: { accept } });
      const end = response.bytes().then((bytes) => ({ bytes, endedMs: performance.now() }));
      return { accept, end };
    }),
  );
  const load = startLoad(t, clientsOf('noisy'), 'drain');
  await load.untilServed();

  const signalledMs = performance.now();
  const exitCode = proxy.stop('SIGTERM');
  const refused = load.untilRefused(signalledMs + 1000 + RETIRE_GRACE_MS);
  const isReady = () =>
    fetch(`${proxy.adminUrl}/readyz`).then(
      ({ ok }) => ok,
      () => false,
    );
  await waitUntil('readiness to fail', async () => !(await isReady()));
  await refused;
  assert.ok(performance.now() - signalledMs >= 990);
  const outcomes = await load.finish();

  const endsMs = [];
  for (const { accept, end } of watches) {
    const { bytes, endedMs } = await end;
    endsMs.push(endedMs - signalledMs);
    let at = 0;
    if (accept === ACCEPTS[0]) at = bytes.lastIndexOf('\n') + 1;
    else while (at < bytes.length) at += 4 + bytes.readUInt32BE(at);
    assert.equal(at, bytes.length);
  }
  // Only "no sooner than" holds on a busy machine: the nth ends n twelfths into the period.
  endsMs.sort((a, b) => a - b);
  endsMs.forEach((endMs, n) => assert.ok(endMs >= 990 + (n * 1000) / 12, String(endsMs)));
  assert.equal(await exitCode, 0);
  assert.ok(proxy.logLines.some((line) => line.includes('"cutRequests":0')));
  const allowed = ['read unsent', 'write unsent left 0'];
  assert.deepEqual(besides(outcomes, ['read 200', 'write 201 left 1', ...allowed]), []);
});

it('killing one of two servers under load fails no read, repeats no write, and expires no watch', async (t) => {
  const policy = { 'policy.yaml': neighboursPolicy(16) };
  await first.request('POST', POLICY_MAPS, { metadata: { name: 'policy' }, data: policy });
  const { proxy, clientsOf } = await startOwnProxy(t, {
    flags: [
      `--upstream=${first.url}`,
      `--upstream=${second.url}`,
      '--policy-configmap=default/policy',
    ],
  });
  const both = (name) => Promise.all([first, second].map((each) => metricAt(proxy, each, name)));
  const watchers = clientsOf('quiet');
  const openWatches = (count) => Promise.all(times(count, (i) => watchers[i % 2].open(WATCH)));
  await Promise.all([untilHealth(proxy, first, 1), untilHealth(proxy, second, 1)]);
  const watches = await openWatches(10);
  let cleanEnds = 0;
  for (const watch of watches)
    watch.bytes().then(
      () => cleanEnds++,
      () => undefined,
    );
  const watchesAreResumable = sleep(1600);
  assert.deepEqual(await both('current_watches'), [5, 5]);
  assert.deepEqual(await both('seat_limit'), [8, 8]);

  const { resourceVersion } = JSON.parse((await second.request('GET', SECRETS)).text).metadata;
  const load = startLoad(t, clientsOf('noisy'), 'kill');
  await load.untilServed();
  await watchesAreResumable;
  // Frozen first, so that it is sure to hold requests as it dies.
  first.freeze();
  await waitUntil('held requests', async () => (await both('current_requests'))[0] >= 4);
  await first.kill();
  // Only a review can tell that these are members of the tenant.
  const late = await Promise.all(LATE_USERS.map(({ name }) => clientsOf(name)[0].send('/version')));
  assert.deepEqual(tally(late.map(({ header }) => header('x-evenkeel-tenant'))), { system: 4 });
  await untilHealth(proxy, first, 0);
  await load.untilServed();
  const outcomes = await load.finish();
  const held = ['write 502 left 0', 'write 502 left 1'];
  assert.deepEqual(besides(outcomes, ['read 200', 'write 201 left 1', ...held]), []);
  assert.ok((await metricAt(proxy, first, 'failed_requests_total')) >= 4);
  assert.deepEqual(await both('current_watches'), [0, 5]);
  await waitUntil('its watches to end cleanly', () => cleanEnds === 5);
  assert.deepEqual(await both('seat_limit'), [0, 16]);

  await second.request('POST', SECRETS, { metadata: { name: 'missed' } });
  const restarted = first.restart();
  const edited = { 'policy.yaml': neighboursPolicy(20) };
  await second.request('PATCH', `${POLICY_MAPS}/policy`, { data: edited });
  await waitUntil('the policy', async () => (await proxy.metric('seat_limit')) === 20);
  await restarted;

  const resumed = `${WATCH}&resourceVersion=${resourceVersion}&timeoutSeconds=1`;
  await waitUntil('the restarted server to find the watch too old', async () =>
    (await first.request('GET', resumed)).text.includes('"code":410'),
  );
  await untilHealth(proxy, first, 1);
  for (const accept of ACCEPTS) {
    const [sentEarlier] = await both('requests_total');
    await waitUntil('a watch to be sent to it', async () => {
      const responses = await Promise.all(
        times(24, (i) => watchers[i % 2].send(resumed, { headers: { accept } })),
      );
      for (const { text } of responses) assert.doesNotMatch(text, /too old/);
      const hasEvent = responses.every(({ text }) => text.includes('missed'));
      return hasEvent && (await both('requests_total'))[0] > sentEarlier;
    });
  }
  watchers.forEach((client) => client.close());
  await untilIdle(proxy);
});
