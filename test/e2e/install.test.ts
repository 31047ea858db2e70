// Follows docs/install.md, and looks around between its steps. This server has no MutatingAdmissionPolicy.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { after, before, it } from 'node:test';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox, type Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { createAuthority, crossSign } from '../../src/server/tls/issue-certificate.ts';
import { serviceAccountToken, whoAmI } from '../support/clients/caller.ts';
import { createClient } from '../support/clients/client.ts';
import { admitPod, create, environmentOf, read, untilRouted } from '../support/cluster/cluster.ts';
import { advertiseServer, HELM_PATH } from '../support/deploy/helm.ts';
import { startNode } from '../support/deploy/node.ts';
import { assertRoutesPods } from '../support/deploy/routing.ts';
import { steadyLoad } from '../support/deploy/steady-load.ts';

const GUIDE = readFileSync('docs/install.md', 'utf8');
const OWN = '/api/v1/namespaces/evenkeel';
const BUNDLE = 'evenkeel-root-ca.crt';
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const PROXY_USER = 'system:serviceaccount:evenkeel:evenkeel';
const [servicePort, forwardedPort] = [await freePort(), await freePort()];

let sandbox: Sandbox;
let node: ReturnType<typeof startNode>;
let env;
let clusterIp: string;
let token: string;

const shell = (script: string) =>
  promisify(execFile)('bash', ['-euo', 'pipefail', '-c', script], { env, cwd: env.HOME });

/** Only the port-forward's port changes. */
function follow(heading: string) {
  const section = GUIDE.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  const blocks = [...section.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, commands]) => commands);
  return shell(blocks.join('').replaceAll('8443', String(forwardedPort))).catch((error) =>
    assert.fail(`${error.message}\n${error.stdout}\n${node.output().slice(-3000)}`),
  );
}

async function doctor(flags = '') {
  const { stdout, code = 0 } = await shell(`evenkeel doctor -o json ${flags}`).catch(
    (error) => error,
  );
  const { healthy, findings } = JSON.parse(stdout);
  assert.equal(code, healthy ? 0 : 1);
  const at = (level: string) =>
    findings
      .filter((each) => each.level === level)
      .map((each) => `${each.check}: ${each.message}; ${each.advice}`)
      .join('\n');
  return { ok: at('ok'), skipped: at('skipped'), warnings: at('warning'), faults: at('fault') };
}

const bundleIn = async (namespace: string) =>
  JSON.parse(
    (await sandbox.request('GET', `/api/v1/namespaces/${namespace}/configmaps/${BUNDLE}`)).text,
  ).data?.['ca.crt'];
const secretData = async () =>
  Object.fromEntries(
    Object.entries<string>((await read(sandbox, `${OWN}/secrets/evenkeel-tls`)).data).map(
      ([key, value]) => [key, atob(value)],
    ),
  );
const serviceUrl = () => `https://${clusterIp}:${servicePort}`;

before(async () => {
  const users = [{ name: 'alice', groups: ['team-a'] }];
  sandbox = await startSandbox({ users, serviceAccountAdmission: true, audit: true });
  node = startNode(sandbox);
  await advertiseServer(sandbox);
  await node.forward('127.0.0.1', forwardedPort);
  const { directory } = sandbox.workspace;
  mkdirSync(join(directory, 'bin'));
  symlinkSync(resolve('deploy'), join(directory, 'deploy'));
  // The image has a check of its own. Port 443 takes root, and a port-forward a kubelet.
  const values = `service.port=${servicePort},replicaCount=2,shutdownDelaySeconds=1`;
  const programs = {
    npm: 'true',
    evenkeel: `exec ${process.execPath} ${EVENKEEL_PATH} "$@"`,
    kubectl: `[ "$3" = port-forward ] || exec ${sandbox.programPath('kubectl')} "$@"`,
    helm: `[ "$1" != install ] || set -- "$@" --set ${values}; exec ${HELM_PATH} "$@"`,
  };
  for (const [name, script] of Object.entries(programs))
    chmodSync(sandbox.workspace.write(`bin/${name}`, `#!/bin/sh\n${script}\n`), 0o700);
  env = {
    ...{ HOME: directory, PATH: `${directory}/bin:${process.env.PATH}` },
    ...{ KUBECONFIG: sandbox.adminKubeconfig, REPOSITORY: 'example.com/evenkeel', TAG: 'next' },
    ADDRESS: 'kube.example.com',
  };
  await shell(
    'kubectl create namespace team-a && kubectl -n team-a create deployment app --image=app',
  );
  token = await serviceAccountToken(sandbox, 'team-a', 'app');
});
after(async () => {
  await node?.stop();
  await sandbox?.stop();
});

it('installs with no Secret: the replicas agree on a certificate, and the level precedes its schema', async () => {
  assert.match((await doctor()).faults, /no Deployment evenkeel\/evenkeel/);
  const { stdout } = await follow('Install');
  assert.match(stdout, /^ok +replicas +2 of 2 replicas/m);
  assert.doesNotMatch(stdout, /FAULT/);
  clusterIp = (await read(sandbox, `${OWN}/services/evenkeel`)).spec.clusterIP;
  await node.forward(clusterIp, servicePort);

  const ca = (await secretData())['ca.crt'];
  for (const { addressByPort } of node.replicas()) {
    const tls = { ca, servername: 'evenkeel.evenkeel.svc', token };
    assert.equal((await whoAmI(`https://${addressByPort.get('https')}`, tls)).tenant, 'team-a');
  }
  const audit = readFileSync(sandbox.auditLogPath, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  const eventOf = (resource: string) =>
    audit.find(
      ({ objectRef, responseStatus }) =>
        objectRef?.resource === resource &&
        objectRef.name === 'evenkeel' &&
        responseStatus.code === 201,
    );
  assert.ok(
    eventOf('prioritylevelconfigurations').stageTimestamp <
      eventOf('flowschemas').requestReceivedTimestamp,
  );
});

it('shows who calls, through a kubeconfig that has found the CA by itself', async () => {
  assert.match((await follow('Observe')).stdout, /^TENANT .* DIRECT/m);
});

it("routes a namespace's pods by the Service's address, with a bundle that is kept whole", async () => {
  await follow('Route pods');
  const [pod] = (await read(sandbox, '/api/v1/namespaces/team-a/pods')).items;
  assert.equal(environmentOf(pod.spec.containers[0]).KUBERNETES_SERVICE_HOST, clusterIp);
  await assertRoutesPods(sandbox, 'team-a', { host: clusterIp, port: servicePort, ca: BUNDLE });
  const ca = await bundleIn('team-a');
  assert.equal((await whoAmI(serviceUrl(), { ca, token })).tenant, 'team-a');
  assert.equal((await whoAmI(sandbox.url, { ca, token })).status, 201);

  const path = `/api/v1/namespaces/team-a/configmaps/${BUNDLE}`;
  for (const [method, body] of [['PATCH', { data: { 'ca.crt': 'other' } }], ['DELETE']]) {
    await sandbox.request(method, path, body);
    await waitUntil('the bundle to be restored', async () => (await bundleIn('team-a')) === ca);
  }
  await shell('kubectl label namespace kube-system evenkeel.io/route=proxy');
  assert.deepEqual(environmentOf((await admitPod(sandbox, 'kube-system')).spec.containers[0]), {});
});

it("gives a person a kubeconfig with nobody else's credential", async () => {
  const status = { loadBalancer: { ingress: [{ hostname: env.ADDRESS }] } };
  await follow('Route people');
  await sandbox.request('PATCH', `${OWN}/services/evenkeel/status`, { status });
  const asAlice = `KUBECONFIG=${sandbox.kubeconfigFor('alice')}`;
  await shell(`${asAlice} evenkeel kubeconfig --server ${env.ADDRESS} > alice.yaml`);
  const whoami = `kubectl --kubeconfig alice.yaml --server ${serviceUrl()} --tls-server-name ${env.ADDRESS} auth whoami`;
  const { stdout } = await waitUntil("the load balancer's name", () =>
    shell(whoami).catch(() => undefined),
  );
  assert.match(stdout, /alice/);

  const shared = readFileSync(join(env.HOME, 'evenkeel.yaml'), 'utf8');
  assert.ok(!shared.includes(sandbox.tokenOf('admin')) && !('users' in parse(shared)));
  const merged = `export KUBECONFIG=evenkeel.yaml:${sandbox.kubeconfigFor('alice')}`;
  const own = await shell(
    `${merged}; kubectl config set-context --current --user=sandbox; ${whoami.replace('--kubeconfig alice.yaml', '')}`,
  );
  assert.match(own.stdout, /alice/);
});

it('holds the proxy to its own ConfigMap in routed namespaces, and to the caBundle', async () => {
  const attempt = (command: string) =>
    shell(`kubectl --as=${PROXY_USER} --dry-run=server ${command}`).then(
      () => 'allowed',
      ({ stderr }) => stderr,
    );
  const apply = (namespace: string, name: string) =>
    attempt(
      `apply --server-side --force-conflicts -f - <<< '${JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name } })}'`,
    );
  assert.equal(await apply('team-a', BUNDLE), 'allowed');
  assert.match(await apply('team-a', 'kube-root-ca.crt'), /forbidden/);
  for (const namespace of ['default', 'kube-system'])
    assert.match(await apply(namespace, BUNDLE), /only in routed namespaces/);

  const client = createClient(sandbox.url, 'h2', {
    ca: sandbox.ca,
    token: await serviceAccountToken(sandbox, 'evenkeel', 'evenkeel'),
  });
  async function patch(path: string, value) {
    const ask = {
      method: 'PATCH',
      headers: { 'content-type': 'application/json-patch+json' },
      body: JSON.stringify([{ op: 'add', path, value }]),
    };
    const { status, text } = await client.send(
      `${ADMISSION}/mutatingwebhookconfigurations/evenkeel-route-pods?dryRun=All`,
      ask,
    );
    return status === 200 ? 'allowed' : text;
  }
  assert.equal(await patch('/webhooks/0/clientConfig/caBundle', btoa(sandbox.ca)), 'allowed');
  for (const [path, value] of Object.entries({
    clientConfig: { url: 'https://example.com' },
    'rules/0/resources': ['secrets'],
    namespaceSelector: {},
    objectSelector: {},
    failurePolicy: 'Fail',
    timeoutSeconds: 30,
  })) {
    assert.match(await patch(`/webhooks/0/${path}`, value), /only the caBundle/, path);
  }
  assert.match(await patch('/metadata/finalizers', ['example.com/stay']), /no metadata/);
  client.close();
});

it('renews the CA and the serving pair with no failed request, and restores a deleted Secret', async () => {
  // As they would be after many years: the same key and name, and past half of their life.
  const before = await secretData();
  const ca = await bundleIn('team-a');
  const stop = steadyLoad(serviceUrl(), { ca, token }, { pauseMs: 20 });
  const ending = await createAuthority('clock', { notAfter: new Date(Date.now() + 1_800_000) });
  const aged = await crossSign(before['ca.crt'], ending);
  await sandbox.request('PATCH', `${OWN}/secrets/evenkeel-tls`, {
    stringData: { 'ca.crt': aged + before['ca.crt'] },
  });
  await waitUntil(
    'the new bundle',
    async () =>
      (await secretData())['ca.key'] !== before['ca.key'] &&
      (await bundleIn('team-a')).startsWith((await secretData())['ca.crt']),
  );
  const renewed = await secretData();
  const newCa = String(new X509Certificate(renewed['ca.crt']));
  for (const { addressByPort } of node.replicas()) {
    const tls = { ca: newCa, servername: 'evenkeel.evenkeel.svc', token };
    await waitUntil('the new pair', () =>
      whoAmI(`https://${addressByPort.get('https')}`, tls).catch(() => undefined),
    );
  }
  // kubectl, with a kubeconfig that knows only the former CA.
  await shell('kubectl --kubeconfig proxied.yaml get namespaces');
  await untilRouted(sandbox, 'team-a');

  await sandbox.request('DELETE', `${OWN}/secrets/evenkeel-tls`);
  assert.deepEqual(
    await waitUntil('the Secret', () => secretData().catch(() => undefined)),
    renewed,
  );
  const { served, failures } = await stop();
  assert.deepEqual(failures, []);
  assert.ok(served > 0);
});

it('enforces after an edit of the ConfigMap', async () => {
  await follow('Enforce');
  await waitUntil('the replicas', async () => {
    const { ok } = await doctor();
    return /mode enforce, directTraffic confine/.test(ok) && !/mode observe/.test(ok);
  });
});

it('has doctor name each fault, and what to do', async () => {
  const policy = (await read(sandbox, `${OWN}/configmaps/evenkeel-policy`)).data;
  const role = await read(sandbox, '/apis/rbac.authorization.k8s.io/v1/clusterroles/evenkeel');
  const setRules = (rules) =>
    sandbox.request(
      'PATCH',
      '/apis/rbac.authorization.k8s.io/v1/clusterroles/evenkeel?fieldManager=helm',
      { rules },
    );
  const setPolicy = (data) =>
    sandbox.request('PATCH', `${OWN}/configmaps/evenkeel-policy`, { data });
  const old = {
    metadata: { name: 'old', labels: { 'evenkeel.io/route': 'direct' } },
    spec: { containers: [{ name: 'a', image: 'a' }] },
  };
  await create(sandbox, '/api/v1/namespaces/team-a/pods', old);
  await shell('kubectl -n team-a label pod old evenkeel.io/route-');
  await setPolicy({ 'policy.yaml': 'version: 1\ntenats: []' });
  const copy = `/api/v1/namespaces/team-a/configmaps/${BUNDLE}`;
  await sandbox.request('PATCH', copy, { immutable: true, data: { 'ca.crt': sandbox.ca } });
  await setRules(role.rules.slice(1));
  const hook = (name: string, resource: string, failurePolicy: string) => ({
    ...{ name, failurePolicy, sideEffects: 'None', admissionReviewVersions: ['v1'] },
    clientConfig: { service: { namespace: 'team-a', name: 'hook' } },
    rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources: [resource], operations: ['*'] }],
    matchConditions: [{ name: 'never-called', expression: 'false' }],
  });
  const webhooks = [
    hook('pods.example.com', 'pods', 'Fail'),
    hook('all.example.com', '*', 'Ignore'),
  ];
  await create(sandbox, `${ADMISSION}/validatingwebhookconfigurations`, {
    metadata: { name: 'others' },
    webhooks,
  });

  const { faults, warnings, skipped } = await doctor('--audit-policy audit-policy.json');
  assert.match(
    faults,
    /^policy: the last edit .* policy.yaml:2: tenats .*kubectl -n evenkeel edit configmap evenkeel-policy/m,
  );
  assert.match(faults, /^rbac: .* may not create subjectaccessreviews;/m);
  assert.match(faults, /^webhooks: pods.example.com .* routed namespace team-a/m);
  assert.match(faults, /^routing: pods refuse the proxy's certificate.* in team-a;/m);
  assert.equal(faults.split('\n').length, 4, faults);
  assert.match(warnings, /^routing: .* go direct: team-a\/old;/m);
  assert.match(warnings, /^webhooks: all.example.com .* Leases[^]*lookup of a token/m);
  assert.match(warnings, /^audit: each renewal of a Lease is logged at level Metadata/m);
  assert.equal(skipped, '');

  await Promise.all([
    setPolicy(policy),
    sandbox.request('DELETE', `${ADMISSION}/validatingwebhookconfigurations/others`),
    sandbox.request('DELETE', '/api/v1/namespaces/team-a/pods/old'),
    setRules(role.rules),
    sandbox.request('DELETE', copy),
  ]);
  await waitUntil('no fault', async () => (await doctor()).faults === '');
});

it('upgrades and rolls back with no failed request, and leaves the policy and the CA alone', async () => {
  const kept = async () => [
    await secretData(),
    (await read(sandbox, `${OWN}/configmaps/evenkeel-policy`)).data,
  ];
  const imageOf = async () =>
    (await read(sandbox, `${OWN}/pods`)).items
      .map(({ spec }) => spec.containers[0].image.split(':')[1])
      .join();
  const [before, tags] = [await kept(), await imageOf()];
  const stop = steadyLoad(serviceUrl(), { ca: await bundleIn('team-a'), token });
  await assert.rejects(
    shell('helm upgrade evenkeel deploy/chart -n evenkeel --reuse-values --set tls.secretName=own'),
    { stderr: /would refuse another certificate/ },
  );
  await follow('Upgrade');
  assert.equal(await imageOf(), 'next,next');
  await follow('Roll back');
  assert.equal(await imageOf(), tags);
  assert.deepEqual((await stop()).failures, []);
  assert.deepEqual(await kept(), before);
});

it('refuses a review that would cost the webhook too much', async () => {
  const client = createClient(serviceUrl(), 'h2', { ca: await bundleIn('team-a') });
  const statusOf = async (body: string) =>
    (await client.send('/evenkeel/v1/route-pod?timeout=3s', { method: 'POST', body })).status;
  const review = (count: number) =>
    JSON.stringify({
      request: { uid: 'a', object: { metadata: {}, spec: { containers: Array(count).fill({}) } } },
    });
  assert.deepEqual(
    [
      await statusOf(review(100)),
      await statusOf(review(101)),
      await statusOf('{'),
      await statusOf(review(400_000)),
    ],
    [200, 400, 400, 413],
  );
  client.close();
});

it('lets pods be created while no replica answers', async () => {
  for (const { child } of node.replicas()) child.kill('SIGSTOP');
  const pod = await admitPod(sandbox, 'team-a').finally(() =>
    node.replicas().forEach(({ child }) => child.kill('SIGCONT')),
  );
  assert.deepEqual(environmentOf(pod.spec.containers[0]), {});
});

it('stops an uninstall while a pod is routed, and in the end leaves nothing behind', async () => {
  await assert.rejects(shell('helm uninstall evenkeel -n evenkeel'), {
    stderr: /stop-if-pods-are-still-routed/,
  });
  assert.match(node.output(), /FAULT +routing +the proxy is still needed by 1 pod: team-a\/app-/);
  assert.equal((await whoAmI(serviceUrl(), { ca: await bundleIn('team-a'), token })).status, 201);

  await follow('Remove');
  const kinds =
    'configmaps,roles,rolebindings,clusterroles,clusterrolebindings,flowschemas,prioritylevelconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies';
  await waitUntil(
    'the last of it to go',
    async () => !/evenkeel/.test((await shell(`kubectl get ${kinds} -A -o name`)).stdout),
  );
  assert.doesNotMatch(node.output(), /cannot keep (?!the ConfigMap team-a)|met a bug/);
});
