import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { after, before, describe, it } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { locateTool } from '../../bench/sandbox/programs.ts';
import { startSandbox, type Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';

const POLICY = `
version: 1
seats: 16
tenants:
  - {name: team-a, subjects: [{kind: User, name: alice}]}
  - {name: noisy, subjects: [{kind: User, name: noisy}]}
`;
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager';
const LEASE_SECONDS = 6;
/** So many that a renewal which waited its turn behind them would come too late. */
const FLOOD_REQUESTS = 800;

const WIDGETS = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wg]}
  versions:
    - name: v1
      served: true
      storage: true
      deprecated: true
      subresources:
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: integer, maximum: 9}}}
`;

let sandbox: Sandbox;
let proxy: TestProxy;
let helmPath: string;

before(async () => {
  helmPath = await locateTool('helm', 'kubernetes-helm=4');
  sandbox = await startSandbox({ users: [{ name: 'alice' }, { name: 'noisy' }] });
  await asAdmin('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: 'testers' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: ['alice', 'noisy'].map((name) => ({ kind: 'User', name })),
  });
  proxy = await startTestProxy(sandbox, {
    policy: POLICY,
    flags: [`--client-ca-file=${sandbox.caPath}`],
  });
});
after(() => sandbox.stop());

/** Goes straight to the server, so that it shows what is true whatever the proxy does. */
async function asAdmin(method, path, body?) {
  const { status, text } = await sandbox.request(method, path, body);
  assert.ok(status < 300, text);
  return JSON.parse(text);
}

/** Makes a namespace, and gives the path of its ConfigMaps. */
async function configMapsOfNew(name) {
  await asAdmin('POST', '/api/v1/namespaces', { metadata: { name } });
  return `/api/v1/namespaces/${name}/configmaps`;
}

/** Keeps `FLOOD_REQUESTS` lists of 1 MB under way, until the function that it gives is called. */
async function startFlood(t) {
  const path = await configMapsOfNew('noisy');
  const data = Object.fromEntries(Array.from({ length: 500 }, (_, i) => [i, 'x'.repeat(90)]));
  for (let i = 0; i < 20; i++) await asAdmin('POST', path, { metadata: { name: `m${i}` }, data });
  const client = proxy.client('noisy');
  let isOver = false;
  const loops = Promise.allSettled(
    Array.from({ length: FLOOD_REQUESTS }, async () => {
      while (!isOver) await finished((await client.open(path)).body.resume());
    }),
  );
  const stop = async () => {
    isOver = true;
    client.close();
    await loops;
  };
  t.after(stop);
  return stop;
}

describe('real clients', { timeout: 240_000 }, () => {
  it('Helm installs, upgrades and removes a chart', async (t) => {
    const home = join(sandbox.workspace.directory, 'helm');
    const chart = join(home, 'chart');
    mkdirSync(join(chart, 'templates'), { recursive: true });
    sandbox.workspace.write('helm/chart/Chart.yaml', '{apiVersion: v2, name: hi, version: 1.0.0}');
    sandbox.workspace.write(
      'helm/chart/templates/greeting.yaml',
      'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: greeting\ndata:\n  word: {{ .Values.word }}\n',
    );
    async function helm(...args) {
      const { status, stdout, stderr } = await startProgram(t, sandbox, [helmPath, ...args], {
        KUBECONFIG: sandbox.kubeconfigFor('alice', proxy.url),
        HELM_NAMESPACE: 'charts',
        HELM_CACHE_HOME: home,
        HELM_CONFIG_HOME: home,
        HELM_DATA_HOME: home,
      }).ended;
      assert.equal(status, 0, stderr);
      return stdout;
    }
    const stored = async (resource) =>
      (await asAdmin('GET', `/api/v1/namespaces/charts/${resource}`)).items.map(({ data }) => data);

    await helm('install', 'hi', chart, '--create-namespace', '--wait', '--set=word=hello');
    assert.deepEqual(await stored('configmaps'), [{ word: 'hello' }]);
    await helm('upgrade', 'hi', chart, '--wait', '--set=word=goodbye');
    assert.deepEqual(await stored('configmaps'), [{ word: 'goodbye' }]);
    const history = JSON.parse(await helm('history', 'hi', '--output=json'));
    assert.deepEqual(
      history.map(({ status }) => status),
      ['superseded', 'deployed'],
    );
    await helm('uninstall', 'hi', '--wait');
    assert.deepEqual([await stored('configmaps'), await stored('secrets')], [[], []]);
  });

  it('kubectl defines, validates, watches, scales and deletes custom resources', async (t) => {
    async function kubectl(args, input?) {
      const result = await proxy.kubectl('alice', args, { input });
      assert.equal(result.status, 0, result.stderr);
      return result;
    }
    const widget = (size) =>
      `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: ${size}}}`;
    const apply = ['apply', '--server-side', '--filename=-'];

    await kubectl(apply, WIDGETS);
    await waitUntil('widgets to be discovered', async () =>
      (await proxy.kubectl('alice', ['api-resources'])).stdout.includes('widgets'),
    );
    const { stderr: warnings } = await kubectl(apply, `---\n${widget(1)}`);
    assert.match(warnings, /Warning: example\.com\/v1 Widget is deprecated/);
    const invalid = await proxy.kubectl('alice', apply, { input: `---\n${widget(10)}` });
    assert.match(invalid.stderr, /spec\.size.* less than or equal to 9/);

    const watch = startProgram(
      t,
      sandbox,
      [sandbox.programPath('kubectl'), 'get', 'wg', '--watch', '--output-watch-events'],
      { KUBECONFIG: sandbox.kubeconfigFor('alice', proxy.url) },
    );
    await watch.untilPrinted(/EVENT +NAME +SIZE\nADDED +w +1\n/);
    await kubectl(['scale', 'widget/w', '--replicas=3']);
    await watch.untilPrinted(/MODIFIED +w +3\n/);
    assert.equal(await proxy.metric('current_watches', { tenant: 'team-a' }), 1);
    await kubectl(['delete', 'widgets', '--all']);
    await watch.untilPrinted(/DELETED +w +3\n/);
  });

  it('an informer stays in sync, across a restart of the proxy too', async (t) => {
    const path = await configMapsOfNew('informed');
    const first = await startTestProxy(sandbox);
    const config = new KubeConfig();
    config.loadFromFile(sandbox.kubeconfigFor('alice', first.url));
    const api = config.makeApiClient(CoreV1Api);
    const namespace = 'informed';
    let lists = 0;
    const informer = makeInformer(config, path, () => {
      lists++;
      return api.listNamespacedConfigMap({ namespace });
    });
    let hasFailed = false;
    informer.on('error', () => (hasFailed = true));
    t.after(() => informer.stop());

    async function churn(round) {
      await Promise.all(
        Array.from({ length: 15 }, async (_, i) => {
          const name = `${round}-${i}`;
          await asAdmin('POST', path, { metadata: { name } });
          // Large enough to span many TLS records, which then split its characters.
          if (i % 3 > 0)
            await asAdmin('PATCH', `${path}/${name}`, { data: { a: '€'.repeat(2e4) } });
          if (i % 3 > 1) await asAdmin('DELETE', `${path}/${name}`);
        }),
      );
    }
    async function untilInSync() {
      const contents = (items) =>
        new Map(items.map(({ metadata, data }) => [metadata.resourceVersion, data]));
      const truth = contents((await asAdmin('GET', path)).items);
      await waitUntil('the cache to match', () =>
        isDeepStrictEqual(contents(informer.list()), truth),
      );
    }

    await churn('listed');
    await informer.start();
    await churn('watched');
    await untilInSync();
    assert.deepEqual({ lists, hasFailed }, { lists: 1, hasFailed: false });

    assert.equal(await first.stop('SIGTERM'), 0);
    await waitUntil('the informer to miss the proxy', () => hasFailed);
    await churn('missed');
    const second = await startTestProxy(sandbox, {
      flags: [`--listen=${new URL(first.url).host}`],
    });
    t.after(() => second.stop());
    await informer.start();
    await untilInSync();
    assert.equal(informer.list().length, 30);
  });

  it("kube-controller-manager leads and makes Pods during another tenant's flood", async (t) => {
    const certificate = await sandbox.issueClientCertificate({
      name: 'system:kube-controller-manager',
    });
    const manager = startProgram(t, sandbox, [
      sandbox.programPath('kube-controller-manager'),
      `--kubeconfig=${sandbox.kubeconfigFor(certificate, proxy.url)}`,
      '--secure-port=0',
      '--controllers=deployment,replicaset',
      '--use-service-account-credentials',
      `--leader-elect-lease-duration=${LEASE_SECONDS}s`,
      `--leader-elect-renew-deadline=${LEASE_SECONDS - 1}s`,
      '--leader-elect-retry-period=500ms',
    ]);
    const readLease = async () => JSON.parse((await sandbox.request('GET', LEASE)).text).spec;
    const won = await manager.until('the lease to be won', readLease);

    const stopFlood = await startFlood(t);
    const backlog = () => proxy.metric('current_inqueue_requests', { tenant: 'noisy' });
    await manager.until('a backlog', async () => (await backlog()) > FLOOD_REQUESTS / 2);
    const floodedAtMs = Date.now();
    const created = await proxy.kubectl('alice', [
      ...['create', 'deployment', 'web'],
      ...['--image=none', '--replicas=3'],
    ]);
    assert.equal(created.status, 0, created.stderr);
    await manager.until('three Pods', async () => {
      const pods = await asAdmin('GET', '/api/v1/namespaces/default/pods?labelSelector=app%3Dweb');
      return pods.items.length === 3;
    });
    const kept = await manager.until('the flood to outlast a lease', async () => {
      const lease = await readLease();
      return Date.parse(lease.renewTime) > floodedAtMs + LEASE_SECONDS * 1000 && lease;
    });
    assert.ok((await backlog()) > FLOOD_REQUESTS / 2, 'the flood has dried up');
    await stopFlood();

    assert.deepEqual({ ...kept, renewTime: won.renewTime }, won);
    assert.ok(manager.isRunning());
    const meanWait = async (tenant) =>
      (await proxy.metric('request_wait_duration_seconds_sum', { tenant })) /
      (await proxy.metric('request_wait_duration_seconds_count', { tenant }));
    assert.ok(
      (await meanWait('system')) < (await meanWait('noisy')) / 4,
      'it queued with the flood',
    );
    assert.equal(await proxy.metric('rejected_requests_total', { tenant: 'system' }), undefined);
  });
});
