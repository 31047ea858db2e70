import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, it } from 'node:test';
import { parse } from 'yaml';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { assertKeepsKeys, assertKeepsValues, fixture, lostKeys } from './compare.ts';
import { packagePath, run } from './programs.ts';
import {
  LEASES,
  MAPS,
  metricsOf,
  REPORT,
  startReplica,
  startServer,
  withReportParsed,
} from './running-proxy.ts';

const SECRETS = '/api/v1/namespaces/default/secrets';
const BRAKE = {
  tenant: 'system',
  user: 'braked',
  userAgent: '*',
  verbs: ['list'],
  resources: ['configmaps'],
  namespaces: ['default'],
  qps: 0,
  reason: 'a test',
  durationSeconds: 600,
};

let sandbox, proxy, watcher;

async function callRoute(user, method, route, body?) {
  const reply = await proxy.send(user, `/evenkeel/v1/${route}`, {
    method,
    body: JSON.stringify(body),
  });
  assert.equal(reply.status, 200, `${method} ${route}: ${reply.text}`);
  return reply.json();
}

/** Activity fades within seconds, so it is made anew for each look at it. */
async function makeTraffic() {
  await proxy.send('alice', MAPS, { headers: { 'user-agent': 'test', 'impersonate-user': 'bob' } });
  await proxy.send('alice', '/api/v1/namespaces/ci-a-1/configmaps');
  await proxy.send('tight', `${MAPS}?watch=1`);
  const observed = proxy.client('observed', 'http/1.1');
  await observed.open(`${MAPS}?watch=1`);
  observed.close();
}

/** Gives the last look, for an assertion that then names what never came. */
async function untilKeys(released, look) {
  let today;
  const deadline = AbortSignal.timeout(20_000);
  await waitUntil('the released keys', async () => {
    await makeTraffic();
    today = await look();
    return lostKeys(today, released).length === 0 || deadline.aborted;
  });
  return today;
}

const assertGainsKeys = async (released, look) =>
  assertKeepsKeys(await untilKeys(released, look), released);

/** As its replica would, with the brake and the lift still to run. A silent Lease is removed. */
async function renewReleasedLease() {
  const lease = fixture('lease.json');
  const { annotations, name } = lease.metadata;
  const later = new Date(Date.now() + 600_000).toISOString();
  annotations[REPORT] = annotations[REPORT].replaceAll(/(?<="expiresAt":")[^"]+/g, later);
  const patched = await sandbox.request('PATCH', `${LEASES}/${name}`, lease);
  if (patched.status === 404) await sandbox.request('POST', LEASES, lease);
}

before(async () => {
  sandbox = await startServer();
  proxy = await startReplica(sandbox);
  watcher = proxy.client('alice', 'http/1.1');
  await watcher.open(`${MAPS}?watch=1`);
  await callRoute('admin', 'POST', 'brakes', { ...BRAKE, id: 'standing' });
});
after(async () => {
  watcher?.close();
  await sandbox?.stop();
});

it('counts the replica of a released Lease, and takes over its brake and its lift', async () => {
  const { name, annotations } = withReportParsed(fixture('lease.json')).metadata;
  const { address, brakes, activity } = annotations[REPORT];
  await callRoute('admin', 'POST', 'brakes', { ...BRAKE, id: brakes.lifts[0].id });
  await renewReleasedLease();
  await waitUntil(
    'a second member',
    async () => (await proxy.metric('replica_group_members')) === 2,
    20_000,
  );

  const listed = await callRoute('admin', 'GET', 'brakes');
  assertKeepsValues(listed.peers, [{ name, address }]);
  const [brake] = brakes.brakes;
  const taken = listed.brakes.find(({ id }) => id === brake.id);
  assertKeepsValues({ ...taken, expiresAt: brake.expiresAt }, brake);
  assert.ok(!listed.brakes.some(({ id }) => id === brakes.lifts[0].id));
  const refused = await proxy.send('admin', MAPS, { headers: { 'user-agent': brake.userAgent } });
  assert.equal(refused.status, 429);

  // Nobody has called this replica as that tenant, so its figures can only be the Lease's.
  const { requestsPerSecond } = activity.find(({ tenant }) => tenant === 'observed');
  await waitUntil(
    "the other replica's activity",
    async () => {
      const { tenants } = await callRoute('admin', 'GET', 'top?tenant=observed');
      return Math.abs(tenants[0].requestsPerSecond - requestsPerSecond) < 0.1;
    },
    20_000,
  );
});

it('writes a Lease that a released replica can read', async () => {
  const { replica } = await callRoute('admin', 'GET', 'brakes');
  await callRoute('admin', 'POST', 'brakes', { ...BRAKE, id: 'brief' });
  await callRoute('admin', 'DELETE', 'brakes/brief');
  const released = withReportParsed(fixture('lease.json'));
  const today = await untilKeys(released, async () =>
    withReportParsed(JSON.parse((await sandbox.request('GET', `${LEASES}/${replica}`)).text)),
  );
  assertKeepsKeys(today, released);
  assertKeepsValues(today.metadata.labels, released.metadata.labels);
  const report = today.metadata.annotations[REPORT];
  assert.equal(report.version, 1);
  // The released reader ignores a whole report for one figure out of these ranges.
  const wants = report.wants.flatMap((want) => [want, ...(want.within ?? [])]);
  for (const seats of [report.estimate, report.heldSeats, ...wants.map(({ seats }) => seats)])
    assert.ok(seats >= 0 && seats <= 1e7, `${seats} seats`);
  for (const { shares, ceiling = 1 } of wants) assert.ok(shares >= 1 && ceiling >= 1);
  for (const { watches, streams } of report.open)
    assert.ok([watches, streams].every(Number.isInteger));
});

for (const [route, released] of Object.entries(fixture('routes.json'))) {
  it(`keeps the keys of ${route}`, async () => {
    const [method, path] = route.split(' ');
    await assertGainsKeys(released.reply, async () => {
      await renewReleasedLease();
      const id =
        method === 'DELETE' && (await callRoute('admin', 'POST', 'brakes', BRAKE)).brake.id;
      return callRoute(released.user, method, path.replace('ID', id), released.body);
    });
  });
}

it('keeps the JSON of top and brake, reached by a released kubeconfig', async () => {
  const released = fixture('operator-commands.json');
  await assertGainsKeys(released.top, async () => {
    await renewReleasedLease();
    return proxy.operate('top', 'team-a', '--once');
  });
  // With no subcommand, `brake` sets one.
  const set = await proxy.operate('brake', '--user=nobody', '--qps=1', '--for=1m');
  assertKeepsKeys(set, released.set);
  assertKeepsKeys(await proxy.operate('brake', 'list'), released.list);
  assertKeepsKeys(await proxy.operate('brake', 'lift', set.id), released.lift);
});

it('finds the direct context in a released kubeconfig, and prints the same again', async () => {
  const flags = [`--server=${proxy.url}`, `--certificate-authority=${sandbox.caPath}`];
  const printed = await run('evenkeel', 'kubeconfig', `--kubeconfig=${proxy.kubeconfig}`, ...flags);
  const released = parse(readFileSync(proxy.kubeconfig, 'utf8'));
  assertKeepsKeys(parse(printed), released);
  // The same certificate may be wrapped differently.
  for (const { cluster } of released.clusters) delete cluster['certificate-authority-data'];
  assertKeepsValues(parse(printed), released);
});

it('keeps the routes of the admin port', async () => {
  for (const path of ['/healthz', '/readyz', '/metrics'])
    assert.equal((await fetch(proxy.adminUrl + path)).status, 200, path);
});

it('keeps the headers of its responses', async () => {
  const responses = {
    relayed: await proxy.send('alice', MAPS),
    refused: await proxy.send('tight', `${MAPS}?watch=1`),
    route: await proxy.send('alice', '/evenkeel/v1/self'),
  };
  for (const [kind, headers] of Object.entries(fixture('headers.yaml'))) {
    for (const [name, pattern] of Object.entries(headers))
      assert.match(responses[kind].header(name) ?? '', new RegExp(pattern), `${kind}: ${name}`);
  }
});

it('keeps the reasons and codes of its refusals', async () => {
  const { provoked, named } = fixture('refusals.yaml');
  const carol = await sandbox.issueClientCertificate({ name: 'carol' });
  await proxy.send('alice', '/api/%zz');
  assert.equal((await proxy.send({ token: 'unknown' }, MAPS)).status, 401);
  await proxy.send(await sandbox.issueClientCertificate({ name: '' }), MAPS);
  await proxy.send(carol, MAPS, { headers: { 'impersonate-user': 'bob' } });
  await proxy.send('alice', MAPS, {
    method: 'POST',
    headers: { 'content-length': String(4 * 2 ** 20) },
  });
  await proxy.send('alice', MAPS, { headers: { padding: 'x'.repeat(129 * 1024) } });
  await proxy.send('braked', MAPS);
  await proxy.send('tight', `${MAPS}?watch=1`);
  await proxy.send('tight', '/api/v1/namespaces/default/pods/pod/log?follow=true');
  await proxy.send('tight', SECRETS);
  await proxy.send('tight', SECRETS);

  const codes = () =>
    Object.fromEntries(proxy.accessLines().map(({ reason, code }) => [reason, code]));
  const tight = proxy.client('tight');
  const today = await untilKeys(provoked, async () => {
    await Promise.all(Array.from({ length: 20 }, () => tight.send(MAPS)));
    return codes();
  }).finally(() => tight.close());
  assertKeepsValues(today, provoked);
  for (const reason of Object.keys(provoked))
    assert.ok(await proxy.metric('rejected_requests_total', { reason }), reason);

  // These take a flood, a long wait or a shutdown to provoke, so only their names are looked for.
  const folder = packagePath('dist/src');
  const code = readdirSync(folder, { recursive: true })
    .filter((path) => path.endsWith('.js'))
    .map((path) => readFileSync(join(folder, path), 'utf8'))
    .join('');
  assertKeepsValues(
    named.filter((reason) => code.includes(`'${reason}'`)),
    named,
  );
});

it('keeps the fields of the access log', async () => {
  const released = fixture('access-log.json');
  const today = await untilKeys(released, proxy.accessLines);
  assertKeepsKeys(today, released);
  assertKeepsValues(
    today,
    released.map(({ outcome }) => ({ outcome })),
  );
});

it('keeps the names, types and labels of the metrics', async () => {
  const released = fixture('metrics.yaml');
  const today = await untilKeys(released, async () => metricsOf(await proxy.metricsText()));
  assertKeepsValues(today, released);
  for (const source of ['policy', 'namespaces'])
    assert.ok(await proxy.metric('source_last_heard_timestamp_seconds', { source }), source);
});
