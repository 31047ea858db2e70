// Builds the released commit, installs its chart, and upgrades under load. It needs git's history: npm run test:upgrade
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { it } from 'node:test';
import { promisify } from 'node:util';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { CHART_PATH } from '../../deploy/render.ts';
import { create, read } from '../support/cluster/cluster.ts';
import { advertiseServer, runHelm } from '../support/deploy/helm.ts';
import { startNode } from '../support/deploy/node.ts';
import { asProcess } from '../support/deploy/pod.ts';
import { steadyLoad } from '../support/deploy/steady-load.ts';

const BUILD = `mkdir "$1" && git archive 510f6d0 | tar -x -C "$1" && cd "$1" &&
  npm ci --ignore-scripts --prefer-offline --no-audit && node_modules/.bin/tsc --noCheck`;

it('upgrades from the released version and rolls back, and loses no request', async (t) => {
  const sandbox = await startSandbox({ serviceAccountAdmission: true });
  const released = join(sandbox.workspace.directory, 'released');
  const node = startNode(sandbox, (image) =>
    asProcess(image.endsWith(':0.1.0') ? join(released, 'dist/src/cli/main.js') : undefined),
  );
  t.after(() => node.stop().finally(() => sandbox.stop()));
  await promisify(execFile)('sh', ['-c', BUILD, 'build', released]);

  const { certPath, keyPath } = sandbox.serving;
  await advertiseServer(sandbox);
  await create(sandbox, '/api/v1/namespaces', { metadata: { name: 'evenkeel' } });
  await sandbox.kubectl([
    '-n=evenkeel',
    'create',
    'secret',
    'tls',
    'evenkeel-tls',
    `--cert=${certPath}`,
    `--key=${keyPath}`,
  ]);
  const helm = (...args) => runHelm(sandbox, 'evenkeel', [...args, '--wait']);
  await helm(
    'install',
    'evenkeel',
    join(released, 'deploy/chart'),
    '--set=shutdownDelaySeconds=1,policy.defaults.shares=7',
  );
  const port = await freePort();
  await node.forward('127.0.0.1', port);
  const statuses = async () =>
    (await read(sandbox, '/apis/coordination.k8s.io/v1/namespaces/evenkeel/leases')).items.map(
      ({ metadata }) => JSON.parse(metadata.annotations['evenkeel.io/report']).status?.version,
    );
  const secret = await read(sandbox, '/api/v1/namespaces/evenkeel/secrets/evenkeel-tls');

  const options = { ca: sandbox.ca, token: sandbox.tokenOf('admin') };
  const stop = steadyLoad(`https://127.0.0.1:${port}`, options, { clients: 12, pauseMs: 50 });
  t.after(stop);
  await helm('upgrade', 'evenkeel', CHART_PATH, '--reuse-values');
  await waitUntil('the new version alone', async () => (await statuses()).every(Boolean));
  await helm('rollback', 'evenkeel');
  await waitUntil('the released version alone', async () => !(await statuses()).some(Boolean));
  const { served, failures } = await stop();
  t.diagnostic(`${served} requests`);
  assert.deepEqual(failures, []);
  assert.ok(served > 100);
  assert.deepEqual(await read(sandbox, '/api/v1/namespaces/evenkeel/secrets/evenkeel-tls'), secret);
});
