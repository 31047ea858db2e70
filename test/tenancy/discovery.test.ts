import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { ANONYMOUS } from '../../src/kube/user-info.ts';
import { MAX_DISCOVERED } from '../../src/tenancy/discovery/discovery.ts';
import { readExplainQuery } from '../../src/tenancy/explain/explain-query.ts';
import { explain } from '../../src/tenancy/explain/explain.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { readPolicy } from '../support/read-policy.ts';

const user = (username, ...groups) => ({ username, uid: '', groups, extra: {} });
const robotOf = (namespace) => user(`system:serviceaccount:${namespace}:robot`);
const policyOf = (keys) => readPolicy(`{version: 1, ${keys}}`).policy;
const EACH_NAMESPACE = 'discover: [{namespacePattern: "{tenant}"}]';
const BY_GROUP = 'discover: [{groupPrefix: "t:"}]';

function tenancyOf(keys) {
  const tenancy = new Tenancy();
  tenancy.setPolicy(policyOf(keys));
  const nameFor = (caller, namespace = 'x') =>
    tenancy.payerFor(caller, undefined, parseRequest('GET', `/api/v1/namespaces/${namespace}/pods`))
      .tenant.name;
  return { tenancy, nameFor };
}

test('a pattern takes the shortest name, and only from a namespace that exists', () => {
  for (const [pattern, namespace, name] of [
    ['ci-{tenant}-*', 'ci-acme-build-17', 'acme'],
    ['*-{tenant}', 'eu-web-acme', 'acme'],
    ['{tenant}-prod', 'big-co-prod', 'big-co'],
    ['ci-{tenant}-*', 'ci-acme', 'default'],
  ]) {
    const { tenancy, nameFor } = tenancyOf(`discover: [{namespacePattern: "${pattern}"}]`);
    assert.equal(nameFor(robotOf(namespace)), 'default');
    tenancy.setNamespace(namespace, {});
    assert.equal(nameFor(robotOf(namespace)), name);
  }
});

test('nothing is discovered into system or an exempt tenant, or out of kube-system', () => {
  const { tenancy, nameFor } = tenancyOf(`tenants: [{name: sre, exempt: true}],
    discover: [{namespacePattern: "{tenant}"}, {groupPrefix: "system:"}, {userExtra: constructor}]`);
  for (const name of ['system', 'sre', 'kube-system']) tenancy.setNamespace(name, {});
  for (const caller of [
    robotOf('system'),
    robotOf('sre'),
    user('a', 'system:system', 'system:sre', 'system:'),
    ANONYMOUS,
  ]) {
    assert.equal(nameFor(caller), 'default');
  }
  assert.equal(nameFor(robotOf('kube-system'), 'kube-system'), 'system');
  assert.equal(tenancy.tenantCount, 3);
});

test('any value gives a name of its own that is safe as text', () => {
  const { nameFor } = tenancyOf(BY_GROUP);
  const values = [
    'a/b',
    'a b',
    'a-b',
    'a\r\nb',
    '\x1b[2J',
    '日本',
    '"',
    'x'.repeat(64),
    'x'.repeat(65),
  ];
  const names = values.map((value) => nameFor(user('ann', `t:${value}`)));
  for (const name of names) assert.match(name, /^[A-Za-z0-9][\w-]{0,62}$/);
  assert.equal(new Set([...names, 'default']).size, values.length + 1);
});

test('a tenant lasts as long as any of its namespaces', () => {
  const { tenancy } = tenancyOf('defaults: {shares: 7}, discover: [{namespaceLabel: team}]');
  for (const name of ['a', 'b']) tenancy.setNamespace(name, { team: 'oil' });
  tenancy.setNamespace('a', { team: 'gas' });
  assert.equal(tenancy.tenantNamed('oil').shares, 7);
  tenancy.deleteNamespace('b');
  assert.deepEqual(
    Array.from(tenancy.tenants(), ({ name }) => name),
    ['system', 'default', 'gas'],
  );
});

test('namespaces past the bound pay as default until there is room', () => {
  const { tenancy, nameFor } = tenancyOf(EACH_NAMESPACE);
  for (let n = 0; n <= MAX_DISCOVERED; n++) tenancy.setNamespace(`n${n}`, {});
  const last = robotOf(`n${MAX_DISCOVERED}`);
  assert.deepEqual([nameFor(last), tenancy.tenantCount], ['default', MAX_DISCOVERED + 2]);
  tenancy.deleteNamespace('n0');
  assert.deepEqual(
    [nameFor(last), tenancy.tenantCount],
    [`n${MAX_DISCOVERED}`, MAX_DISCOVERED + 2],
  );
});

test('tenants found in callers are bounded, outlast a change of policy, and go when idle', () => {
  const { tenancy, nameFor } = tenancyOf(BY_GROUP);
  const [busy, late] = [user('busy', 't:a', 't:b', 't:c'), user('late', 't:late')];
  assert.equal(
    explain(tenancy, readExplainQuery(new URLSearchParams('user=x&group=t:asked'))).tenant,
    'asked',
  );
  assert.deepEqual([nameFor(busy), tenancy.tenantCount], ['a', 3]);
  for (let n = 0; n < MAX_DISCOVERED; n++) nameFor(user('ann', `t:n${n}`));
  assert.deepEqual([nameFor(late), tenancy.tenantCount], ['default', MAX_DISCOVERED + 2]);

  tenancy.sweep();
  tenancy.setPolicy(policyOf(`defaults: {shares: 7}, ${BY_GROUP}`));
  assert.equal(tenancy.tenantNamed('n0').shares, 7);
  nameFor(busy);
  tenancy.sweep();
  assert.deepEqual([tenancy.tenantCount, nameFor(late)], [3, 'late']);
  tenancy.setPolicy(policyOf('discover: []'));
  assert.equal(tenancy.tenantCount, 2);
});

test('while a policy is applied in slices the old one holds, and no change is lost', async () => {
  const { tenancy, nameFor } = tenancyOf(BY_GROUP);
  for (let n = 0; n < 50_000; n++) tenancy.setNamespace(`n${n}`, { team: `t${n % 10_000}` });
  const overtaken = tenancy.setPolicyInSlices(policyOf(EACH_NAMESPACE));
  void tenancy.setPolicyInSlices(policyOf('discover: [{namespaceLabel: team}]'));
  assert.equal(nameFor(robotOf('n0')), 'default');
  for (let n = 0; n < 50_000; n += 10_000) tenancy.deleteNamespace(`n${n}`);
  tenancy.setNamespace('n1', { team: 'new' });
  await overtaken;
  assert.deepEqual([nameFor(robotOf('n1')), nameFor(robotOf('n2'))], ['new', 't2']);
  assert.deepEqual([tenancy.tenantNamed('t0'), tenancy.tenantCount], [undefined, 10_002]);
});

test("delegated sub-tenants keep within their parent's latest terms", () => {
  const parent = (keys) => `tenants: [{name: a, subjects: [{kind: User, name: ann}], ${keys}}]`;
  const { tenancy, nameFor } = tenancyOf(parent('tenantsFrom: a/one'));
  tenancy.setDelegated('a', 'a/one', [
    { name: 'ci', limits: { watches: 9 }, subjects: [{ kind: 'User', name: '*' }] },
  ]);
  assert.deepEqual([nameFor(user('ann')), nameFor(user('bob'))], ['a/ci', 'default']);
  tenancy.setPolicy(policyOf(parent('tenantsFrom: a/one, limits: {watches: 2}')));
  assert.equal(tenancy.tenantNamed('a/ci').limits.watches, 2);
  tenancy.setPolicy(policyOf(parent('tenantsFrom: a/two')));
  assert.deepEqual([nameFor(user('ann')), tenancy.tenantNamed('a/ci')], ['a', undefined]);
});
