import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Workspace } from '../../bench/sandbox/workspace.ts';
import { paste, startBench } from '../support/bench.ts';

const workspace = new Workspace();
after(() => workspace.close());

/** With so long a grace, a run waits for its requests however slow the machine is. */
const BRIEF = 'version: 1\nduration: 1s\nwarmUp: 0s\ngrace: 1m\nobjects: { count: 5 }\n';

const small = workspace.write(
  'small.yaml',
  `${BRIEF}tenants:
  - name: noisy
    loads: [{ name: flood, requests: { get: 1, list: 1 }, identities: 2, inFlight: 2 }]
`,
);

function assertAllAnswered({ firstFailure, timedOut, unfinished, latencyMs }, message?) {
  assert.deepEqual([firstFailure, timedOut, unfinished], [null, 0, 0], message);
  assert.ok(latencyMs, message);
}

describe('one run in the sandbox', () => {
  const scenario = (name, rest) => workspace.write(`${name}.yaml`, BRIEF + rest);
  const withFleet = (name, fleet, ...loads) =>
    scenario(name, `fleet: { ${fleet} }\ntenants: [{ name: a, loads: [${loads.join(', ')}] }]`);
  const GETS = '{ name: gets, requests: get, perSecond: 10, replica: 2 }';
  const kinds = ['get', 'list', 'cached-list', 'write', 'webhook-write', 'watch-replay'];

  let bench;
  let runs;
  before(async () => {
    // In this order the server is restarted least.
    const scenarios = [
      withFleet('killed', 'replicas: 2, fault: kill-replica, compare: true', GETS),
      withFleet(
        'rolled',
        'fault: rolling-restart, shutdownDelay: 0s, watchGrace: 0s',
        '{ name: informers, requests: informer, inFlight: 3 }',
      ),
      withFleet(
        'halved',
        'replicas: 2, servers: 2, fault: kill-server',
        '{ name: creates, requests: create, perSecond: 20 }',
      ),
      scenario(
        'everything',
        `etcdDelay: 20ms
webhookDelay: 100ms
thresholds: [{ figure: quiet.failed, max: 0 }, { figure: quiet.p50Ms, target: direct, max: 1 }]
tenants:
  - name: noisy
    loads:
${kinds.map((kind) => `      - { name: ${kind}, requests: ${kind}, perSecond: 3 }`).join('\n')}
      - { name: held, requests: open-watch, inFlight: 3 }
      - { name: informers, requests: informer, inFlight: 3 }
  - name: calm
    loads: [{ name: quiet, requests: get, perSecond: 10, quiet: true }]
`,
      ),
    ];
    const flags = ['--repeats=1', '--reuse-server', '--priming=0s'];
    bench = startBench(workspace, ['run', ...scenarios, ...flags]);
    // With etcd 20 ms away, the second threshold cannot be met.
    assert.equal(await bench.exitCode, 1, bench.text());
    const byTarget = (all) => Object.fromEntries(all.map((run) => [run.target, run]));
    runs = Object.fromEntries(
      bench.results().scenarios.map((one) => [one.scenario.name, byTarget(one.runs)]),
    );
  });
  const lastReplicas = ({ fleet }) => Object.keys(fleet.samples.at(-1).parts);

  test('sends every kind of request to every target', () => {
    assert.deepEqual(Object.keys(runs.everything.idle.loads), ['quiet']);
    for (const target of ['direct', 'apf-per-tenant', 'http-proxy', 'evenkeel', 'apf-40-seats']) {
      const { loads, proxy } = runs.everything[target];
      for (const name of [...kinds, 'quiet']) assertAllAnswered(loads[name], `${target}: ${name}`);
      assert.deepEqual([loads.held.openWatches, loads.informers.openWatches], [3, 3], target);
      assert.ok(loads.quiet.latencyMs.p50 >= 19, 'etcd is slow');
      assert.ok(loads['webhook-write'].latencyMs.p50 >= 100, 'the webhook is slow');
      assert.equal(proxy !== null, target === 'http-proxy' || target === 'evenkeel');
    }
  });

  test('kills a replica of a group, and spares the single proxy that it is compared with', () => {
    const { fleet, 'one-proxy': single } = runs.killed;
    assert.deepEqual(Object.keys(runs.killed), ['one-proxy', 'fleet']);
    assert.deepEqual(lastReplicas(fleet), ['replica 1']);
    assert.equal(single.fleet.fault, null);
    assertAllAnswered(single.loads.gets);
    assert.match(bench.text(), /seats return after, s/);
  });

  test('replaces replicas, and informers follow', () => {
    assert.deepEqual(lastReplicas(runs.rolled.fleet), ['replica 1, new']);
    assert.equal(runs.rolled.fleet.loads.informers.openWatches, 3);
  });

  test('kills one of two servers behind a group, and counts what was stored', () => {
    assert.deepEqual(lastReplicas(runs.halved.fleet).sort(), ['replica 1', 'replica 2']);
    const { creates, loads } = runs.halved.fleet;
    assert.ok(creates.stored >= Math.max(1, loads.creates.completed), JSON.stringify(loads));
    assert.equal(creates.repeated, 0);
  });

  test('judges the thresholds, and records the policy', () => {
    const { thresholds, policy } = bench.results().scenarios.at(-1);
    assert.deepEqual(
      thresholds.map(({ isMet }) => isMet),
      [true, false],
    );
    assert.match(bench.text(), /^MISSED: quiet.p50Ms of APF as shipped is .* at most 1\.$/m);
    assert.match(policy, /name: calm/);
  });

  test('reports, and leaves nothing behind', () => {
    const { version, complete } = bench.results();
    assert.deepEqual([version, complete], [1, true]);
    assert.match(bench.text(), /quiet: p99, ms/);
    assert.match(bench.file('report.html'), /APF per tenant, 40 seats[^]*<svg/);
    assert.match(bench.file('everything-latency-quiet.svg'), /^<svg[^]*Evenkeel/);
    assert.match(bench.file('killed-parts.svg'), /^<svg[^]*replica 2/);
    assert.deepEqual(readdirSync(bench.temporary), []);
  });
});

test('clients as client-go reach a server at a distance, through every target', async () => {
  const top = `${BRIEF.replace('count: 5', 'count: 60')}protocol: http2\ngzip: true\n`;
  const kinds = ['get', 'list', 'write', 'webhook-write', 'watch-replay'];
  const far = workspace.write(
    'far.yaml',
    `${top}webhookDelay: 0s
tenants:
  - name: a
    mode: observe
    loads:
${kinds.map((kind) => `      - { name: ${kind}, requests: ${kind}, perSecond: 3 }`).join('\n')}
      - { name: outside, requests: get, perSecond: 3, bypass: true }
      - { name: slow, requests: cached-list, perSecond: 1, readBytesPerSecond: 100000 }
      - { name: informers, requests: informer, inFlight: 2 }
`,
  );
  const farFleet = workspace.write(
    'far-fleet.yaml',
    `${top}fleet: {}\ntenants: [{ name: a, loads: [{ name: get, requests: get, perSecond: 3 }] }]`,
  );
  const flags = ['--repeats=1', '--reuse-server', '--priming=0s', '--distance=40ms'];
  const targets = '--targets=direct,http-proxy,evenkeel';
  const bench = startBench(workspace, ['run', far, farFleet, targets, ...flags]);
  assert.equal(await bench.exitCode, 0, bench.text());
  assert.match(bench.text(), /far, 40 ms away/);
  const runs = bench.results().scenarios.flatMap((one) => one.runs);
  assert.equal(runs.length, 4);
  for (const { target, loads } of runs) {
    const { informers, ...others } = loads;
    // An informer that could not read the version in a compressed LIST would list again.
    if (informers) assert.deepEqual([informers.openWatches, informers.informers.relists], [2, 0]);
    for (const [name, load] of Object.entries(others)) {
      assertAllAnswered(load, `${target}: ${name}`);
      // A slow machine can only add to it.
      assert.ok(load.latencyMs.p50 >= 38, `${target}: ${name} is far`);
    }
  }
  assert.deepEqual(readdirSync(bench.temporary), []);
});

test('a distance is refused for a fleet whose servers die', async () => {
  const bench = startBench(workspace, ['run', 'server-away', '--distance=20ms']);
  assert.equal(await bench.exitCode, 1);
  assert.match(bench.text(), /^server-away cannot run at a distance[^\n]*\n$/);
});

test('the demo compares, and with --stay prints commands that work', async () => {
  const bench = startBench(workspace, ['demo', '--stay', '--repeats=1', '--duration=1s']);
  await bench.printed(/Ctrl-C stops everything/);
  assert.match(bench.text(), /team-b's p99 is [\d.,≥]+ ms on an idle server/);
  assert.match(bench.text(), /\d ms once Evenkeel runs.*\n.*\d ms once both teams are routed/);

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
  const [loadShellFile] = bench.text().match(/(?<=^ {2})\. .*demo\.sh.*/m);
  assert.match(paste(`${loadShellFile}; evenkeel top team-a`, env), /^team-a /m);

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

  test('it refuses a distance', async () => {
    const bench = run([small, '--distance=20ms', '--yes']);
    assert.equal(await bench.exitCode, 1);
    assert.match(bench.text(), /^The distance of small runs only in the sandbox[^\n]*\n$/);
  });

  test('it works in namespaces of its own, and removes them', async () => {
    const bench = run(
      [small, '--repeats=1', '--targets=evenkeel', '--protocol=http2', '--priming=200ms'],
      'yes\n',
    );
    assert.equal(await bench.exitCode, 0, bench.text());
    const [{ loads, server }] = bench.results().scenarios[0].runs;
    assertAllAnswered(loads.flood);
    assert.equal(server, null);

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
    assert.match(bench.file('report.html'), /ended early[^]*responses a second/);
  });
});
