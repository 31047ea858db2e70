import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { answer, tenantOf, untilTenant } from '../support/clients/who-pays.ts';
import { startTestProxy } from '../support/proxy.ts';

const POLICY = `
version: 1
tenants:
  - name: on-call
    exempt: true
    subjects: [{kind: Group, name: sre}]
    namespaces: [tools]
  - name: team-a
    subjects: [{kind: Group, name: team-a}]
    namespaces: [team-a, "ci-a-*"]
  - name: team-b
    subjects: [{kind: User, name: "*@b.example.com"}]
    namespaces: [team-b]
    namespaceSelector:
      matchLabels: {owner: team-b}
      matchExpressions: [{key: retired, operator: DoesNotExist}]
  - name: default
    limits: {watches: 3}
impersonators: [{kind: User, name: front-end}]
`;
const USERS = [
  { name: 'ann', groups: ['team-a'] },
  { name: 'both@b.example.com', groups: ['team-a'] },
  { name: 'sam', groups: ['sre'] },
  { name: 'front-end' },
  { name: 'guest' },
  { name: 'stranger' },
  { name: 'owner', groups: ['tenant:Oil & Gas'] },
  { name: 'argo' },
];
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

let sandbox;
before(async () => {
  sandbox = await startSandbox({ users: USERS });
  for (const name of ['team-a', 'team-b', 'ci-a-1', 'tools', 'unowned', 'evenkeel']) {
    await create('/api/v1/namespaces', name);
  }
});
after(() => sandbox?.stop());

async function create(path, name, fields = {}) {
  const { status, text } = await sandbox.request('POST', path, { metadata: { name }, ...fields });
  assert.equal(status, 201, text);
  return JSON.parse(text);
}

/** Makes `subject` an administrator of a namespace, or of the cluster. */
function bind(kind, name, namespace = undefined) {
  return create(
    namespace ? `${RBAC}/namespaces/${namespace}/rolebindings` : `${RBAC}/clusterrolebindings`,
    name,
    {
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind, name }],
    },
  );
}

async function newServiceAccount(namespace, name) {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts`;
  await create(path, name);
  return { token: (await create(`${path}/${name}/token`, name, { spec: {} })).status.token };
}

const podsIn = (namespace) => `/api/v1/namespaces/${namespace}/pods`;

describe('who pays', () => {
  let proxy;
  before(async () => (proxy = await startTestProxy(sandbox, { policy: POLICY })));
  after(() => proxy?.stop());

  test('a member pays as its tenant that holds the namespace, or else as its first', async () => {
    const cases = [
      ['both@b.example.com', podsIn('team-b'), 'team-b'],
      ['both@b.example.com', podsIn('unowned'), 'team-a'],
      ['both@b.example.com', '/version', 'team-a'],
      ['ann', podsIn('team-b'), 'team-a'],
      [await newServiceAccount('ci-a-1', 'runner'), podsIn('team-b'), 'team-a'],
      [await newServiceAccount('kube-system', 'add-on'), podsIn('team-b'), 'system'],
      ['admin', podsIn('team-b'), 'system'],
      ['sam', podsIn('team-b'), 'on-call'],
      [await newServiceAccount('tools', 'not-a-subject'), podsIn('tools'), 'default'],
    ];
    for (const [user, path, tenant] of cases)
      assert.equal(await tenantOf(proxy, user, path), tenant, path);
  });

  test('an unlisted user pays where the server lets it work, until it is refused', async () => {
    const ask = (path = podsIn('team-a')) => answer(proxy, 'guest', path);
    await bind('User', 'guest', 'team-a');
    const first = await waitUntil('the role', async () => (await ask()).match(/^200.*/)?.[0]);
    assert.equal(first, '200 default');
    assert.equal(await ask(), '200 team-a');
    assert.equal(await ask('/api/v1/namespaces/team-a/secrets'), '200 default');

    await sandbox.request('DELETE', `${RBAC}/namespaces/team-a/rolebindings/guest`);
    await waitUntil('the role to go', async () => (await ask()).startsWith('403'));
    assert.equal(await ask(), '403 default');
  });

  test("naming a neighbour's namespace spends nothing of the neighbour's", async () => {
    const dispatched = () => proxy.metric('dispatched_requests_total', { tenant: 'team-b' });
    const earlier = await dispatched();
    const paths = [
      podsIn('team-b'),
      '/api/v1/namespaces/team-b',
      '/api/v1/namespaces/team-b/../../../../version',
    ];
    for (const path of [...paths, ...paths]) {
      assert.equal(await answer(proxy, 'stranger', path), '403 default');
      assert.equal(await answer(proxy, {}, path), '403 default');
      assert.equal(await answer(proxy, 'ann', path), '403 team-a');
    }
    assert.equal(await dispatched(), earlier);
  });

  test('a selector follows namespaces as they are made and labelled', async () => {
    const relabel = (labels) =>
      sandbox.request('PATCH', '/api/v1/namespaces/shop', { metadata: { labels } });
    await create('/api/v1/namespaces', 'shop', {
      metadata: { name: 'shop', labels: { owner: 'team-b' } },
    });
    const request = [proxy, await newServiceAccount('shop', 'app'), '/version'];
    await untilTenant('team-b', ...request);
    await relabel({ retired: 'yes' });
    await untilTenant('default', ...request);
    await relabel({ retired: null });
    await untilTenant('team-b', ...request);
  });

  test('with --as the real caller pays, unless it is among the impersonators', async () => {
    await bind('User', 'front-end');
    await bind('User', 'sam');
    const asAnn = { 'impersonate-user': 'ann', 'impersonate-group': 'team-a' };
    const allowed = (user) =>
      waitUntil(
        'the role',
        async () => (await answer(proxy, user, '/api', asAnn)).match(/^200.*/)?.[0],
      );
    assert.equal(await allowed('front-end'), '200 team-a');
    assert.equal(await allowed('sam'), '200 on-call');
    const asSre = { 'impersonate-user': 'sam', 'impersonate-group': 'sre' };
    assert.equal(await answer(proxy, 'stranger', '/api', asSre), '403 default');
  });

  test('a thousand fresh service accounts get no more than one would', async (t) => {
    await bind('Group', 'system:serviceaccounts:unowned', 'unowned');
    const first = await newServiceAccount('unowned', 'first');
    await waitUntil(
      'the role',
      async () => (await answer(proxy, first, podsIn('unowned'))) === '200 default',
    );

    const client = proxy.client({});
    t.after(() => client.close());
    const watch = ({ token }) =>
      client.open(`${podsIn('unowned')}?watch=1`, {
        headers: { authorization: `Bearer ${token}` },
      });
    const statuses = { 200: 0, 429: 0 };
    const inTurn = async (lane) => {
      for (let n = 0; n < 125; n++) {
        const response = await watch(await newServiceAccount('unowned', `fresh-${lane}-${n}`));
        response.body.resume();
        statuses[response.status]++;
      }
    };
    await Promise.all(Array.from({ length: 8 }, (_, lane) => inTurn(lane)));
    assert.deepEqual(statuses, { 200: 3, 429: 997 });

    // The limit was their flow's, so other callers of `default` still have theirs.
    await bind('User', 'guest', 'unowned');
    await waitUntil(
      'the role',
      async () => (await answer(proxy, 'guest', podsIn('unowned'))) === '200 default',
    );
    assert.equal((await watch({ token: sandbox.tokenOf('guest') })).status, 200);
  });
});

describe('tenants that the policy does not list', () => {
  const policy = `
    version: 1
    tenants:
      - name: team-a
        subjects: [{kind: Group, name: team-a}]
        limits: {watches: 50}
        tenantsFrom: team-a/evenkeel
      - {name: team-b, subjects: [{kind: User, name: guest}], tenantsFrom: team-b/evenkeel}
      - {name: gitops, shared: true, subjects: [{kind: User, name: argo}], limits: {watches: 0}}
    impersonators: [{kind: User, name: admin}]
    discover:
      - namespaceLabel: example.com/tenant
      - namespacePattern: "ci-{tenant}-*"
      - groupPrefix: "tenant:"
      - userExtra: example.com/tenant`;
  let proxy;
  before(async () => (proxy = await startTestProxy(sandbox, { policy })));
  after(() => proxy?.stop());

  test('come and go with the labels of namespaces', async () => {
    const relabel = (tenant) =>
      sandbox.request('PATCH', '/api/v1/namespaces/oil-prod', {
        metadata: { labels: { 'example.com/tenant': tenant } },
      });
    await create('/api/v1/namespaces', 'oil-prod');
    const request = [proxy, await newServiceAccount('oil-prod', 'app'), '/version'];
    const count = await proxy.metric('tenants');
    await relabel('oil');
    await untilTenant('oil', ...request);
    assert.equal(await proxy.metric('tenants'), count + 1);
    assert.ok((await proxy.metric('dispatched_requests_total', { tenant: 'oil' })) > 0);
    await relabel('system');
    await untilTenant('default', ...request);
    assert.equal(await proxy.metric('tenants'), count);
    await waitUntil('its series to go', async () => !(await proxy.metricsText()).includes('"oil"'));
  });

  test('are found in the names of namespaces, in groups and in extras', async () => {
    assert.equal(await tenantOf(proxy, await newServiceAccount('ci-a-1', 'job'), '/version'), 'a');
    assert.match(await tenantOf(proxy, 'owner', '/version'), /^Oil-Gas-[0-9a-f]{12}$/);
    const asCustomer = {
      'impersonate-user': 'x',
      'impersonate-extra-example.com%2Ftenant': 'acme',
    };
    assert.equal(await tenantOf(proxy, 'admin', '/version', asCustomer), 'acme');
  });

  test("a shared tenant spends the namespace's share under its own limits, as explain says", async () => {
    await bind('User', 'argo', 'ci-a-1');
    const ask = (query = '') => answer(proxy, 'argo', podsIn('ci-a-1') + query);
    const first = await waitUntil('the role', async () => (await ask()).match(/^200.*/)?.[0]);
    assert.deepEqual(
      [first, await ask(), await ask('?watch=1')],
      ['200 gitops', '200 a', '429 gitops'],
    );

    const kubeconfig = `--kubeconfig=${sandbox.kubeconfigFor('admin', proxy.url)}`;
    const args = [
      EVENKEEL_PATH,
      'explain',
      kubeconfig,
      '--user=argo',
      '-n',
      'ci-a-1',
      '-o',
      'json',
    ];
    const { tenant, onceAllowed } = JSON.parse(
      (await promisify(execFile)(process.execPath, args)).stdout,
    );
    assert.deepEqual(
      [
        tenant,
        onceAllowed.tenant,
        onceAllowed.rule,
        onceAllowed.limitedBy,
        onceAllowed.limits.watches,
      ],
      ['gitops', 'a', 2, 'gitops', 0],
    );
  });

  test("a tenant's own ConfigMap divides that tenant, and a bad one affects no other", async () => {
    const pathIn = (tenant) => `/api/v1/namespaces/${tenant}/configmaps`;
    const everyone = (name, more = '') => ({
      'policy.yaml': `tenants:\n- {name: ${name}, subjects: [{kind: User, name: "*"}], namespaces: ["*"]${more}}\n`,
    });
    const save = (tenant, data) => sandbox.request('PATCH', `${pathIn(tenant)}/evenkeel`, { data });
    const isGood = (tenant) => proxy.metric('tenant_policy_last_reload_successful', { tenant });
    const untilEvent = (pattern) =>
      waitUntil(`the Event ${pattern}`, async () => {
        const { text } = await sandbox.request('GET', '/api/v1/namespaces/team-a/events');
        return JSON.parse(text).items.some(({ reason, message }) =>
          pattern.test(`${reason} ${message}`),
        );
      });

    await create(pathIn('team-a'), 'evenkeel', { data: everyone('all') });
    await untilTenant('team-a/all', proxy, 'ann', '/version');
    assert.equal(await tenantOf(proxy, 'guest', podsIn('team-a')), 'team-b');
    assert.equal(await tenantOf(proxy, 'stranger', podsIn('team-a')), 'default');

    await save('team-a', everyone('greedy', ', limits: {watches: 51}'));
    await untilEvent(/^PolicyRejected .*policy.yaml:2: .*not be more than the 50 of team-a/);
    assert.equal(await tenantOf(proxy, 'ann', '/version'), 'team-a/all');
    await create(pathIn('team-b'), 'evenkeel', {
      data: { 'teams.yaml': everyone('web')['policy.yaml'] },
    });
    await untilTenant('team-b/web', proxy, 'guest', '/version');
    assert.deepEqual(
      [
        await isGood('team-a'),
        await isGood('team-b'),
        await proxy.metric('policy_last_reload_successful'),
      ],
      [0, 1, 1],
    );

    writeFileSync(proxy.policyPath, policy.replace('watches: 50', 'watches: 60'));
    await untilTenant('team-a/greedy', proxy, 'ann', '/version');
    await untilEvent(/^PolicyApplied/);
    await sandbox.request('DELETE', `${pathIn('team-a')}/evenkeel`);
    await untilTenant('team-a', proxy, 'ann', '/version');
  });
});
