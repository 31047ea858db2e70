import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { locateTool } from '../../bench/sandbox/programs.ts';
import type { Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { endProcess } from '../../bench/sandbox/workspace.ts';
import { CHART_PATH } from '../../deploy/render.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { serviceAccountToken, whoAmI } from '../support/clients/caller.ts';
import { createClient } from '../support/clients/client.ts';
import {
  bindRole,
  caConfigMapOf,
  canGuardLabels,
  canRoutePods,
  create,
  createNamespace,
  environmentOf,
  read,
  startCluster,
  untilRouted,
} from '../support/cluster/cluster.ts';
import { buildImage } from '../support/deploy/image.ts';
import { missingFromScrape } from '../support/deploy/monitoring.ts';
import { runPod } from '../support/deploy/pod.ts';

const OWN = '/api/v1/namespaces/fairness';
const NAME = 'edge-evenkeel';
const PROXY_USER = `system:serviceaccount:fairness:${NAME}`;
const BREAK_GLASS_TOKEN = 'a-break-glass-token-that-is-long-enough';
const ONE_REQUEST = [{ resources: ['limitranges'], qps: 0.001, burst: 1 }];
const VALUES = {
  policy: {
    tenants: [
      { name: 'a', namespaces: ['a'], tenantsFrom: 'a/sub-tenants' },
      { name: 'b', subjects: [{ kind: 'Group', name: 'b' }], rateLimits: ONE_REQUEST },
      {
        name: 'c',
        subjects: [{ kind: 'Group', name: 'c' }],
        rateLimits: ONE_REQUEST,
        mode: 'observe',
      },
    ],
  },
  clientCertificates: { enabled: true, caConfigMap: 'client-ca' },
  operatorTokenSecret: 'break-glass',
  accessLog: true,
  shutdownDelaySeconds: 0,
  extraArgs: ['--shutdown-watch-termination-grace-period=1s'],
  podRouting: { enabled: canRoutePods, caConfigMap: 'proxy-ca' },
  labelGuard: { enabled: canGuardLabels },
  monitoring: { dashboard: true },
};

let sandbox: Sandbox;
let image;
let proxyCa: string;
let proxyUrl: string;
let pod;
let proxy: Awaited<ReturnType<typeof runPod>>;

const run = promisify(execFile);

async function helm(...args: string[]) {
  const env = {
    ...process.env,
    HOME: sandbox.workspace.directory,
    KUBECONFIG: sandbox.adminKubeconfig,
  };
  return run(await locateTool('helm', 'kubernetes-helm'), [...args, '--namespace=fairness'], {
    env,
  });
}

const valuesFlag = () => `--values=${sandbox.workspace.write('values.yaml', stringify(VALUES))}`;

const evenkeel = (user: string, ...args: string[]) =>
  run(image.entrypoint[0], args, {
    env: { ...image.env, KUBECONFIG: sandbox.kubeconfigFor(user, { url: proxyUrl, ca: proxyCa }) },
  });

async function get(user: string, path: string) {
  const client = createClient(proxyUrl, 'h2', { ca: proxyCa, token: sandbox.tokenOf(user) });
  return client.send(path).finally(() => client.close());
}

const auditOfProxy = () =>
  readFileSync(sandbox.auditLogPath, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter(({ user, impersonatedUser }) => user.username === PROXY_USER && !impersonatedUser);

/** What docs/deploying.md has the user make before installing. The CA is not the cluster's. */
async function prepareCluster() {
  const authority = await createAuthority('own');
  proxyCa = authority.cert;
  const hosts = [`${NAME}.fairness.svc`, '127.0.0.1'];
  const pair = await issueCertificate(authority, { commonName: NAME, usage: 'server', hosts });
  await createNamespace(sandbox, 'fairness', {
    'pod-security.kubernetes.io/enforce': 'restricted',
    'pod-security.kubernetes.io/warn': 'restricted',
  });
  await createNamespace(sandbox, 'a', { 'evenkeel.io/route': 'proxy' });
  // The sandbox advertises no server, and only this type of slice may hold a loopback address.
  await create(sandbox, '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
    metadata: { name: 'kubernetes', labels: { 'kubernetes.io/service-name': 'kubernetes' } },
    addressType: 'FQDN',
    endpoints: [{ addresses: ['127.0.0.1'] }],
    ports: [{ name: 'https', port: Number(new URL(sandbox.url).port) }],
  });
  const add = (path: string, name: string, fields: object) =>
    create(sandbox, path, { metadata: { name }, ...fields });
  await add(`${OWN}/secrets`, `${NAME}-tls`, {
    type: 'kubernetes.io/tls',
    stringData: { 'tls.crt': pair.cert, 'tls.key': pair.key },
  });
  await add(`${OWN}/secrets`, 'break-glass', { stringData: { token: BREAK_GLASS_TOKEN } });
  await add(`${OWN}/configmaps`, 'client-ca', { data: { 'ca.crt': sandbox.ca } });
  await add('/api/v1/namespaces/a/configmaps', 'proxy-ca', { data: { 'ca.crt': proxyCa } });
  await add('/api/v1/namespaces/a/configmaps', 'sub-tenants', {
    data: {
      'policy.yaml':
        'tenants: [{name: ci, subjects: [{kind: ServiceAccount, namespace: a, name: ci}]}]',
    },
  });
}

describe('the image, installed by the chart', () => {
  let installed;

  before(async () => {
    const users = ['b', 'c', 'viewers', 'sre'].map((name) => ({ name, groups: [name] }));
    sandbox = await startCluster({ users, audit: true });
    const install = () =>
      prepareCluster().then(() => helm('install', 'edge', CHART_PATH, valuesFlag()));
    [image, installed] = await Promise.all([
      buildImage(join(sandbox.workspace.directory, 'image')),
      install(),
    ]);
    // As the ReplicaSet controller would.
    const deployment = await read(sandbox, `/apis/apps/v1/namespaces/fairness/deployments/${NAME}`);
    const { metadata, spec } = deployment.spec.template;
    pod = await create(sandbox, `${OWN}/pods`, {
      metadata: { ...metadata, name: 'replica' },
      spec,
    });
    proxy = await runPod(sandbox, image, pod);
    proxyUrl = `https://${await proxy.addressBehind(NAME)}`;
  });
  after(() => sandbox?.stop());

  it('is admitted at the restricted level, which refuses an ordinary pod', async () => {
    assert.doesNotMatch(installed.stderr, /warn/i);
    const ordinary = { metadata: { name: 'a' }, spec: { containers: [{ name: 'a', image: 'a' }] } };
    assert.match(
      (await sandbox.request('POST', `${OWN}/pods`, ordinary)).text,
      /violates PodSecurity/,
    );
    assert.equal(pod.spec.containers[0].securityContext.readOnlyRootFilesystem, true);
    assert.match(image.user, /^[1-9]\d*:/);
    assert.deepEqual(
      image.ports,
      pod.spec.containers[0].ports.map(({ containerPort }) => containerPort),
    );
  });

  it('holds each package that any command imports, and no compiler or chart library', () => {
    const dist = join(image.cwd, 'dist');
    const imported = readdirSync(dist, { recursive: true })
      .filter((path) => path.endsWith('.js'))
      .flatMap((path) => [
        ...readFileSync(join(dist, path), 'utf8').matchAll(
          /(?:^import .*from |import\()'([^.'][^']*)'/gm,
        ),
      ])
      .map(([, name]) => name)
      .filter((name) => !isBuiltin(name));
    assert.ok(imported.includes('undici'));
    const { resolve } = createRequire(join(dist, 'main.js'));
    for (const name of imported) assert.ok(resolve(name).startsWith(image.cwd), name);
    const packages = readdirSync(join(image.cwd, 'node_modules'));
    assert.ok(!packages.includes('typescript') && !packages.includes('echarts'));
  });

  it(
    'serves a routed pod, under the name and the CA that the pod was given',
    { skip: !canRoutePods },
    async () => {
      const routed = await untilRouted(sandbox, 'a');
      const env = environmentOf(routed.spec.containers[0]);
      const service = await read(sandbox, `${OWN}/services/${NAME}`);
      assert.equal(env.KUBERNETES_SERVICE_PORT, String(service.spec.ports[0].port));
      const { data } = await read(
        sandbox,
        `/api/v1/namespaces/a/configmaps/${caConfigMapOf(routed)}`,
      );
      const token = await serviceAccountToken(sandbox, 'a', 'ci');
      const tls = { ca: data['ca.crt'], servername: env.KUBERNETES_SERVICE_HOST, token };
      const response = await waitUntil('the sub-tenant to pay', async () => {
        const latest = await whoAmI(proxyUrl, tls);
        return latest.tenant === 'a/ci' && latest;
      });
      assert.equal(response.user.username, 'system:serviceaccount:a:ci');
      await waitUntil('the access log', () => proxy.printed.stdout.includes('"a/ci"'));
    },
  );

  it('serves kubectl with a client certificate', async () => {
    const pair = await sandbox.issueClientCertificate({ name: 'carol', groups: ['b'] });
    const kubeconfig = sandbox.kubeconfigFor(pair, { url: proxyUrl, ca: proxyCa });
    const { stdout, stderr } = await sandbox.kubectl(['auth', 'whoami'], { kubeconfig });
    assert.match(stdout, /carol/, stderr);
  });

  it('lets a viewer look, an operator brake, and a tenant do neither', async () => {
    await bindRole(sandbox, `${NAME}-viewer`, 'viewers');
    await bindRole(sandbox, `${NAME}-operator`, 'sre');
    const brake = ['brake', 'set', '--user=runaway', '--block', '--for=10m', '--output=json'];
    const set = await waitUntil('the roles', () =>
      evenkeel('sre', ...brake).catch(() => undefined),
    );
    const { id } = JSON.parse(set.stdout);
    assert.ok((await get('viewers', '/evenkeel/v1/brakes')).text.includes(id));
    assert.equal((await get('b', '/evenkeel/v1/brakes')).status, 403);
    await assert.rejects(evenkeel('viewers', 'brake', 'lift', id), { stderr: /delete/ });
    await evenkeel('sre', 'brake', 'lift', id);

    const client = createClient(proxyUrl, 'h2', { ca: proxyCa, token: BREAK_GLASS_TOKEN });
    const { status, json } = await client.send('/evenkeel/v1/brakes').finally(() => client.close());
    assert.deepEqual([status, json().brakes], [200, []]);
  });

  it('serves each metric and label that the alerts and the dashboard use', async () => {
    for (const user of ['b', 'b', 'c', 'c']) await get(user, '/api/v1/limitranges');
    const metricsUrl = `http://${await proxy.addressBehind(`${NAME}-metrics`)}/metrics`;
    let missing;
    await waitUntil(
      'the metrics',
      async () => {
        await get('b', '/version');
        missing = missingFromScrape(await (await fetch(metricsUrl)).text());
        return missing.length === 0;
      },
      20_000,
    ).catch(() => undefined);
    assert.deepEqual(missing, []);
  });

  it("sends the proxy's own calls to a priority level of their own", async () => {
    const token = await serviceAccountToken(sandbox, 'fairness', NAME);
    const level = await read(
      sandbox,
      `/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/${NAME}`,
    );
    const client = createClient(sandbox.url, 'h2', { ca: sandbox.ca, token });
    for (const path of [
      '/api/v1/namespaces',
      '/apis/coordination.k8s.io/v1/namespaces/fairness/leases',
    ]) {
      await waitUntil(`${path} to be classified`, async () => {
        const response = await client.send(path);
        return response.header('x-kubernetes-pf-prioritylevel-uid') === level.metadata.uid;
      });
    }
    client.close();
  });

  it('takes up a new policy from helm upgrade, with no new pods', async () => {
    const generation = async () =>
      (await read(sandbox, `/apis/apps/v1/namespaces/fairness/deployments/${NAME}`)).metadata
        .generation;
    const before = await generation();
    await helm('upgrade', 'edge', CHART_PATH, valuesFlag(), '--set=policy.tenants[1].name=renamed');
    await waitUntil(
      'the new name',
      async () => (await get('b', '/version')).header('x-evenkeel-tenant') === 'renamed',
    );
    assert.equal(await generation(), before);
  });

  it("tells of a bad ConfigMap in an Event, in its own namespace and in a tenant's", async () => {
    for (const [namespace, name] of [
      [OWN, `${NAME}-policy`],
      ['/api/v1/namespaces/a', 'sub-tenants'],
    ]) {
      const data = { 'policy.yaml': 'tenats: []' };
      await sandbox.request('PATCH', `${namespace}/configmaps/${name}`, { data });
      await waitUntil('the Event', async () => {
        return (await sandbox.request('GET', `${namespace}/events`)).text.includes('tenats');
      });
    }
  });

  it('holds a Lease, and stops on SIGTERM having written no file and been denied nothing', async () => {
    const leases = '/apis/coordination.k8s.io/v1/namespaces/fairness/leases';
    await waitUntil('its Lease', async () => (await read(sandbox, leases)).items.length === 1);
    await endProcess(proxy.child, 'SIGTERM');
    assert.equal(proxy.child.exitCode, 0);
    assert.deepEqual(proxy.writtenFiles(), []);
    const denied = auditOfProxy().filter(({ responseStatus }) => responseStatus?.code === 403);
    assert.deepEqual(
      denied.map(({ verb, requestURI }) => `${verb} ${requestURI}`),
      [],
    );
    assert.doesNotMatch(proxy.printed.stderr, /may not/);
  });
});
