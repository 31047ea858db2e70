import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { startDelayRelay } from '../../bench/testbed/delay-relay.ts';
import { serverProbe } from '../../src/admission/server-probe.ts';
import { ApiClient } from '../../src/cluster/api-client.ts';
import { loadCluster } from '../../src/cluster/credential.ts';
import { recordingLog } from '../support/scratch.ts';

test('the cached probe overtakes a plain one that waits for etcd', async (t) => {
  const sandbox = await startSandbox();
  t.after(() => sandbox.stop());
  const relay = await startDelayRelay(sandbox.etcdPort);
  t.after(() => relay.close());
  await sandbox.restartServer({ etcdPort: relay.port });
  const cluster = await loadCluster(sandbox.adminKubeconfig, recordingLog().log);
  const api = new ApiClient(cluster);
  t.after(() => (api.close(), cluster.credential.stop()));
  const probe = serverProbe(api);
  const answered = [];
  const send = async (kind) => {
    assert.ok(await new Promise((resolve) => probe(resolve, kind === 'cached')), kind);
    answered.push(kind);
  };

  relay.delayMs = 3000;
  // Two in a row, since one that also waited for etcd could overtake by chance.
  await Promise.all([send('plain'), send('cached').then(() => send('cached'))]);
  assert.deepEqual(answered, ['cached', 'cached', 'plain']);
});
