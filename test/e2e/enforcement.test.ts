import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startHoldingWebhook } from '../support/cluster/holding-webhook.ts';
import { tally, times, untilIdle } from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

// No bucket gains a token while the tests run.
const POLICY = `
version: 1
seats: 20
defaults: {queuing: {maxWait: 60s}}
tenants:
  - name: team
    subjects: [{kind: User, name: ci}, {kind: User, name: prod}]
    namespaces: [team]
    limits: {seats: 2, queued: 4}
    rateLimits: [{userAgents: [kubectl], resources: [services], per: user, qps: 0.001, burst: 1}]
    tenants:
      - {name: ci, subjects: [{kind: User, name: ci}]}
      - {name: prod, subjects: [{kind: User, name: prod}]}
  - {name: gitops, shared: true, subjects: [{kind: User, name: argo}]}
  - name: newcomer
    mode: observe
    subjects: [{kind: User, name: newcomer}]
    limits: {seats: 1, queued: 2}
    rateLimits: [{resources: [services], qps: 0.001, burst: 1}]
rateLimits:
  - {verbs: [create], resources: [secrets], per: namespace, qps: 0.001, burst: 3}
`;
const ALLOWED = ['ci', 'prod', 'argo', 'newcomer'];
const NAMESPACE = '/api/v1/namespaces/team';

let sandbox, proxy, webhook, clients;

before(async () => {
  const names = [...ALLOWED, 'stranger'];
  sandbox = await startSandbox({ users: names.map((name) => ({ name })) });
  await sandbox.request('POST', '/api/v1/namespaces', { metadata: { name: 'team' } });
  await sandbox.request('POST', '/apis/rbac.authorization.k8s.io/v1/namespaces/team/rolebindings', {
    metadata: { name: 'all' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: ALLOWED.map((name) => ({ kind: 'User', name })),
  });
  [webhook, proxy] = await Promise.all([
    startHoldingWebhook(sandbox),
    startTestProxy(sandbox, { policy: POLICY }),
  ]);
  clients = Object.fromEntries(names.map((name) => [name, proxy.client(name)]));
  await waitUntil(
    'the role to be bound',
    async () => (await clients.ci.send(NAMESPACE)).status === 200,
  );
});
after(() => {
  for (const client of Object.values(clients ?? {})) client.close();
  webhook?.close();
  return sandbox?.stop();
});

const create = (user, resource, object = { metadata: { generateName: 'made-' } }) =>
  clients[user].send(`${NAMESPACE}/${resource}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(object),
  });
const createHeld = (user) => create(user, 'configmaps', webhook.object);
const statuses = (responses) => tally(responses.map(({ status }) => status));
const untilMetric = (name, labels, value) =>
  waitUntil(
    `${name} to be ${value}`,
    async () => (await proxy.metric(name, labels)) === value,
    20_000,
  );

it('holds sub-tenants under their parent’s seats and queue, and lets a shared tenant pass', async () => {
  // A shared tenant spends a namespace's share once the server has allowed it the same there.
  await create('argo', 'configmaps');
  const flood = times(6, () => createHeld('ci'));
  await untilMetric('current_inqueue_requests', { tenant: 'team/ci' }, 4);
  await waitUntil('two writes to reach the webhook', () => webhook.heldCount() === 2, 20_000);

  const sibling = createHeld('prod');
  const shed = await Promise.race(flood);
  assert.equal(shed.status, 429);
  assert.match(shed.json().message, /"team\/ci".*limits\.queued: 4/);

  const guest = await create('argo', 'configmaps');
  assert.deepEqual([guest.status, guest.header('x-evenkeel-tenant')], [201, 'team']);
  assert.equal(webhook.heldCount(), 2);

  const [ofSibling, ...ofFlood] = await webhook.releaseFor([sibling, ...flood]);
  assert.deepEqual([ofSibling.status, ofSibling.header('x-evenkeel-tenant')], [201, 'team/prod']);
  assert.deepEqual(statuses(ofFlood), { 201: 5, 429: 1 });
  await untilIdle(proxy);
});

it('limits the rate in a namespace over all tenants, but not for a stranger’s attempts', async () => {
  for (let count = 0; count < 3; count++)
    assert.equal((await create('stranger', 'secrets')).status, 403);
  const responses = await Promise.all(
    ['ci', 'prod', 'argo', 'ci', 'prod'].map((user) => create(user, 'secrets')),
  );
  assert.deepEqual(statuses(responses), { 201: 3, 429: 2 });
  const rejection = responses.find(({ status }) => status === 429);
  const { reason, message, details } = rejection.json();
  assert.equal(reason, 'TooManyRequests');
  assert.match(message, /resources \[secrets\], qps 0.001, burst 3, per namespace/);
  assert.equal(rejection.header('retry-after'), String(details.retryAfterSeconds));
  assert.ok(details.retryAfterSeconds > 800 && details.retryAfterSeconds <= 1002, message);
  assert.equal(await proxy.metric('rejected_requests_total', { reason: 'rate-limit' }), 2);
  assert.equal((await clients.ci.send(`${NAMESPACE}/secrets`)).status, 200);
});

it('limits each user of a named program', async () => {
  const list = async (user, agent) =>
    (await clients[user].send(`${NAMESPACE}/services`, { headers: { 'user-agent': agent } }))
      .status;
  await proxy.kubectl('ci', ['get', '--raw', `${NAMESPACE}/services`]);
  const asked = [
    list('ci', 'kubectl/v1.30.0'),
    list('ci', 'helm/3'),
    list('prod', 'kubectl/v1.30.0'),
  ];
  assert.deepEqual(await Promise.all(asked), [429, 200, 200]);
});

it('forwards all of an observed tenant at once, and counts what it would have refused', async () => {
  const writes = times(8, () => createHeld('newcomer'));
  await waitUntil('all writes to reach the webhook', () => webhook.heldCount() === 8, 20_000);
  const responses = await webhook.releaseFor(writes);
  for (let count = 0; count < 3; count++)
    responses.push(await clients.newcomer.send(`${NAMESPACE}/services`));
  assert.deepEqual(statuses(responses), { 200: 3, 201: 8 });
  assert.deepEqual(tally(responses.map((response) => response.header('server-timing'))), {
    'queue;dur=0': 11,
  });
  await untilMetric('would_reject_requests_total', { tenant: 'newcomer', reason: 'queue-full' }, 5);
  await untilMetric('would_reject_requests_total', { tenant: 'newcomer', reason: 'rate-limit' }, 2);
  await untilIdle(proxy);
});
