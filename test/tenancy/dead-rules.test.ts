import assert from 'node:assert/strict';
import { test } from 'node:test';
import { locateRemarks } from '../../src/policy/read-policy.ts';
import { deadRulesIn } from '../../src/tenancy/explain/dead-rules.ts';
import { readPolicy } from '../support/read-policy.ts';

/** The first tenant is on line 3. */
function warningsOf(tenants, more = '') {
  const lines = tenants.map(
    (keys, n) => `- {${keys.startsWith('name:') ? '' : `name: t${n}, `}${keys}}\n`,
  );
  const bytes = Buffer.from(`version: 1\ntenants:\n${lines.join('')}${more}`);
  const { policy, faults } = readPolicy(bytes);
  assert.equal(faults, undefined);
  return locateRemarks(bytes, deadRulesIn(policy)).map(
    ({ line, message }) => `${line}: ${message}`,
  );
}

const subject = (kind, name, more = '') => `subjects: [{kind: ${kind}, name: "${name}"${more}}]`;
const group = (name) => subject('Group', name);
const selector = (...requirements) =>
  `namespaceSelector: {matchExpressions: [${requirements.map((it) => `{key: k, operator: ${it}}`)}]}`;

const DEAD = [
  [['shares: 5'], /^3: tenants\[0\] can never match: give it/],
  [['exempt: true, namespaces: [a]'], /only subjects lead into an exempt/],
  [[group('dev-*'), group('dev-a*')], /^4: tenants\[1\].subjects\[0\] never decides who pays: t0/],
  [['name: system', group('system:authenticated'), subject('User', 'ann')], /^5: .*t1 comes first/],
  [['namespaces: [ci]', subject('ServiceAccount', 'a', ', namespace: ci')], /^4: .*t0 comes first/],
  [
    ['namespaces: ["a-*"]', 'namespaces: [b, a-1]'],
    /^4: tenants\[1\].namespaces\[1\] never decides/,
  ],
  [['namespaces: ["*"]'], /^3: tenants\[0\] comes before system and takes its ServiceAccount/],
  [[group('system:serviceaccount:ci')], /the group is system:serviceaccounts:NAMESPACE/],
  [[subject('User', 'system:nodes')], /write "kind: Group"/],
  [[selector('In, values: [a]', 'In, values: [b]')], /no value of k/],
  [[selector('In, values: [a]', 'NotIn, values: [a]')], /no value of k/],
  [[selector('Exists', 'DoesNotExist')], /no value of k/],
  [
    ['namespaces: ["a-*"], tenants: [{name: s, namespaces: ["b-*"]}]'],
    /tenants\[0\].namespaces\[0\] is outside t0/,
  ],
  [['namespaces: [a], tenants: [{name: s}]'], /tenants\[0\].tenants\[0\] can never match/],
  [['namespaces: [a], rateLimits: [{qps: 1, resources: [pod]}]'], /unless it is a plural/],
  [['namespaces: [a], rateLimits: [{qps: 1, verbs: [post], resources: [pods]}]'], /verb of RBAC/],
];
for (const [tenants, expected] of DEAD) {
  test(`${tenants.join(' | ')} warns ${expected}`, () => {
    const warnings = warningsOf(tenants);
    assert.equal(warnings.length, 1, warnings.join('\n'));
    assert.match(warnings[0], expected);
  });
}

test('rules that can match get no warning', () => {
  for (const [tenants, more] of [
    [['shares: 5'], 'discover: [{groupPrefix: "t:"}]'],
    [[group('dev-a*'), group('dev-*')]],
    [[group('dev'), `${group('dev')}, namespaces: [b]`]],
    [['namespaces: ["a-*"]', `${group('dev')}, namespaces: [a-1]`]],
    [[`exempt: true, ${group('sre')}, namespaces: [a]`, 'namespaces: [a]']],
    [['name: system', group('*'), group('system:unauthenticated')]],
    [['name: system', 'namespaces: ["*"]']],
    [[group('system:nodes')]],
    [[selector('In, values: [a, b]', 'NotIn, values: [a]', 'Exists')]],
    [['namespaces: ["a-*"], tenants: [{name: s, namespaces: ["*-ci"]}]']],
    [['namespaces: [a], rateLimits: [{qps: 1, resources: [pods/log, "*/scale"]}]']],
  ]) {
    assert.deepEqual(warningsOf(tenants, more), [], tenants.join(' | '));
  }
});
