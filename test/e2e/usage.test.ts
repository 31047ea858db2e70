import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { create, read } from '../support/cluster/cluster.ts';
import { locatePrometheus } from '../support/prometheus.ts';
import { startTestProxy } from '../support/proxy.ts';

const ROBOT = 'system:serviceaccount:red-dev:robot';
const MAPS = '/api/v1/namespaces/red-dev/configmaps';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

let sandbox, proxy, second, policy, robotToken, accessLog;

const inWorkspace = (name: string) => join(sandbox.workspace.directory, name);
const run = (args: string[], kubeconfig: string, input?) =>
  new Promise((resolve) => {
    const env = { KUBECONFIG: kubeconfig, HOME: sandbox.workspace.directory };
    const child = execFile(
      process.execPath,
      [EVENKEEL_PATH, ...args],
      { env },
      (_, stdout, stderr) =>
        resolve({
          status: child.exitCode,
          stdout,
          stderr,
          json: () => JSON.parse(stdout || assert.fail(stderr)),
        }),
    );
    child.stdin.end(input);
  });
const as = (user: string, ...args: string[]) => run(args, sandbox.kubeconfigFor(user, proxy.url));
const start = (name: string) =>
  startTestProxy(sandbox, {
    flags: [
      '--policy-configmap=default/policy',
      '--replica-group=default/proxy',
      `--history-dir=${inWorkspace(name)}`,
      `--access-log=${inWorkspace(`${name}.log`)}`,
    ],
  });
async function send(through, user, path: string, count: number, userAgent = 'tool/1') {
  const client = through.client(user);
  const statuses = [];
  while (statuses.length < count)
    statuses.push((await client.send(path, { headers: { 'user-agent': userAgent } })).status);
  client.close();
  return statuses;
}
const robot = (through, count: number) =>
  send(through, { token: robotToken }, MAPS, count, 'runaway/2');
const requestsOf = ({ tenants }, ...names) =>
  names.map((name) => tenants.find(({ tenant }) => tenant === name)?.requests);
const eventsOf = async (reason: string) =>
  (await read(sandbox, '/api/v1/namespaces/default/events')).items.filter(
    (each) => each.reason === reason,
  );
const setPolicy = (text: string) =>
  sandbox.request('PATCH', '/api/v1/namespaces/default/configmaps/policy', {
    data: { 'policy.yaml': text },
  });

before(async () => {
  const users = [
    { name: 'ann', groups: ['red'] },
    { name: 'bob', groups: ['blue'] },
    { name: 'eve' },
    { name: 'max' },
  ];
  sandbox = await startSandbox({ users, audit: true });
  for (const name of ['red-dev', 'red-prod', 'blue', 'green']) {
    const [team] = name.split('-');
    await create(sandbox, '/api/v1/namespaces', { metadata: { name, labels: { team } } });
    await create(sandbox, `${RBAC}/namespaces/${name}/rolebindings`, {
      metadata: { name: 'team' },
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [
        { kind: 'Group', name: team },
        { kind: 'Group', name: 'sre' },
        { kind: 'ServiceAccount', name: 'robot', namespace: name },
      ],
    });
  }
  const red = '/api/v1/namespaces/red-dev';
  await create(sandbox, `${red}/serviceaccounts`, { metadata: { name: 'robot' } });
  await create(sandbox, `${red}/pods`, {
    metadata: { name: 'robot-7' },
    spec: { serviceAccountName: 'robot', containers: [{ name: 'a', image: 'a' }] },
  });
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: 'robot-7' };
  robotToken = (
    await create(sandbox, `${red}/serviceaccounts/robot/token`, { spec: { boundObjectRef } })
  ).status.token;
  accessLog = inWorkspace('one.log');
});
after(() => sandbox?.stop());

it('drafts a policy from the cluster with reads alone, which check finds to fit', async () => {
  const drafted = await run(['init'], sandbox.adminKubeconfig);
  policy = drafted.stdout;
  assert.match(
    policy,
    /mode: observe[^]*namespaceLabel: team[^]*name: red[^]*Group sre, in 4 namespaces/,
    drafted.stderr,
  );
  const verbs = readFileSync(sandbox.auditLogPath, 'utf8')
    .split('\n')
    .filter((line) => line.includes('"userAgent":"evenkeel"'))
    .map((line) => JSON.parse(line).verb);
  assert.deepEqual([...new Set(verbs)], ['list']);

  const check = (text: string) =>
    run(['check', '-', '--cluster', '--strict'], sandbox.adminKubeconfig, text);
  assert.deepEqual(await check(policy).then(({ status, stderr }) => [status, stderr]), [0, '']);
  const misspelt = await check(policy.replace('Group, name: blue', 'Group, name: bleu'));
  assert.equal(misspelt.status, 1);
  assert.match(misspelt.stderr, /^<stdin>:\d+: warning: .* the nearest is "blue"\n$/);

  await create(sandbox, '/api/v1/namespaces/default/configmaps', {
    metadata: { name: 'policy' },
    data: { 'policy.yaml': policy },
  });
  [proxy, second] = await Promise.all([start('one'), start('two')]);
});

it('ranks users across tenants and names their pods, and shows a team only its own', async () => {
  await Promise.all([
    robot(proxy, 30),
    send(proxy, 'bob', '/api/v1/namespaces/blue/secrets', 5),
    send(proxy, 'eve', '/api', 3),
    send(proxy, 'max', '/api', 2),
  ]);
  assert.match(
    (await as('admin', 'top', '--users')).stdout,
    new RegExp(`USER\n[^]* ${ROBOT}\n[^]*POD\n.* robot-7 of ${ROBOT}\n`),
  );
  const usersSeenBy = async (user: string) => {
    const client = proxy.client(user);
    return (await client.send('/evenkeel/v1/self').finally(() => client.close()))
      .json()
      .costliest.users.map(({ name }) => name);
  };
  assert.deepEqual(await Promise.all(['ann', 'bob', 'eve'].map(usersSeenBy)), [
    [ROBOT],
    ['bob'],
    ['eve'],
  ]);
});

it("reports a group's history, also after a restart, and says which replica it lacks", async () => {
  await robot(second, 10);
  await proxy.stop('SIGTERM');
  proxy = await start('one');
  await robot(proxy, 2);
  const usage = async (user: string, ...flags) =>
    (await as(user, 'usage', '--since=1h', '-ojson', ...flags)).json();
  const whole = await usage('admin', '--all-replicas');
  assert.deepEqual(requestsOf(whole, 'red', 'blue', 'default'), [42, 5, 5]);
  const red = whole.tenants.find(({ tenant }) => tenant === 'red');
  assert.deepEqual(
    [red.users[0].user, red.users[0].requests, red.requestKinds[0].kind],
    [ROBOT, 42, 'list configmaps'],
  );
  assert.ok(red.workSeconds > 0 && whole.gaps.length >= 2);
  assert.match((await usage('admin')).notes.join(), /served is missing/);

  const usersOf = ({ tenants }) => tenants.flatMap(({ users }) => users.map(({ user }) => user));
  assert.deepEqual(await Promise.all(['ann', 'eve'].map((user) => usage(user).then(usersOf))), [
    [ROBOT],
    ['eve'],
  ]);
});

it("counts the same requests in the server's audit log", async () => {
  const args = [
    'usage',
    '--audit-log',
    '-',
    '--policy',
    sandbox.workspace.write('drafted.yaml', policy),
    '--cluster',
    '-ojson',
  ];
  const report = (
    await run(args, sandbox.adminKubeconfig, gzipSync(readFileSync(sandbox.auditLogPath)))
  ).json();
  const kindsOf = (name: string) =>
    report.tenants
      .find(({ tenant }) => tenant === name)
      .requestKinds.filter(({ kind }) => kind.startsWith('list'));
  assert.deepEqual(
    ['red', 'blue'].flatMap(kindsOf).map(({ kind, requests }) => `${kind} ${requests}`),
    ['list configmaps 42', 'list secrets 5'],
  );
  assert.equal(report.isEstimate, true);
  // Work is estimated from durations, which vary with the machine's load.
  for (const tenant of report.tenants) tenant.workSeconds = tenant.tenant === 'red' ? 9 : 1;
  const proposal = await run(
    ['init', `--usage=${sandbox.workspace.write('usage.json', JSON.stringify(report))}`],
    sandbox.adminKubeconfig,
  );
  assert.match(proposal.stdout, /name: red .*\n +shares: \d+ # its work was/);
});

it('reads the same report from a real Prometheus', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const scrape = {
    job_name: 'evenkeel',
    scrape_interval: '1s',
    static_configs: [{ targets: [new URL(proxy.adminUrl).host] }],
  };
  const config = sandbox.workspace.write(
    'prometheus.yaml',
    JSON.stringify({ scrape_configs: [scrape] }),
  );
  sandbox.workspace.spawn(
    locatePrometheus('prometheus'),
    [
      `--config.file=${config}`,
      `--storage.tsdb.path=${inWorkspace('tsdb')}`,
      `--web.listen-address=${address}`,
    ],
    { stdio: 'ignore' },
  );
  async function scrapes() {
    const answer = await fetch(`http://${address}/api/v1/query?query=count_over_time(up[1h])`)
      .then(
        (each) => each.json(),
        () => undefined,
      )
      .catch(() => undefined);
    return Number(answer?.data?.result[0]?.value[1] ?? 0);
  }
  await waitUntil('two scrapes', async () => (await scrapes()) >= 2);
  await robot(proxy, 40);
  const wanted = (await scrapes()) + 2;
  await waitUntil('two more', async () => (await scrapes()) >= wanted);
  const usage = (...flags) =>
    run(['usage', `--prometheus=${address}`, '--since=1h', '-ojson', ...flags], '');
  const { tenants, gaps } = (await usage()).json();
  const { requests, workSeconds, users } = tenants.find(({ tenant }) => tenant === 'red');
  // `increase` extrapolates by up to a scrape at each end, which is much of so short a history.
  assert.ok(requests >= 40 && requests <= 80 && workSeconds > 0, JSON.stringify(tenants));
  assert.ok(users[0].user === ROBOT && users[0].requests >= 40 && gaps.length === 1);
  assert.match((await usage('--selector=job="other"')).stderr, /no metrics of Evenkeel/);
});

it('tries a brake without setting it, resolves names, and warns of those that match nothing', async () => {
  const tried = await as(
    'admin',
    'brake',
    'set',
    '--serviceaccount=red-dev:robot',
    '--resource=cm,Deployment.apps',
    '--dry-run',
    '-ojson',
  );
  const { requests, resources, warnings, dangers } = tried.json();
  assert.deepEqual(
    [requests, resources, warnings, dangers],
    [42, ['configmaps', 'deployments.apps'], [], []],
  );
  const { stderr } = await as(
    'admin',
    'brake',
    'set',
    `--user=${ROBOT}s`,
    '--user-agent=runway',
    '--resource=configmapz',
    '-nred-de',
    '--dry-run',
  );
  assert.deepEqual(
    [...stderr.matchAll(/nearest is "(.*)"/g)].map(([, name]) => name),
    ['configmaps', ROBOT, 'runaway', 'red-dev'],
  );
  assert.equal(await proxy.metric('brakes_active'), 0);
});

it('asks on a terminal before a brake holds system, everyone or its author, and else warns', async (t) => {
  const command = `${process.execPath} ${EVENKEEL_PATH} brake set --user=admin --qps=1000 --for=1m`;
  const terminal = startProgram(t, sandbox, ['script', '-qec', command, '/dev/null'], {
    KUBECONFIG: sandbox.kubeconfigFor('admin', proxy.url),
  });
  await terminal.untilPrinted(/your own requests[^]*all the same\?/);
  terminal.stdin.write('n\n');
  assert.equal((await terminal.ended).status, 1);
  assert.equal(await proxy.metric('brakes_active'), 0);
  for (const [flag, danger] of [
    ['--user=*', /hold everyone/],
    ['--tenant=system', /hold the tenant system/],
  ])
    assert.match(
      (await as('admin', 'brake', 'set', flag, '--qps=1000', '--for=1m')).stderr,
      danger,
    );
  assert.match((await as('admin', 'brake', 'lift', '--all')).stdout, /^Lifted b-\w+, b-\w+\n/);
  assert.equal(await proxy.metric('brakes_active'), 0);
});

it("tells of a brake in an Event, the access log, and the team's own view", async () => {
  const { id } = (
    await as(
      'admin',
      'brake',
      'set',
      '--tenant=red',
      '--user-agent=runaway',
      '--resource=configmap',
      '--block',
      '--for=5m',
      '-ojson',
    )
  ).json();
  assert.deepEqual(await robot(proxy, 1), [429]);
  await waitUntil('the log line', () =>
    readFileSync(accessLog, 'utf8').includes(`"reason":"brake","brake":"${id}"`),
  );
  await waitUntil('the Event', async () =>
    (await eventsOf('BrakeSet')).some(
      ({ message, involvedObject }) => message.includes(id) && involvedObject.name === 'policy',
    ),
  );
  const [own, neighbour] = await Promise.all(
    ['ann', 'bob'].map((user) => as(user, 'usage', '--since=1h')),
  );
  assert.deepEqual(
    [own.stdout.includes(id), neighbour.stdout.includes(id), neighbour.status],
    [true, false, 0],
  );
});

it('tells of a change, of warnings, of the loss of most tenants, and of a rejection', async () => {
  await setPolicy('{version: 1, defaults: {rateLimits: [{qps: 1000}]}}');
  for (const [reason, type, pattern] of [
    ['PolicyChanged', 'Normal', /3 removed; mode observe -> enforce/],
    ['TenantsRemoved', 'Warning', /removes 3 of 3 tenants/],
    ['PolicyWarning', 'Warning', /defaults.rateLimits also limit system/],
  ]) {
    const event = await waitUntil(reason, async () => (await eventsOf(reason))[0]);
    assert.equal(event.type, type);
    assert.match(event.message, pattern);
  }
  await setPolicy('tenats: []');
  await waitUntil('top to say so', async () =>
    /the policy of 2\S+Z was rejected/.test((await as('admin', 'top')).stdout),
  );
  assert.match(
    (await as('admin', 'usage', '-ohtml')).stdout,
    /policy was rejected[^]*policy was changed[^]*set the brake/,
  );
});
