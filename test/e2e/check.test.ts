import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { parse } from 'yaml';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';

const check = (file, input = undefined) =>
  spawnSync(process.execPath, [EVENKEEL_PATH, 'check', file], {
    input,
    encoding: 'utf8',
    timeout: 60_000,
  });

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
