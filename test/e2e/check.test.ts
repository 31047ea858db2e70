import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { parse } from 'yaml';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { scratchFolder } from '../support/scratch.ts';

const run = (args, input = undefined) =>
  spawnSync(process.execPath, [EVENKEEL_PATH, ...args], {
    input,
    encoding: 'utf8',
    timeout: 60_000,
  });
const check = (file, input = undefined) => run(['check', file], input);

test('check prints a good policy as understood', () => {
  const { status, stdout, stderr } = check('config/example.yaml');
  assert.deepEqual([status, stderr], [0, '']);
  assert.deepEqual(
    parse(stdout).tenants.map(({ name, shares }) => `${name} ${shares}`),
    ['team-a 30', 'team-b 30', 'on-call 10', 'default 5', 'system 100'],
  );
});

test('check names each fault of a manifest on standard input with its line', () => {
  const manifest =
    'kind: ConfigMap\ndata:\n  policy.yaml: |\n    version: 1\n    seat: 4\n    discover: [{}]\n';
  const { status, stdout, stderr } = check('-', Buffer.from(`\ufeff${manifest}`, 'utf16le'));
  assert.deepEqual([status, stdout], [1, '']);
  assert.equal(
    stderr,
    '<stdin>:5: seat is not a known key; did you mean "seats"?\n' +
      '<stdin>:6: discover[0] must have one of the keys namespaceLabel, namespacePattern, groupPrefix, userExtra\n',
  );
});

test('check refuses an endless input without reading it all', () => {
  const { status, stderr } = check('/dev/zero');
  assert.deepEqual(
    [status, stderr],
    [1, '/dev/zero: the policy is larger than 1 MiB; shorten it\n'],
  );
});

test('check --against shows how each share would change, and a warning does not fail it', () => {
  const policy = `version: 1
tenants:
  - {name: team-a, shares: 90, subjects: [{kind: Group, name: team-a}], namespaces: [team-a, 'ci-a-*'],
     limits: {seats: 4}, tenants: [{name: ci, shares: 5, namespaces: ['ci-a-*']}]}
  - {name: nobody, exempt: true}`;
  const { status, stdout, stderr } = run(['check', '-', '--against=config/example.yaml'], policy);
  assert.equal(status, 0);
  assert.match(stderr, /^<stdin>:5: warning: tenants\[1\] can never match: [^\n]*\n$/);
  assert.deepEqual(stdout.replace(/ +/g, ' ').split('\n').slice(1, 8), [
    'team-a 30 -> 90 18.2% 45.0% x2.48 limits',
    'team-a/ci 5 - 15.0% added',
    'nobody 10 - exempt added',
    'system 100 60.6% 50.0% x0.82',
    'default 5 -> 10 3.0% 5.0% x1.65',
    'team-b 30 18.2% - removed',
    'on-call 10 exempt - removed',
  ]);
});

test("a tenant's own ConfigMap can be checked, and explained with no cluster", () => {
  const own = 'tenants: [{name: web, subjects: [{kind: Group, name: "cn=web,ou=search"}]}]';
  assert.equal(parse(run(['check', '--sub-tenants', '-'], own).stdout).tenants[0].name, 'web');
  const { stdout, stderr } = run(
    [
      'explain',
      '--policy=config/examples/company.yaml',
      '--tenants-from=search=-',
      '--serviceaccount=shop:app',
      '--group=cn=web,ou=search',
      '--group=\x1b[2J',
      '--label=team=search',
    ],
    own,
  );
  assert.match(stdout, /^Tenant: +search\/web\nRule: +1: a member of search; within it, /m, stderr);
  assert.match(stdout, /^Member of: +search \(its namespace shop, through namespaceSelector\)/m);
  assert.ok(!stdout.includes('\x1b'));
});

test('check --against shows each changed value, and --strict fails on a warning', (t) => {
  const old = scratchFolder(t).write(
    'old.yaml',
    '{version: 1, tenants: [{name: a, namespaces: [a, x]}, {name: b, namespaces: [b]}]}',
  );
  const policy = `{version: 1, seats: 8, directTraffic: confine, discover: [{groupPrefix: 't:'}], defaults: {limits: {watches: 5}, rateLimits: [{qps: 9}]},
    tenants: [{name: b, namespaces: [b]}, {name: a, namespaces: [a, y], rateLimits: []}]}`;
  const { status, stdout, stderr } = run(['check', '-', `--against=${old}`, '--strict'], policy);
  for (const line of [
    'seats: {"min":4,"max":10000} -> 8',
    'directTraffic: not set -> confine',
    'defaults.limits.watches: 10000 -> 5',
    'the order of tenants: ["a","b"] -> ["b","a"]',
    'tenants[a].namespaces: ["x"] -> ["y"]',
    'discover: not set -> [{"groupPrefix":"t:"}]',
  ])
    assert.ok(stdout.includes(`  ${line}\n`), `${line} in ${stdout}`);
  assert.doesNotMatch(stdout, /tenants\[b]/);
  assert.equal(status, 1);
  assert.match(stderr, /defaults.rateLimits also limit system/);
});
