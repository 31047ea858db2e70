import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import { startDelayRelay } from '../../bench/network/delay-relay.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { loadCluster } from '../../src/kubeconfig/cluster.ts';
import { ApiServer } from '../../src/upstream/servers/api-server.ts';
import { serverProbes } from '../../src/upstream/servers/probe.ts';
import { recordingLog } from '../support/scratch.ts';

let sandbox, etcdRelay;

before(async () => {
  sandbox = await startSandbox({ users: [{ name: 'nobody' }] });
  etcdRelay = await startDelayRelay(sandbox.etcdPort);
  await sandbox.restartServer({ etcdPort: etcdRelay.port });
});
after(async () => {
  await sandbox?.stop();
  await etcdRelay?.close();
});

async function probesAs(t, user) {
  const cluster = await loadCluster(sandbox.kubeconfigFor(user), recordingLog().log);
  const server = new ApiServer('sandbox', cluster, cluster.credential, 'unchecked');
  t.after(() => (server.dropConnections(new Error('done')), cluster.credential.stop()));
  const { probe, ping } = serverProbes(server);
  return {
    probe: () => new Promise((resolve) => probe(resolve)),
    untilPingIsAnswered() {
      let isAnswered = false;
      return waitUntil('an answer to a PING', () => (ping(() => (isAnswered = true)), isAnswered));
    },
  };
}

it('a probe is served, or refused for want of a role or a valid token', async (t) => {
  const outcomes = [];
  for (const user of ['admin', 'nobody', { token: 'made-up' }]) {
    const { probe, untilPingIsAnswered } = await probesAs(t, user);
    outcomes.push(await probe());
    await untilPingIsAnswered();
  }
  assert.deepEqual(outcomes, ['served', 'refused', 'refused']);
});

it('a probe waits for etcd until it times out as failed, and a PING does not', async (t) => {
  const { probe, untilPingIsAnswered } = await probesAs(t, 'admin');
  etcdRelay.delayMs = 30_000;
  let outcome;
  const probing = probe().then((found) => (outcome = found));
  await untilPingIsAnswered();
  assert.equal(outcome, undefined);
  assert.equal(await probing, 'failed');
});

it('a probe finds a dead server down', async (t) => {
  const { probe } = await probesAs(t, 'admin');
  await sandbox.killServer('SIGKILL');
  assert.equal(await probe(), 'down');
});
