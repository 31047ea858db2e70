import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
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

const POLICY = neighboursPolicy(4, 'queuing: {maxWait: 1s}');
const POLICY_MAPS = '/api/v1/namespaces/default/configmaps';
const FLAGS = ['--policy-configmap=default/policy'];
const WRITERS = 16;

let sandbox, proxy;
let runs = 0;

const createPolicy = (fields) =>
  sandbox.request('POST', POLICY_MAPS, { metadata: { name: 'policy' }, ...fields });
const isReady = async ({ adminUrl }) => (await fetch(`${adminUrl}/readyz`)).ok;
const mayRetry = ({ status, header }) =>
  (status === 429 || status >= 500) && /^\d+$/.test(header('retry-after') ?? '');

before(async () => {
  sandbox = await startNeighbours({ serverFlags: ['--goaway-chance=0.02'] });
  await createPolicy({ data: { 'policy.yaml': POLICY } });
  proxy = await startTestProxy(sandbox, { flags: FLAGS });
});
after(() => sandbox?.stop());

/**
 * Keeps writes and reads going over both HTTP versions, and repeats a request exactly when
 * client-go would. The server names each object, so a write that ran twice leaves two.
 */
async function startLoad(t, target = proxy) {
  const run = String(runs++);
  const clients = PROTOCOLS.map((protocol) => target.client('noisy', protocol));
  const [writes, reads, retried, tenants] = [[], [], [], new Set()];
  let isOver = false;

  async function sendAsClientGo(client, path, ask?) {
    for (;;) {
      const response = await client.send(path, ask).catch(() => undefined);
      if (!response) return sleep(100, 'broken');
      tenants.add(response.header('x-evenkeel-tenant'));
      if (!mayRetry(response) || isOver) return mayRetry(response) ? 'retry' : response.status;
      retried.push(response.status);
      await sleep(200);
    }
  }
  async function write(client) {
    const entry = { id: String(writes.length), answer: undefined };
    writes.push(entry);
    entry.answer = await sendAsClientGo(client, NOISY_MAPS, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({
        metadata: { generateName: `w-${run}-${entry.id}-`, labels: { run, id: entry.id } },
      }),
    });
  }
  const read = async (client) => reads.push(await sendAsClientGo(client, '/version'));
  const loops = times(WRITERS + 2, async (i) => {
    while (!isOver) await (i < WRITERS ? write : read)(clients[i % 2]);
  });
  t.after(() => {
    isOver = true;
    for (const client of clients) client.close();
  });

  const created = () => writes.filter(({ answer }) => answer === 201).length;
  async function untilServed() {
    const enough = created() + 2 * WRITERS;
    await waitUntil('writes to succeed', () => created() >= enough);
  }
  await untilServed();
  return {
    retried,
    tenants,
    untilServed,
    /** Gives each answer with the number of objects that it left, such as "201 left 1". */
    async finish() {
      isOver = true;
      await Promise.all(loops);
      const list = await sandbox.request('GET', `${NOISY_MAPS}?labelSelector=run%3D${run}`);
      const left = tally(JSON.parse(list.text).items.map(({ metadata }) => metadata.labels.id));
      const outcomes = tally(writes.map(({ id, answer }) => `${answer} left ${left[id] ?? 0}`));
      t.diagnostic(JSON.stringify({ outcomes, reads: tally(reads), retried: tally(retried) }));
      return { outcomes: Object.keys(outcomes), reads: Object.keys(tally(reads)) };
    },
  };
}

const assertOnly = (found, allowed) =>
  assert.deepEqual(
    found.filter((each) => !allowed.includes(each)),
    [],
  );

it('a garbled or deleted ConfigMap disturbs no request, and moves none to another tenant', async (t) => {
  const untilReload = (value) =>
    waitUntil(
      'the reload',
      async () => (await proxy.metric('policy_last_reload_successful')) === value,
    );
  const save = (data) => sandbox.request('PATCH', `${POLICY_MAPS}/policy`, { data });
  const load = await startLoad(t);
  for (const text of ['\0\u00ff{[', POLICY.slice(0, -20), '', null]) {
    await save({ 'policy.yaml': text });
    await untilReload(0);
    await load.untilServed();
    await save({ 'policy.yaml': POLICY });
    await untilReload(1);
  }
  await sandbox.request('DELETE', `${POLICY_MAPS}/policy`);
  await untilReload(0);
  await load.untilServed();
  await createPolicy({ data: { 'policy.yaml': POLICY } });
  await untilReload(1);

  const { outcomes, reads } = await load.finish();
  assertOnly(outcomes, ['201 left 1', 'retry left 0']);
  assertOnly(reads, ['200', 'retry']);
  assertOnly(load.retried, [429]);
  assert.deepEqual([...load.tenants], ['noisy']);
  await untilIdle(proxy);
});

it('a frozen server gets waiting requests a 429, and loses no write or watch when it thaws', async (t) => {
  const watcher = proxy.client('quiet');
  t.after(() => watcher.close());
  let events = '';
  const watch = await watcher.open(`${QUIET_OBJECT}/secrets?watch=1`);
  watch.body.on('data', (chunk) => (events += chunk));
  const load = await startLoad(t);

  sandbox.freezeServer();
  t.after(() => sandbox.thawServer());
  const earlier = load.retried.length;
  // All of the load may be in the server, and parked, before the freeze shows. So more must come.
  const late = proxy.client('noisy');
  t.after(() => late.close());
  const lateAnswers = [];
  let lateRefusals = 0;
  await waitUntil('the refusals', () => {
    lateAnswers.push(
      late.send('/version').then(({ status }) => (lateRefusals += Number(status === 429))),
    );
    return load.retried.length + lateRefusals >= earlier + WRITERS / 2;
  });
  assert.ok((await proxy.metric('rejected_requests_total', { reason: 'time-out' })) > 0);
  assert.ok(await isReady(proxy));
  sandbox.thawServer();

  await Promise.all(lateAnswers);
  await load.untilServed();
  const { outcomes, reads } = await load.finish();
  assertOnly(outcomes, ['201 left 1', 'retry left 0']);
  assertOnly(reads, ['200', 'retry']);
  await sandbox.request('POST', `${QUIET_OBJECT}/secrets`, { metadata: { name: 'thawed' } });
  await waitUntil('the watch to go on', () => events.includes('thawed'));
  watcher.close();
  await untilIdle(proxy);
});

it('a killed server loses only the writes that it held, and service resumes with it', async (t) => {
  const watchers = PROTOCOLS.map((protocol) => proxy.client('quiet', protocol));
  t.after(() => watchers.forEach((client) => client.close()));
  const watches = await Promise.all(
    watchers.map((client) => client.open(`${QUIET_OBJECT}/secrets?watch=1`)),
  );
  const ends = watches.map((watch) => watch.bytes());
  const certificate = await sandbox.issueClientCertificate({ name: 'quiet' });
  const lastHeardMs = async () =>
    1000 * (await proxy.metric('source_last_heard_timestamp_seconds', { source: 'policy' }));
  const load = await startLoad(t);

  await sandbox.killServer();
  await Promise.all(ends);
  await waitUntil('invitations to retry', () => tally(load.retried)[503] > WRITERS);
  const deadAtMs = Date.now();
  assert.ok(await isReady(proxy));

  // A replica that starts now can check no credential, and must not call any of them bad.
  const late = await startTestProxy(sandbox, { flags: FLAGS, waitForReady: false });
  t.after(() => late.stop());
  const callers = [late.client('quiet'), late.client(certificate)];
  t.after(() => callers.forEach((client) => client.close()));
  for (const caller of callers) assert.ok(mayRetry(await caller.send(QUIET_OBJECT)));
  assert.equal(await isReady(late), false);
  assert.ok((await lastHeardMs()) <= deadAtMs);

  await sandbox.restartServer();
  await load.untilServed();
  const { outcomes, reads } = await load.finish();
  // A server that has just started refuses everyone until it has read its roles.
  const starting = ['403 left 0', '404 left 0'];
  assertOnly(outcomes, ['201 left 1', '502 left 0', '502 left 1', 'retry left 0', ...starting]);
  assertOnly(reads, ['200', '403', 'retry']);
  assert.deepEqual([...load.tenants], ['noisy']);
  await untilIdle(proxy);
  await waitUntil('the policy to be heard again', async () => (await lastHeardMs()) > deadAtMs);

  await waitUntil('the late replica', () => isReady(late));
  for (const caller of callers) {
    await waitUntil('the late replica to know its caller', async () => {
      const response = await caller.send(QUIET_OBJECT).catch(() => undefined);
      assert.notEqual(response?.status, 401);
      return response?.status === 200 && response.header('x-evenkeel-tenant') === 'quiet';
    });
  }
});

it('SIGTERM answers every write that the proxy has taken, queued ones too', async (t) => {
  const load = await startLoad(t);
  sandbox.freezeServer();
  t.after(() => sandbox.thawServer());
  await waitUntil('a queue', () => proxy.metric('current_inqueue_requests'));
  const exitCode = proxy.stop('SIGTERM');
  await waitUntil('readiness to fail', async () => !(await isReady(proxy)));
  sandbox.thawServer();
  assert.equal(await exitCode, 0);

  const { outcomes } = await load.finish();
  assertOnly(outcomes, ['201 left 1', 'retry left 0', 'broken left 0']);
  assert.ok(proxy.logLines.some((line) => line.includes('"cutRequests":0')));
});
