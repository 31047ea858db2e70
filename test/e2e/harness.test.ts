import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Workspace } from '../../bench/sandbox/workspace.ts';
import { paste, startBench } from '../support/bench.ts';

const workspace = new Workspace();
after(() => workspace.close());

const small = workspace.write(
  'small.yaml',
  `version: 1
duration: 1s
warmUp: 0s
objects: { count: 5 }
tenants:
  - name: noisy
    loads: [{ name: flood, requests: { get: 1, list: 1 }, identities: 2, inFlight: 2 }]
`,
);

test('run sends every kind of request to every target in the sandbox', async () => {
  const kinds = ['get', 'list', 'cached-list', 'write', 'webhook-write', 'watch-replay'];
  const scenario = workspace.write(
    'everything.yaml',
    `version: 1
duration: 1500ms
warmUp: 0s
objects: { count: 5 }
etcdDelay: 20ms
webhookDelay: 100ms
tenants:
  - name: noisy
    loads:
${kinds.map((kind) => `      - { name: ${kind}, requests: ${kind}, perSecond: 5 }`).join('\n')}
      - { name: held, requests: open-watch, inFlight: 3 }
  - name: calm
    loads: [{ name: quiet, requests: get, perSecond: 10, quiet: true }]
`,
  );
  const targets = ['direct', 'apf-per-tenant', 'http-proxy', 'evenkeel', 'apf-40-seats'];
  const bench = startBench(workspace, [
    'run',
    scenario,
    '--repeats=1',
    '--reuse-server',
    '--priming=0s',
  ]);
  assert.equal(await bench.exitCode, 0, bench.text());

  const { version, complete, scenarios } = bench.results();
  assert.deepEqual([version, complete], [1, true]);
  const runs = Object.fromEntries(scenarios[0].runs.map((run) => [run.target, run]));
  assert.deepEqual(Object.keys(runs.idle.loads), ['quiet']);
  for (const target of targets) {
    const { loads, proxy } = runs[target];
    for (const [name, load] of Object.entries(loads)) {
      assert.equal(load.firstFailure, null, `${target}: ${name}`);
    }
    assert.equal(proxy !== null, target === 'http-proxy' || target === 'evenkeel');
  }
  // A busy machine may finish little in one short run, but not in all of them.
  const all = (name) => targets.map((target) => runs[target].loads[name]);
  for (const kind of kinds) {
    assert.ok(
      all(kind).some(({ completed }) => completed > 0),
      kind,
    );
  }
  assert.ok(all('held').some(({ openWatches }) => openWatches === 3));
  assert.ok(runs.idle.loads.quiet.latencyMs.p50 >= 19, 'etcd is slow');
  assert.ok(runs.direct.loads['webhook-write'].latencyMs.max >= 100, 'the webhook is slow');

  assert.match(bench.text(), /quiet: p99, ms/);
  assert.match(bench.file('report.html'), /APF per tenant, 40 seats[^]*<svg/);
  assert.match(bench.file('everything-latency-quiet.svg'), /^<svg[^]*Evenkeel/);
  assert.deepEqual(readdirSync(bench.temporary), []);
});

test('the demo compares, and with --stay prints commands that work', async () => {
  const bench = startBench(workspace, ['demo', '--stay', '--repeats=1', '--duration=1s']);
  await bench.printed(/Ctrl-C stops everything/);
  assert.match(bench.text(), /team-b's p99 is [\d.,≥]+ ms on an idle server/);

  const [createAsA, getAsA, , getAsB, edit] = bench.text().match(/(?<=^ {2}).*--kubeconfig.*/gm);
  const env = {
    KUBECACHEDIR: workspace.directory,
    KUBE_EDITOR: "sed -i.old 's/shares: 30/shares: 31/'",
    TMPDIR: workspace.directory,
  };
  assert.match(paste(createAsA, env), /created/);
  assert.match(paste(getAsA, env), /X-Evenkeel-Tenant: team-a/);
  assert.match(paste(getAsB, env), /X-Evenkeel-Tenant: team-b/);
  assert.match(paste(edit, env), /edited/);

  bench.child.kill('SIGINT');
  assert.equal(await bench.exitCode, 130);
  assert.deepEqual(readdirSync(bench.temporary), []);
});

describe('on a named cluster', () => {
  let cluster;
  before(async () => (cluster = await startSandbox()));
  after(() => cluster?.stop());

  const run = (args, input?) =>
    startBench(workspace, ['run', `--kubeconfig=${cluster.adminKubeconfig}`, ...args], input);

  /** No controller runs here, so a deleted namespace stays, marked as going. */
  async function leftovers(resources = 'namespaces,flowschemas,prioritylevelconfigurations') {
    const { stdout } = await cluster.kubectl(['get', resources, '-ojson']);
    return JSON.parse(stdout).items.filter(
      ({ metadata }) => metadata.name.includes('evenkeel') && !metadata.deletionTimestamp,
    );
  }

  test('it says what it will make, and makes nothing without a yes', async () => {
    const bench = run([small, '--targets=apf-per-tenant'], '\n');
    assert.equal(await bench.exitCode, 1);
    assert.match(bench.text(), /Cluster-scoped: .*FlowSchema[^]*Not started/);
    assert.doesNotMatch((await cluster.request('GET', '/api/v1/namespaces')).text, /evenkeel/);
  });

  test('it refuses what needs the sandbox', async () => {
    const bench = run(['slow-etcd', '--yes']);
    assert.equal(await bench.exitCode, 1);
    assert.match(bench.text(), /^slow-etcd runs only in the sandbox[^\n]*\n$/);
  });

  test('it works in namespaces of its own, and removes them', async () => {
    const bench = run(
      [small, '--repeats=1', '--targets=evenkeel', '--protocol=http2', '--priming=1s'],
      'yes\n',
    );
    assert.equal(await bench.exitCode, 0, bench.text());
    const [{ loads, server }] = bench.results().scenarios[0].runs;
    assert.ok(loads.flood.completed > 0);
    assert.deepEqual([loads.flood.failed, server], [0, null]);

    assert.deepEqual(await leftovers(), []);
    const kinds = 'configmaps,serviceaccounts,rolebindings';
    const { stdout } = await cluster.kubectl(['get', kinds, '-A', '-ojson']);
    const strays = JSON.parse(stdout).items.filter(
      ({ metadata }) => !/^(kube-|evenkeel-bench-)/.test(metadata.namespace),
    );
    assert.deepEqual(strays, []);
  });

  test('Ctrl-C removes all that it made, and keeps what was measured', async () => {
    const bench = run([small, '--yes', '--repeats=100', '--targets=apf-per-tenant']);
    await bench.printed(/\[1\/100\]/);
    await waitUntil('a flow schema', async () => (await leftovers('flowschemas')).length > 0);
    bench.child.kill('SIGINT');
    assert.equal(await bench.exitCode, 130, bench.text());
    assert.deepEqual(await leftovers(), []);
    assert.equal(bench.results().complete, false);
    assert.match(bench.file('report.html'), /ended early[^]*replies a second/);
  });
});
