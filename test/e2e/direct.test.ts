// Traffic that goes around the proxy, with the proxy under the chart's own RBAC and admission policy.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { after, before, it } from 'node:test';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { renderChart } from '../../deploy/render.ts';
import { serviceAccountToken } from '../support/clients/caller.ts';
import { createClient } from '../support/clients/client.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { bindRole, canGuardLabels, create, read } from '../support/cluster/cluster.ts';
import { startHoldingWebhook } from '../support/cluster/holding-webhook.ts';
import { startTestProxy } from '../support/proxy.ts';

const APF = '/apis/flowcontrol.apiserver.k8s.io/v1';
const NAME = 'evenkeel-confined';
const OBJECTS = [
  `flowschemas/${NAME}`,
  `flowschemas/${NAME}-leases`,
  `prioritylevelconfigurations/${NAME}`,
];
const MAPS = '/api/v1/namespaces/team-a/configmaps';
const TIME = '2030-01-01T00:00:00Z';
const plainRow = (user) =>
  `global-default, global-default, 1, -1, ${user}, ${TIME}, 9, 0, 0s, ${TIME}`;
const FORGER = `x, ${TIME}, 1, 0, 0s, ${TIME}\n${plainRow('victim')}\nglobal-default, global-default, 1, -1, victim`;
const policyWith = (mode) => `
version: 1
directTraffic: ${mode}
tenants:
  - { name: team-a, subjects: [{ kind: Group, name: team-a }], namespaces: [team-a] }
  - { name: team-b, subjects: [{ kind: User, name: bob }] }
`;

let sandbox, webhook, ownKubeconfig, replicas, policyPath;
const cleanUps = [];

before(async () => {
  const users = ['bob', 'stranger', 'routed', FORGER].map((name) => ({ name }));
  sandbox = await startSandbox({ users: [...users, { name: 'alice', groups: ['team-a'] }] });
  for (const name of ['evenkeel', 'team-a'])
    await create(sandbox, '/api/v1/namespaces', { metadata: { name } });
  const only = ['rbac', 'flow-control', 'confinement'].map(
    (file) => `--show-only=templates/${file}.yaml`,
  );
  const version = `--kube-version=${(await read(sandbox, '/version')).gitVersion}`;
  const input = await renderChart(['--set=confinement.enabled=true', version, ...only]);
  const applied = await sandbox.kubectl(['create', '--validate=false', '-f-'], { input });
  assert.equal(applied.status, 0, applied.stderr);
  await bindRole(sandbox, 'edit-everything', 'system:authenticated');
  await create(sandbox, '/apis/rbac.authorization.k8s.io/v1/clusterroles', {
    metadata: { name: 'edit-everything' },
    rules: [
      { apiGroups: ['', 'coordination.k8s.io'], resources: ['configmaps', 'leases'], verbs: ['*'] },
    ],
  });
  ownKubeconfig = sandbox.kubeconfigFor({
    token: await serviceAccountToken(sandbox, 'evenkeel', 'evenkeel'),
  });
  policyPath = sandbox.workspace.write('direct.yaml', policyWith('report'));
  const [second] = await Promise.all([
    sandbox.addServer(),
    startHoldingWebhook(sandbox).then((made) => (webhook = made)),
  ]);
  const flags = [
    `--policy=${policyPath}`,
    '--replica-group=evenkeel/evenkeel',
    `--upstream=${sandbox.url},${second.url}`,
  ];
  replicas = await Promise.all(
    [1, 2].map(() => startTestProxy(sandbox, { kubeconfig: ownKubeconfig, flags })),
  );
});
after(async () => {
  await sandbox?.stop();
  webhook?.close();
  for (const cleanUp of cleanUps) cleanUp();
});

function clientAt(url, token) {
  const client = createClient(url, 'h2', { ca: sandbox.ca, token });
  cleanUps.push(client.close);
  return client;
}
const directAs = (user, server = 0) => clientAt(sandbox.servers[server].url, sandbox.tokenOf(user));
const routedAs = (user, replica = replicas[0]) => clientAt(replica.url, sandbox.tokenOf(user));
const top = async (query, replica) =>
  (await routedAs('admin', replica).send(`/evenkeel/v1/top?${query}`)).json();
const evenkeel = (t, ...args) =>
  startProgram(t, sandbox, [process.execPath, EVENKEEL_PATH, ...args], {
    KUBECONFIG: sandbox.kubeconfigFor('admin', replicas[0].url),
  }).ended;
const statuses = () =>
  Promise.all(OBJECTS.map(async (path) => (await sandbox.request('GET', `${APF}/${path}`)).status));
const untilObjectsAre = (status) =>
  waitUntil(`the objects to give ${status}`, async () =>
    (await statuses()).every((each) => each === status),
  );
const logged = (text) =>
  replicas.flatMap(({ logLines }) => logLines.filter((line) => line.includes(text)));

/** A write whose body never ends stays in the server. */
function hold(t, client, path = `${MAPS}/held`) {
  const { leave } = client.start(path, {
    method: 'PUT',
    headers: { 'content-type': 'application/json' },
    body: new PassThrough(),
  });
  t.after(leave);
}

async function isInNarrowLevel(client, path) {
  const level = await sandbox.request('GET', `${APF}/${OBJECTS[2]}`);
  return (
    (await client.send(path)).header('x-kubernetes-pf-prioritylevel-uid') ===
    JSON.parse(level.text).metadata?.uid
  );
}

it('names who goes direct at either server, and nobody who is routed or forged', async (t) => {
  await routedAs('alice').send('/version');
  // One more than she has lately had routed.
  for (const server of [0, 1]) hold(t, directAs('alice', server));
  hold(t, directAs('bob', 1));
  hold(t, directAs('stranger'));
  hold(
    t,
    directAs('stranger'),
    `${MAPS}/held/${encodeURIComponent(`\n${plainRow('victim')}, victim, list, /, , , v1, pods, \n`)}`,
  );
  hold(t, directAs(FORGER));
  hold(t, clientAt(sandbox.url, await serviceAccountToken(sandbox, 'team-a', 'robot')));
  const body = JSON.stringify(webhook.object);
  const ask = { method: 'POST', body, headers: { 'content-type': 'application/json' } };
  const routed = replicas.map((replica) => routedAs('routed', replica).send(MAPS, ask));
  await waitUntil('the routed requests to be held', () => webhook.heldCount() === 2);
  const heldMs = Date.now();

  const report = await waitUntil('samples with all of them', async () => {
    const seen = await top('direct');
    // Two more seconds than a sample takes to settle.
    return seen.direct.users.some(({ lastSeen }) => Date.parse(lastSeen) > heldMs + 6000) && seen;
  });
  await webhook.releaseFor(routed);
  const users = report.direct.users.filter(({ tenant }) => tenant !== 'system');
  assert.deepEqual(users.map(({ user, tenant, isGuess }) => [user, tenant, isGuess]).sort(), [
    ['alice', 'team-a', false],
    ['bob', 'team-b', false],
    ['stranger', 'team-a', true],
    ['system:serviceaccount:team-a:robot', 'team-a', false],
  ]);
  const seatsOf = (name) => report.tenants.find(({ tenant }) => tenant === name).directSeats;
  assert.ok(seatsOf('team-a') > 2 * seatsOf('team-b') && seatsOf('team-b') > 0);
  assert.ok(report.direct.routedRatio > 0 && report.direct.routedRatio < 1);
  assert.ok((await replicas[0].metric('direct_seats', { tenant: 'team-b' })) > 0);
  assert.match((await evenkeel(t, 'top', 'team-b')).stdout, /team-b .* bob +update configmaps/);
  assert.match((await evenkeel(t, 'top', '--direct')).stdout, /team-a \(guess\) .* stranger/);
  assert.deepEqual(await statuses(), [404, 404, 404]);
});

it('confines a flood from many identities, but not its Leases nor a neighbour', async (t) => {
  writeFileSync(policyPath, policyWith('confine'));
  const data = Object.fromEntries(Array.from({ length: 2000 }, (_, at) => [`key-${at}`, 'value']));
  for (let at = 0; at < 20; at++)
    await create(sandbox, MAPS, { metadata: { name: `map-${at}` }, data });
  const accountOf = async (name) =>
    clientAt(sandbox.url, await serviceAccountToken(sandbox, 'team-a', name));
  const [newcomer, ...flooders] = await Promise.all(
    ['new', 'a', 'b', 'c', 'd', 'e'].map(accountOf),
  );
  let isFlooding = true;
  t.after(() => (isFlooding = false));
  const flood = Array.from({ length: 40 }, async (_, at) => {
    while (isFlooding) await flooders[at % flooders.length].send(MAPS).catch(() => {});
  });
  await waitUntil('the confinement', () => logged('direct traffic confined').length > 0, 90_000);
  isFlooding = false;
  await Promise.all(flood);

  await waitUntil('a new identity to be confined too', () =>
    isInNarrowLevel(newcomer, `${MAPS}/map-0`),
  );
  assert.equal(
    await isInNarrowLevel(newcomer, '/apis/coordination.k8s.io/v1/namespaces/team-a/leases/a'),
    false,
  );
  assert.equal(await isInNarrowLevel(directAs('bob'), `${MAPS}/map-0`), false);
  for (const path of OBJECTS) {
    const { metadata } = await read(sandbox, `${APF}/${path}`);
    assert.equal(metadata.labels['app.kubernetes.io/managed-by'], 'evenkeel');
    assert.deepEqual(
      metadata.ownerReferences.map(({ kind, name }) => [kind, name]),
      [['ClusterRole', NAME]],
    );
  }
  assert.equal(
    replicas.filter(({ logLines }) =>
      logLines.some((line) => line.includes('direct traffic confined')),
    ).length,
    1,
  );
  for (const replica of replicas) {
    await waitUntil(
      'the metric',
      async () => (await replica.metric('confined_subjects', { tenant: 'team-a' })) > 0,
    );
    await waitUntil(
      'its own row',
      async () => (await routedAs('alice', replica).send('/evenkeel/v1/self')).json().confined,
    );
  }
  assert.match((await evenkeel(t, 'top')).stdout, /^team-a .* confined$/m);
  assert.match(
    (await sandbox.request('GET', '/api/v1/namespaces/default/events')).text,
    /"reason":"Confined"/,
  );
});

it('may write no other APF object, and nothing wider in its own', async () => {
  const patch = (path, spec) =>
    sandbox.kubectl(
      ['patch', path, '--type=merge', '--dry-run=server', '-p', JSON.stringify({ spec })],
      { kubeconfig: ownKubeconfig },
    );
  assert.match(
    (await patch('flowschemas/service-accounts', { matchingPrecedence: 9001 })).stderr,
    /Forbidden/,
  );
  if (!canGuardLabels) return;
  assert.match(
    (await patch(OBJECTS[0], { priorityLevelConfiguration: { name: 'exempt' } })).stderr,
    /may match only after/,
  );
  assert.match(
    (await patch(OBJECTS[2], { limited: { nominalConcurrencyShares: 500 } })).stderr,
    /one share/,
  );
});

it('lets another replica take over, which confines what a brake names', async (t) => {
  const writer = replicas.find(({ logLines }) =>
    logLines.some((line) => line.includes('direct traffic confined')),
  );
  await writer.stop('SIGTERM');
  replicas = replicas.filter((replica) => replica !== writer);
  assert.deepEqual(await statuses(), [200, 200, 200]);

  const brake = (...flags) => evenkeel(t, 'brake', '--block', '--for=5m', ...flags);
  assert.match(
    (await brake('--user=stranger', '--user-agent=tool')).stderr,
    /not held: APF cannot match user agents/,
  );
  assert.match(
    (await brake('--user=bob', '--verb=list', '--resource=configmaps')).stderr,
    /confined too.*system:masters/,
  );
  assert.match(
    (await brake('--user=stranger', '--verb=post')).stderr,
    /cannot match the verb post/,
  );
  const bob = directAs('bob', 1);
  await waitUntil("bob's LISTs to be confined", () => isInNarrowLevel(bob, `${MAPS}?limit=1`));
  assert.equal(await isInNarrowLevel(bob, `${MAPS}/map-0`), false);
  assert.equal(await isInNarrowLevel(directAs('stranger'), `${MAPS}?limit=1`), false);
});

it('removes its objects when the key is turned off', async () => {
  writeFileSync(policyPath, policyWith('report'));
  await untilObjectsAre(404);
  await waitUntil('the Event', async () =>
    /"reason":"Released"/.test(
      (await sandbox.request('GET', '/api/v1/namespaces/default/events')).text,
    ),
  );
  assert.ok((await replicas[0].metric('confinement_releases_total')) > 0);
});

it("leaves another's object of the same name alone, and says so", async () => {
  const theirs = await create(sandbox, `${APF}/prioritylevelconfigurations`, {
    metadata: { name: NAME },
    spec: { type: 'Limited', limited: { limitResponse: { type: 'Reject' } } },
  });
  writeFileSync(policyPath, policyWith('confine'));
  await waitUntil('the problem', async () =>
    /belongs to someone else/.test((await top('')).direct.problem),
  );
  assert.deepEqual((await read(sandbox, `${APF}/${OBJECTS[2]}`)).spec, theirs.spec);
  await sandbox.request('DELETE', `${APF}/${OBJECTS[2]}`);
  await untilObjectsAre(200);
});

it('says once that it may not read the dump, and serves on', async (t) => {
  const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/evenkeel';
  const rules = (await read(sandbox, path)).rules.filter(({ nonResourceURLs }) => !nonResourceURLs);
  await sandbox.request('PATCH', path, { rules });
  await waitUntil(
    'the problem',
    async () => (await replicas[0].metric('direct_traffic_problem')) === 1,
  );
  assert.match(
    (await evenkeel(t, 'top')).stdout,
    /^direct traffic: the proxy may not get \/debug/m,
  );
  assert.equal((await routedAs('alice').send(`${MAPS}/map-0`)).status, 200);
  assert.equal(logged('cannot see direct traffic').length, 1);
});

it('releases everyone when the last replica shuts down', async () => {
  assert.deepEqual(await statuses(), [200, 200, 200]);
  await replicas[0].stop('SIGTERM');
  assert.deepEqual(await statuses(), [404, 404, 404]);
});
