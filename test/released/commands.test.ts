import assert from 'node:assert/strict';
import { it } from 'node:test';
import { parse } from 'yaml';
import { scratchFolder } from '../support/scratch.ts';
import { assertKeepsKeys, assertKeepsValues, fixture, fixturePath } from './compare.ts';
import { commandsOf, run, shippedScenarios } from './programs.ts';

for (const executable of ['evenkeel', 'evenkeel-bench']) {
  it(`keeps the commands and flags of ${executable}`, async () => {
    assertKeepsValues(await commandsOf(executable), fixture('commands.yaml')[executable]);
  });
}

it('keeps the names of the shipped scenarios', async () => {
  assertKeepsValues(await shippedScenarios(), fixture('shipped-scenarios.yaml'));
});

// No addition is allowed here: version 0.1.0 refuses a policy with a key that it does not know.
it('understands a released policy and list of sub-tenants as the release did', async () => {
  const policy = await run('evenkeel', 'check', fixturePath('policy.yaml'));
  const expected = fixture('policy-checked.yaml');
  // The one correction: kubeadm's administrators are no longer in system:masters.
  expected.tenants
    .find(({ name }) => name === 'system')
    .subjects.splice(1, 0, { kind: 'Group', name: 'kubeadm:cluster-admins' });
  assert.deepEqual(parse(policy), expected);
  const list = await run('evenkeel', 'check', '--sub-tenants', fixturePath('sub-tenants.yaml'));
  assert.deepEqual(parse(list), fixture('sub-tenants.yaml'));
});

it('takes the other released forms of seats and mode', async (t) => {
  const { write } = scratchFolder(t);
  const path = write('policy.yaml', '{ version: 1, seats: 8, mode: observe }');
  assertKeepsValues(parse(await run('evenkeel', 'check', path)), { seats: 8, mode: 'observe' });
  await run('evenkeel', 'check', write('auto.yaml', '{ version: 1, seats: auto }'));
});

it('explains a caller offline as the release did', async () => {
  const printed = await run(
    'evenkeel',
    'explain',
    `--policy=${fixturePath('policy.yaml')}`,
    `--tenants-from=team-a=${fixturePath('sub-tenants.yaml')}`,
    '--user=bob',
    '--group=team-a',
    '--namespace=ci-a-web',
    '--output=json',
  );
  const released = fixture('explain.json');
  assertKeepsKeys(JSON.parse(printed), released);
  // These are sentences for people, and may be reworded.
  const figures = JSON.stringify(released, (key, value) =>
    ['reason', 'by', 'notes'].includes(key) ? undefined : value,
  );
  assertKeepsValues(JSON.parse(printed), JSON.parse(figures));
});
