import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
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
import { advertiseServer, runHelm } from '../support/deploy/helm.ts';
import { missingFromScrape } from '../support/deploy/monitoring.ts';
import { runReplica } from '../support/deploy/pod.ts';
import { assertRoutesPods } from '../support/deploy/routing.ts';
import { sumOfSeries } from '../support/proxy.ts';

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
let authority;
let proxyCa: string;
let proxyUrl: string;
let proxy: Awaited<ReturnType<typeof runReplica>>;

const run = promisify(execFile);

const helm = (...args: string[]) => runHelm(sandbox, 'fairness', args);

const valuesFlag = () => `--values=${sandbox.workspace.write('values.yaml', stringify(VALUES))}`;

const evenkeel = (user: string, ...args: string[]) =>
  run(process.execPath, [EVENKEEL_PATH, ...args], {
    env: { KUBECONFIG: sandbox.kubeconfigFor(user, { url: proxyUrl, ca: proxyCa }) },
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

/** A certificate of the user's own, as version 0.1.0 needed. The CA is not the cluster's. */
async function prepareCluster() {
  authority = await createAuthority('own');
  proxyCa = authority.cert;
  const hosts = [`${NAME}.fairness.svc`, '127.0.0.1'];
  const pair = await issueCertificate(authority, { commonName: NAME, usage: 'server', hosts });
  await createNamespace(sandbox, 'fairness', {
    'pod-security.kubernetes.io/enforce': 'restricted',
    'pod-security.kubernetes.io/warn': 'restricted',
  });
  await createNamespace(sandbox, 'a', { 'evenkeel.io/route': 'proxy' });
  await advertiseServer(sandbox);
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

describe('the chart, with a certificate that is given', () => {
  let installed;

  before(async () => {
    const users = ['b', 'c', 'viewers', 'sre'].map((name) => ({ name, groups: [name] }));
    sandbox = await startCluster({ users, audit: true });
    await prepareCluster();
    installed = await helm('install', 'edge', CHART_PATH, valuesFlag());
    proxy = await runReplica(sandbox, 'fairness', NAME);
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
    assert.equal(proxy.pod.spec.containers[0].securityContext.readOnlyRootFilesystem, true);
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

  it("refuses a renewed certificate that has expired or lost a name, and routes by the Service's address once that is covered", async () => {
    const metricsUrl = `http://${await proxy.addressBehind(`${NAME}-metrics`)}/metrics`;
    const isTaken = async () =>
      sumOfSeries(
        await (await fetch(metricsUrl)).text(),
        'serving_certificate_last_reload_successful',
      ) === 1;
    const host = `${NAME}.fairness.svc`;
    async function renew(hosts: string[], notAfter?: Date) {
      const pair = await issueCertificate(authority, {
        commonName: NAME,
        usage: 'server',
        hosts,
        notAfter,
      });
      writeFileSync(join(proxy.root, 'etc/evenkeel/tls/tls.crt'), pair.cert);
      writeFileSync(join(proxy.root, 'etc/evenkeel/tls/tls.key'), pair.key);
    }
    for (const [cause, hosts, notAfter] of [
      ['expired on', [host, '127.0.0.1'], new Date(Date.now() - 1000)],
      ['lacks the name \\"127.0.0.1', [host]],
    ]) {
      await renew(hosts, notAfter);
      await waitUntil(cause, () => proxy.printed.stderr.includes(`is refused, as it ${cause}`));
      assert.equal(await isTaken(), false);
      assert.equal((await get('b', '/version')).status, 200);
    }
    await waitUntil('doctor to say so', async () => {
      const { stdout } = await evenkeel(
        'admin',
        'doctor',
        `--kubeconfig=${sandbox.adminKubeconfig}`,
      ).catch((error) => error);
      return /^FAULT +certificate .* lacks the name "127.0.0.1"/m.test(stdout);
    });

    const { clusterIP } = (await read(sandbox, `${OWN}/services/${NAME}`)).spec;
    await renew([host, '127.0.0.1', clusterIP]);
    await waitUntil('the good one', isTaken);
    if (!canRoutePods) return;
    await waitUntil(
      'the address',
      async () =>
        environmentOf((await untilRouted(sandbox, 'a')).spec.containers[0])
          .KUBERNETES_SERVICE_HOST === clusterIP,
    );
    await assertRoutesPods(sandbox, 'a', { host: clusterIP, port: 443, ca: 'proxy-ca' });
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
    // It looks once for a confinement that an earlier policy has left.
    const denied = auditOfProxy().filter(
      ({ verb, requestURI, responseStatus }) =>
        responseStatus?.code === 403 &&
        !(verb === 'get' && requestURI.includes(`${NAME}-confined`)),
    );
    assert.deepEqual(
      denied.map(({ verb, requestURI }) => `${verb} ${requestURI}`),
      [],
    );
    assert.doesNotMatch(proxy.printed.stderr, /may not|cannot keep/);
  });

  it('hands the policy over to the user, and the certificate to the replicas', async () => {
    const policyPath = `${OWN}/configmaps/${NAME}-policy`;
    const data = { 'policy.yaml': 'version: 1' };
    await sandbox.request('PATCH', policyPath, { data });
    await sandbox.request('DELETE', `${OWN}/secrets/${NAME}-tls`);
    const upgrade = (more: string) =>
      helm(
        'upgrade',
        'edge',
        CHART_PATH,
        '--reuse-values',
        `--set=policyConfigMap=${NAME}-policy,podRouting.caConfigMap=${more}`,
      );
    await assert.rejects(upgrade(''), { stderr: /not both/ });
    await assert.rejects(upgrade(',policy='), { stderr: /would delete it/ });
    await sandbox.kubectl([
      '-n=fairness',
      'annotate',
      'configmap',
      `${NAME}-policy`,
      'helm.sh/resource-policy=keep',
    ]);
    await upgrade(',policy=');
    assert.deepEqual((await read(sandbox, policyPath)).data, data);

    const replica = await runReplica(sandbox, 'fairness', NAME);
    if (!canRoutePods) return;
    const name = `${NAME}-root-ca.crt`;
    await waitUntil(
      'the CA in new pods',
      async () => caConfigMapOf(await untilRouted(sandbox, 'a')) === name,
    );
    const bundle = await waitUntil('the CA', () =>
      read(sandbox, `/api/v1/namespaces/a/configmaps/${name}`).catch(() => undefined),
    );
    const tls = {
      ca: bundle.data['ca.crt'],
      servername: `${NAME}.fairness.svc`,
      token: sandbox.tokenOf('b'),
    };
    assert.equal((await whoAmI(`https://${await replica.addressBehind(NAME)}`, tls)).status, 201);
    const asProxy = [
      '-n=fairness',
      `--as=${PROXY_USER}`,
      'patch',
      'service',
      NAME,
      '-p={"spec":{"externalIPs":["192.0.2.1"]}}',
    ];
    await sandbox.kubectl([
      'create',
      'clusterrolebinding',
      'reads',
      '--clusterrole=cluster-admin',
      `--user=${PROXY_USER}`,
    ]);
    await waitUntil(
      'the guard, whatever RBAC allows',
      async () => /only annotate its Service/.test((await sandbox.kubectl(asProxy)).stderr),
      10_000,
    );
  });
});
