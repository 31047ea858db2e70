import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { tenantOf, untilTenant } from '../support/clients/who-pays.ts';
import { create, createNamespace } from '../support/cluster/cluster.ts';
import { startTestProxy } from '../support/proxy.ts';

let sandbox;
before(async () => {
  sandbox = await startSandbox({ users: [{ name: 'ann' }] });
  await createNamespace(sandbox, 'evenkeel');
});
after(() => sandbox?.stop());

describe('a change of policy', () => {
  const annIn = (tenant) =>
    `version: 1\ntenants:\n- {name: ${tenant}, subjects: [{kind: User, name: ann}]}\n`;
  const otherTenants = (length) =>
    Array.from({ length }, (_, n) => `- {name: t${n}, namespaces: [t${n}]}\n`).join('');
  const GARBLED = annIn('garbled').replace('subjects', 'subjcts');
  const untilReload = (proxy, value) =>
    waitUntil(
      'the reload',
      async () => (await proxy.metric('policy_last_reload_successful')) === value,
    );

  /** `save(undefined)` deletes the policy. */
  async function assertFollows(t, proxy, save) {
    const client = proxy.client('admin');
    t.after(() => client.close());
    const watch = await client.open('/api/v1/namespaces/evenkeel/secrets?watch=1');
    let events = '';
    watch.body.on('data', (chunk) => (events += chunk));

    for (const [bad, fault, kept, next] of [
      [GARBLED, /:3: tenants\[0\].subjcts is not a known key/, 'first', 'second'],
      [undefined, /no such file|does not exist/, 'second', 'third'],
    ]) {
      await save(bad);
      await untilReload(proxy, 0);
      await waitUntil('the fault in the log', () =>
        proxy.logLines.some((line) => fault.test(line)),
      );
      assert.equal(await tenantOf(proxy, 'ann', '/version'), kept);
      assert.equal((await fetch(`${proxy.adminUrl}/readyz`)).status, 200);
      await save(annIn(next));
      await untilTenant(next, proxy, 'ann', '/version');
      await untilReload(proxy, 1);
    }

    const name = `after-${proxy.child.pid}`;
    await create(sandbox, '/api/v1/namespaces/evenkeel/secrets', { metadata: { name } });
    await waitUntil('the open watch to go on', () => events.includes(name));
  }

  test('in a file applies, and a garbled or deleted one leaves the last good one', async (t) => {
    const proxy = await startTestProxy(sandbox, { policy: annIn('first') });
    t.after(() => proxy.stop());
    const save = (text) =>
      text ? writeFileSync(proxy.policyPath, text) : rmSync(proxy.policyPath);
    await assertFollows(t, proxy, save);

    save(annIn('one-of-many') + otherTenants(1000));
    await untilTenant('one-of-many', proxy, 'ann', '/version');
  });

  test('in a ConfigMap does the same, with Events, and across a restart of the server', async (t) => {
    const path = '/api/v1/namespaces/evenkeel/configmaps';
    const save = async (text) => {
      if (text === undefined) return sandbox.request('DELETE', `${path}/policy`);
      const data = { 'policy.yaml': text };
      const { status } = await sandbox.request('PATCH', `${path}/policy`, { data });
      if (status === 404) await create(sandbox, path, { metadata: { name: 'policy' }, data });
    };
    const flags = ['--policy-configmap=evenkeel/policy'];
    const proxy = await startTestProxy(sandbox, { flags, waitForReady: false });
    t.after(() => proxy.stop());
    const isReady = async () => (await fetch(`${proxy.adminUrl}/readyz`)).ok;
    await waitUntil('the complaint', () =>
      proxy.logLines.some((line) => line.includes('policy rejected')),
    );
    assert.equal(await isReady(), false);
    await save(annIn('first'));
    await waitUntil('readiness', isReady);

    await assertFollows(t, proxy, save);
    await save(GARBLED);
    await waitUntil('the Events', async () => {
      const { stdout } = await sandbox.kubectl([
        'describe',
        'configmap/policy',
        '--namespace=evenkeel',
      ]);
      return (
        /Normal +PolicyApplied/.test(stdout) &&
        /Warning +PolicyRejected.*:3: .*subjcts/.test(stdout)
      );
    });

    // The large one is still being read when the small one replaces it, and must not win later.
    await save(annIn('large') + otherTenants(8000));
    await save(annIn('small'));
    await untilTenant('small', proxy, 'ann', '/version');

    await sandbox.killServer();
    assert.equal(await isReady(), true);
    await sandbox.restartServer();
    assert.equal(await tenantOf(proxy, 'ann', '/version'), 'small');
    await save(annIn('after-restart'));
    await untilTenant('after-restart', proxy, 'ann', '/version');
  });
});
