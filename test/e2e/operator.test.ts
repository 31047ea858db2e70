import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, it } from 'node:test';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { NOISY_MAPS, QUIET_OBJECT, startNeighbours } from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

const V1 = '/evenkeel/v1';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const BREAK_GLASS = 'break-glass-0123456789abcdef';
const POLICY = `
version: 1
discover: [{groupPrefix: 'tenant:'}]
tenants:
  - name: noisy
    mode: observe
    subjects: [{kind: User, name: noisy}]
    namespaces: [noisy]
    rateLimits: [{resources: [secrets], qps: 0.001, burst: 1}]
  - {name: quiet, exempt: true, subjects: [{kind: User, name: quiet}]}
`;

let sandbox, proxy, second, tokenFile, accessLog, noisy, quiet, admin, viewer, breakGlass;

before(async () => {
  sandbox = await startNeighbours({
    users: [{ name: 'viewer' }, { name: 'lodger', groups: ['tenant:lodgers'] }],
    audit: true,
  });
  await sandbox.request('POST', `${RBAC}/clusterroles`, {
    metadata: { name: 'viewer' },
    rules: [{ nonResourceURLs: [`${V1}/*`], verbs: ['get'] }],
  });
  await sandbox.request('POST', `${RBAC}/clusterrolebindings`, {
    metadata: { name: 'viewer' },
    roleRef: { kind: 'ClusterRole', name: 'viewer' },
    subjects: [{ kind: 'User', name: 'viewer' }],
  });
  tokenFile = sandbox.workspace.write('operator-token', `\ufeff${BREAK_GLASS}\r\n`);
  accessLog = join(sandbox.workspace.directory, 'access.log');
  const start = (log) =>
    startTestProxy(sandbox, {
      policy: POLICY,
      flags: [
        `--operator-token-file=${tokenFile}`,
        `--access-log=${log}`,
        '--replica-group=default/proxy',
      ],
    });
  [proxy, second] = await Promise.all([start(accessLog), start('-')]);
  [noisy, quiet, admin, viewer] = ['noisy', 'quiet', 'admin', 'viewer'].map((user) =>
    proxy.client(user),
  );
  breakGlass = proxy.client({ token: BREAK_GLASS }, 'http/1.1');
  await waitUntil('the role', async () => (await viewer.send(`${V1}/top`)).status === 200);
});
after(() => {
  for (const client of [noisy, quiet, admin, viewer, breakGlass]) client?.close();
  return sandbox?.stop();
});

const evenkeel = (t, args, kubeconfig = sandbox.kubeconfigFor('admin', proxy.url)) =>
  startProgram(t, sandbox, [process.execPath, EVENKEEL_PATH, ...args], { KUBECONFIG: kubeconfig });
const post = (client, order) =>
  client.send(`${V1}/brakes`, {
    method: 'POST',
    body: typeof order === 'string' ? order : JSON.stringify(order),
  });
const linesOf = (path) =>
  readFileSync(path, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

it('lets in by RBAC on the path and verb, with a token, a certificate or --as', async (t) => {
  const certified = async (name) => proxy.client(await sandbox.issueClientCertificate({ name }));
  const others = [
    await certified('viewer'),
    await certified('noisy'),
    proxy.client({}),
    proxy.client({ token: 'made-up' }),
  ];
  t.after(() => others.forEach((client) => client.close()));
  const statusOf = async (client, path, ask?) => (await client.send(V1 + path, ask)).status;
  assert.deepEqual(
    await Promise.all([viewer, noisy, ...others].map((client) => statusOf(client, '/top'))),
    [200, 403, 200, 403, 401, 401],
  );
  for (const path of ['/brakes', '/explain?user=x']) assert.equal(await statusOf(noisy, path), 403);
  assert.match((await viewer.send(`${V1}/explain?user=noisy`)).text, /"noisy"/);
  assert.match((await post(viewer, {})).json().message, /"viewer" cannot post path/);
  assert.equal(await statusOf(viewer, '/brakes/b-1', { method: 'DELETE' }), 403);

  const as = (user) => ({ headers: { 'impersonate-user': user } });
  assert.equal(await statusOf(admin, '/top', as('viewer')), 200);
  assert.equal(await statusOf(admin, '/top', as('noisy')), 403);
  assert.equal(await statusOf(noisy, '/top', as('viewer')), 403);

  assert.equal(await statusOf(admin, '/self/../top'), 404);
  assert.equal(await statusOf(admin, '/top', { method: 'PUT' }), 405);
  assert.equal(await statusOf(admin, '/top?limit=x'), 400);
  assert.equal(await statusOf(admin, '/top?tenant=nobody'), 404);
});

it('shows any caller its own tenant, and nothing of another', async () => {
  const { stdout } = await proxy.kubectl('noisy', ['get', '--raw', `${V1}/self`]);
  assert.deepEqual([JSON.parse(stdout).tenant, JSON.parse(stdout).mode], ['noisy', 'observe']);
  for (const client of [viewer, quiet]) {
    const response = await client.send(`${V1}/self?namespace=noisy&tenant=noisy`);
    assert.equal(response.json().tenant, response.header('x-evenkeel-tenant'));
    assert.doesNotMatch(response.text, /noisy/);
  }
});

it('top shows use, what would have been refused, and callers as harmless text', async (t) => {
  const ask = { headers: { 'user-agent': 'evil\x9b2J/v1' } };
  const watch = await noisy.open(`${NOISY_MAPS}?watch=1`);
  t.after(() => setImmediate(() => watch.body.destroy()));
  const json = evenkeel(t, ['top', 'noisy', '-o', 'json', '--watch', '--interval=100ms']);
  const table = evenkeel(t, ['top', 'noisy', '--watch', '--interval=100ms']);
  async function whileAsking(program, pattern) {
    let found;
    const printing = program.untilPrinted(pattern).then((match) => (found = match));
    const asking = program.until('the requests to show', async () => {
      assert.equal((await noisy.send('/api/v1/namespaces/noisy/secrets', ask)).status, 200);
      return found;
    });
    return (await Promise.all([printing, asking]))[0];
  }

  const [line] = await whileAsking(json, /^.*"wouldRefuseByReason":\{"rate-limit".*(?=\n)/m);
  const { tenants, costliest } = JSON.parse(line);
  assert.deepEqual(
    tenants.map(({ tenant, watches }) => [tenant, watches]),
    [['noisy', 1]],
  );
  assert.ok(tenants[0].usedSeats > 0 && tenants[0].workSeats > 0 && tenants[0].shareOwed > 0);
  assert.equal(costliest.users[0].name, 'noisy');
  assert.ok(costliest.requestKinds.some(({ name }) => name === 'list secrets'));
  await whileAsking(table, /observe; .*would refuse: rate-limit[^]*evil\\u\{9b\}2J\/v1/);
  for (const program of [json, table]) {
    await program.kill();
    assert.doesNotMatch((await program.ended).stdout, /[^\n -~]/);
  }
  assert.ok(
    await proxy.metric('would_reject_requests_total', { tenant: 'noisy', reason: 'rate-limit' }),
  );
  assert.ok(
    (await proxy.metric('serving_certificate_expiration_timestamp_seconds')) > Date.now() / 1000,
  );
});

it('a brake holds in observe mode and for an exempt tenant, but spares lease renewals', async (t) => {
  const leases = '/apis/coordination.k8s.io/v1/namespaces/noisy/leases';
  const lease = await sandbox.request('POST', leases, { metadata: { name: 'leader' } });
  const set = await evenkeel(t, [
    'brake',
    'set',
    '--tenant=noisy',
    '--block',
    '--for=10m',
    '--reason=incident 42',
  ]).ended;
  const [, id] = /^(\S+): block tenant=noisy until .*\n.* took it\n$/.exec(set.stdout);
  const slow = await post(admin, {
    user: 'quiet',
    verbs: ['get'],
    qps: 0.001,
    durationSeconds: 600,
  });

  const refused = await noisy.send(NOISY_MAPS);
  assert.equal(refused.status, 429);
  assert.match(refused.header('retry-after'), /^[1-3]$/);
  assert.match(
    refused.json().message,
    new RegExp(`tenant "noisy".*brake ${id} blocks.*incident 42`),
  );
  const renewal = {
    method: 'PUT',
    headers: { 'content-type': 'application/json' },
    body: lease.text,
  };
  assert.equal((await noisy.send(`${leases}/leader`, renewal)).status, 200);
  assert.equal((await quiet.send(QUIET_OBJECT)).status, 200);
  assert.equal((await quiet.send(QUIET_OBJECT)).status, 429);
  assert.equal((await quiet.send('/api/v1/namespaces/quiet/pods')).status, 200);
  assert.deepEqual(
    (await noisy.send(`${V1}/self`)).json().brakes.map((brake) => brake.id),
    [id],
  );
  assert.equal(await proxy.metric('rejected_requests_total', { reason: 'brake' }), 2);
  assert.equal(await proxy.metric('brakes_active'), 2);

  const list = await evenkeel(t, ['brake', 'list']).ended;
  assert.match(
    list.stdout,
    new RegExp(`^${id} +block +tenant=noisy +\\d+m +1 +admin +incident 42$`, 'm'),
  );
  assert.match((await evenkeel(t, ['brake', 'lift', id]).ended).stdout, /lifted it/);
  await admin.send(`${V1}/brakes/${slow.json().brake.id}`, { method: 'DELETE' });
  assert.equal((await noisy.send(NOISY_MAPS)).status, 200);
  await waitUntil('who did it', () =>
    /"setBy":"admin".*"brake set"[^]*"liftedBy":"admin".*"brake lifted"/.test(
      proxy.logLines.join('\n'),
    ),
  );
});

it('shows and brakes a tenant that only another replica has met', async (t) => {
  const lodger = second.client('lodger');
  t.after(() => lodger.close());
  const agent = 'opérateur';
  const ask = { headers: { 'user-agent': Buffer.from(`${agent}/v1`).toString('latin1') } };
  const statusThere = async () => (await lodger.send('/version', ask)).status;
  await waitUntil('its row', async () => {
    assert.equal(await statusThere(), 200);
    const { tenants } = (await admin.send(`${V1}/top`)).json();
    return tenants.some((row) => row.tenant === 'lodgers' && row.requestsPerSecond > 0);
  });
  const order = { tenant: 'lodgers', userAgent: agent, qps: 0, durationSeconds: 600 };
  const { brake } = (await post(admin, { ...order, reason: 'loop\x9b2J' })).json();
  await waitUntil('the brake there', async () => (await statusThere()) === 429);
  await waitUntil('its callers', async () => {
    await statusThere();
    const { stdout } = await evenkeel(t, ['top', 'lodgers', '--all-replicas']).ended;
    return /replicas: 2[^]* lodger\n[^]* opérateur\/v1\n/.test(stdout);
  });
  await admin.send(`${V1}/brakes/${brake.id}`, { method: 'DELETE' });
  await waitUntil('the lift there', async () => (await statusThere()) === 200);
  await waitUntil('an escaped line', () => proxy.logLines.join().includes('loop\\u009b2J'));
});

it('refuses a bad brake, and says what is wrong with it', async () => {
  const good = { user: 'x', qps: 0, durationSeconds: 60 };
  for (const [order, message] of [
    ['{', /not JSON/],
    [' '.repeat(20_000), /16384 bytes/],
    [{ ...good, user: undefined }, /name a tenant, a user or a userAgent/],
    [{ ...good, tenant: 'noisey' }, /no tenant "noisey"/],
    [{ ...good, verbs: ['lsit'] }, /verbs\[0\]: write one of get, list/],
    [{ ...good, namespace: 'n' }, /namespace/],
    [{ ...good, durationSeconds: 1e9 }, /durationSeconds/],
  ]) {
    assert.match((await post(admin, order)).json().message, message);
  }
  assert.deepEqual((await admin.send(`${V1}/brakes`)).json().brakes, []);
});

it("logs each access with the server's Audit-ID, and no credential or query", async () => {
  const auditId = (await noisy.send(`${NOISY_MAPS}?labelSelector=hidden`)).header('audit-id');
  const line = await waitUntil('the line', () =>
    linesOf(accessLog).find(({ auditID }) => auditID === auditId),
  );
  const { tenant, user, path, verb, code, outcome, waitMs, costSeatMs } = line;
  assert.deepEqual(
    [tenant, user, path, verb, code, outcome, waitMs >= 0, costSeatMs > 0],
    ['noisy', 'noisy', NOISY_MAPS, 'list', 200, 'completed', true, true],
  );
  assert.ok(line.workSeatMs > 0);
  assert.ok(linesOf(accessLog).some(({ code, reason }) => code === 429 && reason === 'brake'));
  assert.doesNotMatch(
    readFileSync(accessLog, 'utf8'),
    new RegExp(`hidden|${sandbox.tokenOf('noisy')}`),
  );
});

it('keeps the break-glass token from the API server', async (t) => {
  assert.match((await breakGlass.send(NOISY_MAPS)).json().message, /operator token opens only/);
  const astray = await evenkeel(
    t,
    ['top', `--operator-token-file=${tokenFile}`],
    sandbox.adminKubeconfig,
  ).ended;
  assert.match(astray.stderr, /is not Evenkeel/);
  const arrivals = await waitUntil('the audit log', () => {
    const events = linesOf(sandbox.auditLogPath).filter(({ requestURI }) =>
      requestURI.startsWith(V1),
    );
    return events.length > 0 && events;
  });
  assert.ok(arrivals.every(({ user }) => user.username === 'system:anonymous'));
});

it('while the API server is down fails closed, and the token brakes each replica', async (t) => {
  const peersOf = async () => (await admin.send(`${V1}/brakes`)).json().peers;
  await waitUntil('the other replica', async () => (await peersOf())[0]?.address === second.url);
  await sandbox.killServer();
  assert.equal((await admin.send(`${V1}/brakes`)).status, 503);
  const { status, stdout, stderr } = await evenkeel(t, [
    ...[
      'brake',
      '--user-agent=runaway',
      '--block',
      '--for=10m',
      `--operator-token-file=${tokenFile}`,
    ],
    ...['--all-replicas', `--server=${proxy.url}`, `--server=${sandbox.url}`],
  ]).ended;
  const hostOf = ({ url }) => new URL(url).host;
  assert.deepEqual(stdout.match(/(?<=\().*(?=\) took it$)/gm), [proxy, second].map(hostOf));
  assert.match(stderr, new RegExp(`^error: ${hostOf(sandbox)}: no answer`, 'm'));
  assert.equal(status, 1);
  assert.equal(
    (await noisy.send(NOISY_MAPS, { headers: { 'user-agent': 'runaway/v1' } })).status,
    429,
  );
  assert.equal(await second.metric('brakes_active'), 1);

  writeFileSync(tokenFile, '');
  await waitUntil(
    'the token to lapse',
    async () => (await breakGlass.send(`${V1}/top`)).status !== 200,
  );
  assert.ok(!(proxy.logLines.join() + readFileSync(accessLog, 'utf8')).includes(BREAK_GLASS));
});
