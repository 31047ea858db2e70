// Learning who holds a token exposes no credential, and holds no request up.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { after, before, it } from 'node:test';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { burst, serviceAccountToken } from '../support/clients/caller.ts';
import { createClient } from '../support/clients/client.ts';
import { bindRole, create } from '../support/cluster/cluster.ts';
import { startTestProxy } from '../support/proxy.ts';
import { scratchFolder } from '../support/scratch.ts';

const OBJECT = '/api/v1/namespaces/default';
const WATCH = '/api/v1/namespaces?watch=1';
const TEAMS = ['private', 'late', 'braked', 'limited'];
const CROWD = Array.from({ length: 600 }, (_, index) => ({
  name: `u${index}`,
  groups: ['readers'],
}));
const POLICY = `
version: 1
discover: [{ groupPrefix: 'team:' }]
tenants: [{ name: limited, subjects: [{ kind: User, name: limited }], limits: { watches: 1 } }]
`;

let sandbox, proxy, admin, webhook;
const cleanUps = [];

/** Sees every object that is created, as a policy engine's does, and can hang. */
async function startWildcardWebhook() {
  const seen = { bodies: '', hang: undefined };
  const server = createServer(sandbox.serving, async (request, response) => {
    const body = await text(request);
    seen.bodies += body;
    await seen.hang;
    const { apiVersion, kind, request: asked } = JSON.parse(body);
    response.end(JSON.stringify({ apiVersion, kind, response: { uid: asked.uid, allowed: true } }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUps.push(() => server.close().closeAllConnections());
  await create(sandbox, '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations', {
    metadata: { name: 'wildcard' },
    webhooks: [
      {
        name: 'wildcard.example.com',
        clientConfig: {
          url: `https://127.0.0.1:${server.address().port}`,
          caBundle: btoa(sandbox.ca),
        },
        rules: [{ operations: ['CREATE'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*'] }],
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
      },
    ],
  });
  await waitUntil('the webhook to be in force', async () => {
    await create(sandbox, '/api/v1/namespaces?dryRun=All', { metadata: { name: 'dry' } });
    return seen.bodies;
  });
  return seen;
}

/** Every lookup hangs while `during` runs. */
async function withoutLookups(during) {
  let release;
  webhook.hang = new Promise((resolve) => (release = resolve));
  return during().finally(release);
}

function clientOf(user) {
  const client = proxy.client(user);
  cleanUps.push(client.close);
  return client;
}

const auditText = () => readFileSync(sandbox.auditLogPath, 'utf8');
const tenantOf = (response) => response.header('x-evenkeel-tenant');

before(async () => {
  const rules = [{ level: 'None', users: ['system:apiserver'] }, { level: 'Request' }];
  const audit = scratchFolder({ after: (cleanUp) => cleanUps.push(cleanUp) }).write(
    'audit.json',
    JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }),
  );
  sandbox = await startSandbox({
    audit: true,
    serverFlags: [`--audit-policy-file=${audit}`],
    users: [...TEAMS.map((name) => ({ name, groups: ['readers', `team:${name}`] })), ...CROWD],
  });
  await bindRole(sandbox, 'cluster-admin', 'readers');
  proxy = await startTestProxy(sandbox, { policy: POLICY });
  admin = clientOf('admin');
});
after(async () => {
  await sandbox?.stop();
  for (const cleanUp of cleanUps) cleanUp();
});

it('serves a crowd of new tokens at once', async () => {
  const responses = await burst(
    proxy.url,
    sandbox.ca,
    CROWD.map(({ name }) => sandbox.tokenOf(name)),
  );
  assert.deepEqual(new Set(responses.map(({ status }) => status)), new Set([200]));
});

it('copies no token to the audit log or to a webhook, on any route', async () => {
  webhook = await startWildcardWebhook();
  assert.equal(tenantOf(await clientOf('private').send(OBJECT)), 'private');
  assert.equal((await clientOf('private').send('/evenkeel/v1/top')).status, 200);
  assert.match(webhook.bodies, /"username":"private"/);
  assert.match(auditText(), /"username":"private".*"requestObject"/);
  for (const copy of [webhook.bodies, auditText()])
    assert.ok(!copy.includes(sandbox.tokenOf('private')));
});

it('leaves a wrong token for the API server to refuse, and to audit', async (t) => {
  const [token, id] = [randomUUID(), randomUUID()];
  const direct = createClient(sandbox.url, 'http/1.1', { ca: sandbox.ca, token });
  t.after(direct.close);
  const response = await clientOf({ token }).send(OBJECT, { headers: { 'audit-id': id } });
  assert.deepEqual([response.status, response.text], [401, (await direct.send(OBJECT)).text]);
  await waitUntil('the audit event', () => new RegExp(`${id}.*"code":401`).test(auditText()));
  assert.equal((await clientOf({ token }).send('/evenkeel/v1/self')).status, 401);
  assert.equal((await clientOf({ token }).send('/evenkeel/v1/top')).status, 401);
});

it('serves a caller whose lookup hangs, and charges its tenant afterwards', async () => {
  const late = clientOf('late');
  const response = await withoutLookups(() => late.send(OBJECT));
  assert.deepEqual([response.status, tenantOf(response)], [200, 'default']);
  await waitUntil(
    'the charge',
    async () => (await proxy.metric('work_seconds_total', { tenant: 'late' })) > 0,
  );
  assert.equal(tenantOf(await late.send(OBJECT)), 'late');
});

it("ends a watch that a hanging lookup let past its caller's brake", async () => {
  const body = JSON.stringify({ user: 'braked', qps: 0, durationSeconds: 600 });
  assert.equal((await admin.send('/evenkeel/v1/brakes', { method: 'POST', body })).status, 200);
  const braked = clientOf('braked');
  const watch = await withoutLookups(() => braked.open(WATCH));
  assert.equal(watch.status, 200);
  await watch.bytes();
  assert.equal((await braked.send(WATCH)).status, 429);
});

it("ends those watches that are past their tenant's limit, and counts the rest as its own", async () => {
  const limited = clientOf('limited');
  const watches = await withoutLookups(() => Promise.all([1, 2, 3].map(() => limited.open(WATCH))));
  let ended = 0;
  for (const watch of watches)
    watch.bytes().then(
      () => ended++,
      () => {},
    );
  await waitUntil('two to end', () => ended === 2);
  const open = (tenant) => proxy.metric('current_watches', { tenant });
  assert.deepEqual([await open('limited'), await open('default')], [1, 0]);
});

it("opens no operator's route while the lookup hangs", async () => {
  const { status } = await withoutLookups(() => admin.send('/evenkeel/v1/brakes'));
  assert.equal(status, 503);
});

it('knows a token that only the endpoint before the API server accepts', async (t) => {
  const own = await serviceAccountToken(sandbox, 'kube-system', 'behind-the-endpoint');
  const endpoint = createServer(sandbox.serving, (request, response) => {
    const { method, url, headers } = request;
    headers.authorization = headers.authorization?.replace('known-here-alone', own);
    const onward = httpsRequest(sandbox.url + url, { method, headers, ca: sandbox.ca }, (answer) =>
      answer.on('error', () => {}).pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on('error', () => response.destroy()));
  });
  await once(endpoint.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = sandbox.kubeconfigFor('admin', `https://127.0.0.1:${endpoint.address().port}`);
  const before = await startTestProxy(sandbox, { kubeconfig });
  const client = before.client({ token: 'known-here-alone' });
  t.after(() => (client.close(), endpoint.close().closeAllConnections(), before.stop()));
  assert.equal((await client.send('/version')).status, 200);
  assert.equal(
    (await client.send('/evenkeel/v1/self')).json().user,
    'system:serviceaccount:kube-system:behind-the-endpoint',
  );
  assert.equal(tenantOf(await client.send('/version')), 'system');
});
