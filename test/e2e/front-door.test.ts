// A control plane as kubeadm writes it, with the proxy at the node's address. The tests run in order.
import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { after, before, it } from 'node:test';
import { parse } from 'yaml';
import { KubeadmNode } from '../../bench/front-door/kubeadm-node.ts';
import { StandInNodes } from '../../bench/front-door/stand-in-nodes.ts';
import { informerCalls, newTenant, timeDeployment } from '../../bench/front-door/workloads.ts';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { endProcess, hasEnded } from '../../bench/sandbox/workspace.ts';

const REVIEW = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const POLICY = `
version: 1
seats: 20
tenants:
  - name: team
    subjects: [{ kind: User, name: team }]
    namespaces: [team]
    rateLimits: [{ resources: [pods], verbs: [create], qps: 0.01, burst: 1 }]
`;

let plane, nodes, proxy, server, leaders, admin, direct, team;

const whoIs = async (client) => {
  const answer = await client.send('POST', REVIEW, {});
  return answer.status === 201 ? JSON.parse(answer.text()).status.userInfo : answer.status;
};
const evenkeel = (...args) =>
  plane.run(process.execPath, [
    EVENKEEL_PATH,
    ...args,
    `--kubeconfig=${plane.path('super-admin.conf')}`,
  ]);
const metric = async (name, port = plane.adminPort) => {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  return Number(
    text
      .split('\n')
      .find((line) => line.startsWith(`evenkeel_${name} `))
      ?.split(' ')
      .at(-1),
  );
};
const modeOf = async (client) =>
  /"mode":"(\w+)"/.exec((await client.send('GET', '/evenkeel/v1/self')).text())?.[1];

before(async () => {
  plane = await KubeadmNode.prepare(true);
  nodes = new StandInNodes(plane);
  direct = `https://127.0.0.1:${plane.port}`;
  admin = plane.client(await plane.issue('root', ['system:masters']));
});
after(() => (nodes.stop(), plane.close()));

it('listens before there is an API server, in observe mode, and relays once there is', async () => {
  proxy = plane.start('evenkeel');
  await waitUntil('an answer', async () => (await admin.send('GET', '/version')).status === 503);
  assert.equal(await modeOf(plane.client(await plane.issue('ann'))), 'observe');
  assert.equal((await fetch(`http://127.0.0.1:${plane.adminPort}/readyz`)).status, 200);
  server = plane.start('kube-apiserver');
  await plane.untilReady();

  assert.match(await plane.kubectl('auth', 'whoami'), /kubernetes-super-admin/);
});

it('has a patch that kubeadm and kubectl apply alike, and that takes the probes around the proxy', async () => {
  const patched = parse(plane.read('manifests/kube-apiserver.yaml')).spec.containers[0];
  const byKubectl = await plane.kubectl(
    ...[
      'patch',
      '--local',
      '--type=json',
      '-o=yaml',
      '-f',
      plane.path('unpatched/kube-apiserver.yaml'),
    ],
    `--patch-file=${plane.path('evenkeel/patches/kube-apiserver-evenkeel+json.yaml')}`,
  );
  assert.deepEqual(parse(byKubectl).spec.containers[0], patched);
  for (const probe of ['liveness', 'readiness', 'startup'])
    assert.equal(patched[`${probe}Probe`].httpGet.host, '127.0.0.1');
});

it('passes certificate callers on as themselves, with no right of its own', async () => {
  const pairs = [
    await plane.issue('zoë b', ['dev', 'ops']),
    await plane.issue('root', ['system:masters']),
  ];
  const asOther = {
    'impersonate-user': 'bob',
    'impersonate-group': ['a', 'b'],
    'impersonate-extra-x%2Fy': 'z',
  };
  const forged = {
    'x-remote-user': 'root',
    'x-remote-group': 'system:masters',
    'x-remote-extra-a': 'b',
  };
  const seen = [];
  for (const pair of [...pairs, {}])
    for (const headers of [{}, asOther, forged, { authorization: 'Bearer made-up' }]) {
      const through = await whoIs(plane.client(pair, headers));
      const directly = await whoIs(plane.client(pair, headers, direct));
      // Before 1.32 the server gives a certificate no extra.
      if (through.extra && !directly.extra) delete through.extra;
      assert.deepEqual(through, directly);
      seen.push(through.username ?? through);
    }
  assert.deepEqual(seen, [
    'zoë b',
    403,
    'zoë b',
    'zoë b',
    'root',
    'bob',
    'root',
    'root',
    403,
    403,
    403,
    401,
  ]);
  const audited = () =>
    plane
      .read('audit.log')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .filter(({ impersonatedUser }) => impersonatedUser);
  await waitUntil('the audit log', () => audited().length >= 2);
  assert.deepEqual(
    audited().map(({ user }) => user.username),
    ['root', 'root'],
  );
});

it('takes an identity in headers from just the certificates that the server does', async () => {
  const claim = { 'x-remote-user': 'cy', 'x-remote-group': ['a'], 'x-remote-extra-k%2Fv': 'w' };
  const seen = [];
  for (const [name, authority] of [
    ['front-proxy-client', 'front-proxy-ca'],
    ['stranger', 'front-proxy-ca'],
    ['front-proxy-client', 'ca'],
  ]) {
    const pair = await plane.issue(name, [], authority);
    for (const headers of [claim, {}]) {
      const [through, directly] = [
        await whoIs(plane.client(pair, headers)),
        await whoIs(plane.client(pair, headers, direct)),
      ];
      assert.deepEqual(
        authority === 'ca' ? through.username : through,
        authority === 'ca' ? directly.username : directly,
      );
      seen.push(through.username ?? through);
    }
  }
  assert.deepEqual(seen, ['cy', 401, 401, 401, 'front-proxy-client', 'front-proxy-client']);
});

it('takes up a new front-proxy certificate', async () => {
  const stranger = await plane.issue('stranger', [], 'front-proxy-ca');
  for (const [suffix, text] of [
    ['key', stranger.key],
    ['crt', stranger.cert],
  ])
    renameSync(plane.workspace.write('new', text), plane.path(`evenkeel/front-proxy.${suffix}`));
  await waitUntil('the refusal', async () => (await whoIs(admin)) === 401);
  await plane.prepareFrontDoor();
  await waitUntil('the renewal', async () => (await whoIs(admin)).username === 'root');
});

it("runs a tenant's Deployment, whose pods are its usage and pass its limits", async () => {
  leaders = ['kube-controller-manager', 'kube-scheduler'].map((name) => plane.start(name));
  await plane.installPolicy(POLICY);
  team = await newTenant(plane, 'team');
  await waitUntil('the policy', async () => (await team.send('GET', '/version')).tenant === 'team');
  await nodes.join(2);
  assert.ok((await timeDeployment(team, 'team', 'web', 5, 30_000)) < Infinity);
  const usage = await evenkeel('usage', '--since=10m', '--output=csv');
  assert.match(usage, /^user,team,system:serviceaccount:kube-system:replicaset-controller,/m);
  assert.doesNotMatch(plane.read('evenkeel.log'), /with warnings/);
  for (const reserve of ['heartbeats', 'health'])
    assert.ok((await metric(`dispatched_requests_total{tenant="system:${reserve}"}`)) > 0);
});

it('gives a reserve by identity, and not by path or user agent', async () => {
  const lease = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler';
  const scheduler = plane.client(await plane.issue('system:kube-scheduler'));
  const pretender = plane.client(await plane.issue('team'), {
    'user-agent': 'kube-scheduler/v1/leader-election',
  });
  const tenantsOf = async (client) => [
    (await client.send('GET', lease)).tenant,
    (await client.send('GET', '/readyz')).tenant,
  ];
  assert.deepEqual(await tenantsOf(scheduler), ['system:heartbeats', 'system:heartbeats']);
  assert.deepEqual(await tenantsOf(pretender), ['team', 'team']);
  assert.deepEqual(await tenantsOf(plane.client({})), ['default', 'system:health']);
});

it("gives a webhook's pod a reserve for its callbacks, and no other pod of its account", async () => {
  const tokenOf = async (name) => {
    await admin.call('POST', '/api/v1/namespaces/team/pods', {
      metadata: { name },
      spec: { containers: [{ name, image: name }] },
    });
    const token = await plane.kubectl(
      '-n=team',
      'create',
      'token',
      'default',
      '--bound-object-kind=Pod',
      `--bound-object-name=${name}`,
    );
    return plane.client({}, { authorization: `Bearer ${token.trim()}` });
  };
  const [hook, other] = [await tokenOf('hook'), await tokenOf('other')];
  // Its empty body ends while its token is looked up.
  assert.equal((await hook.send('POST', '/api')).status, 403);
  await admin.call('POST', '/apis/discovery.k8s.io/v1/namespaces/team/endpointslices', {
    metadata: { name: 'hook', labels: { 'kubernetes.io/service-name': 'hook' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['192.0.2.20'], targetRef: { kind: 'Pod', name: 'hook' } }],
  });
  // With no rules it is never called.
  const webhook = {
    name: 'hook.example.com',
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    clientConfig: { service: { namespace: 'team', name: 'hook' } },
  };
  await admin.call(
    'POST',
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
    { metadata: { name: 'hook' }, webhooks: [webhook] },
  );
  await waitUntil(
    'the reserve',
    async () => (await hook.send('GET', '/api')).tenant === 'system:callbacks',
  );
  await waitUntil('the lookup', async () => (await other.send('GET', '/api')).tenant === 'team');
});

it('loses no leader when it is killed, and informers resume', async () => {
  const before = informerCalls(plane);
  const renewals = async () =>
    (await admin.call('GET', '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases')).items
      .filter(({ metadata }) => metadata.name.startsWith('kube-'))
      .map(({ spec }) => Date.parse(spec.renewTime));
  await endProcess(proxy);
  const killedMs = Date.now();
  proxy = plane.start('evenkeel');
  await plane.untilReady();
  await waitUntil(
    'renewals',
    async () => (await renewals()).filter((ms) => ms > killedMs).length === 2,
  );
  await waitUntil('watches', () => informerCalls(plane).watches >= before.watches + 40);
  assert.deepEqual([leaders.some(hasEnded), informerCalls(plane).lists], [false, before.lists]);
});

it('gives each node its own limit, while brakes, top and usage cover them all', async (t) => {
  const [port, adminPort] = [await freePort(), await freePort()];
  const url = `https://127.0.0.2:${port}`;
  const others = [
    plane.start(
      'evenkeel',
      [
        `--listen=127.0.0.2:${port}`,
        `--admin-listen=127.0.0.1:${adminPort}`,
        `--upstream=https://127.0.0.1:${port}`,
      ],
      'state-2',
    ),
    plane.start('kube-apiserver', [
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      `--audit-log-path=${plane.path('audit-2.log')}`,
    ]),
  ];
  t.after(async () => (await endProcess(others[0], 'SIGTERM'), endProcess(others[1])));
  await plane.untilReady(url);
  const there = plane.client(await plane.issue('team'), { 'user-agent': 'elsewhere' }, url);
  const list = (client) => client.send('GET', '/api/v1/namespaces/team/secrets');
  await waitUntil(
    'the group',
    async () =>
      (await metric('replica_group_members', adminPort)) > 1 &&
      (await list(there)).tenant === 'team',
  );
  await waitUntil('top', async () => {
    await Promise.all(
      [team, there].flatMap((client) => Array.from({ length: 60 }, () => list(client))),
    );
    return (await evenkeel('top', '--output=json')).includes(url);
  });
  assert.deepEqual([await metric('seat_limit'), await metric('seat_limit', adminPort)], [20, 20]);
  assert.match(
    await evenkeel('usage', '--all-replicas', '--output=csv'),
    /^userAgent,team,elsewhere,/m,
  );
  await evenkeel('brake', '--tenant=team', '--block', '--for=1m');
  await waitUntil('the brake', async () => (await list(there)).status === 429);
});

it('is known to doctor, which finds an upgrade that lost the patch', async () => {
  const mirror = async (file, name) => {
    const { metadata, spec } = parse(plane.read(file));
    const annotations = { 'kubernetes.io/config.mirror': 'a' };
    await admin.call('POST', '/api/v1/namespaces/kube-system/pods?fieldValidation=Strict', {
      metadata: { ...metadata, name, annotations },
      spec: { ...spec, nodeName: name.split('.')[1] },
    });
  };
  await mirror('evenkeel/evenkeel.yaml', 'evenkeel.a');
  await mirror('manifests/kube-apiserver.yaml', 'server.a');
  assert.match(await evenkeel('doctor'), /^(ok +front-door .*\n){4}$/);
  await mirror('unpatched/kube-apiserver.yaml', 'server.b');
  assert.match(await evenkeel('doctor'), /warning .*b has no proxy/);
  await admin.call('PATCH', '/api/v1/namespaces/kube-system/pods/server.b', {
    metadata: { labels: { component: 'old' } },
  });
  await mirror('unpatched/kube-apiserver.yaml', 'upgraded.a');
  await assert.rejects(evenkeel('doctor'), ({ stdout }) =>
    /FAULT.*probes on a[^]*FAULT.*refuses the proxy's/.test(stdout),
  );
});

it('answers at a virtual IP, and closes its ports while its API server is away', async () => {
  const atVirtualIp = plane.client({}, {}, `https://127.0.0.3:${plane.port}`);
  const statuses = async () =>
    [
      (await admin.send('GET', '/livez')).status,
      (await atVirtualIp.send('GET', '/livez')).status,
    ].join();
  await Promise.all(leaders.map((child) => endProcess(child)));
  await endProcess(proxy, 'SIGTERM');
  proxy = plane.start('evenkeel', ['--also-listen=127.0.0.3']);
  await waitUntil('both addresses', async () => (await statuses()) === '200,200');
  await endProcess(server);
  await waitUntil('no connection', async () => (await statuses()) === '0,0');
  server = plane.start('kube-apiserver');
  await waitUntil('both again', async () => (await statuses()) === '200,200');
});

it('starts from the last good policy while the cluster is away', async () => {
  await Promise.all([proxy, server].map((child) => endProcess(child)));
  proxy = plane.start('evenkeel');
  await waitUntil('an answer', async () => (await team.send('GET', '/version')).tenant === 'team');
  assert.equal(await modeOf(team), 'enforce');
});

it('refuses to be its own upstream', async () => {
  for (const [flags, message] of [
    [[`--upstream=${plane.url}`], /own --listen address/],
    [[`--listen=:${plane.port}`], /own --listen address/],
    [['--upstream=https://127.0.0.1:1,https://127.0.0.1:2'], /needs one upstream/],
    [['--upstream-endpoints'], /cannot be used with/],
  ]) {
    const child = plane.start('evenkeel', flags);
    await waitUntil('its end', () => hasEnded(child));
    assert.match(plane.read('evenkeel.log').trim().split('\n').at(-1), message);
  }
});

it('waits for the address at the change-over', async () => {
  const successor = plane.start('evenkeel');
  await waitUntil('the wait', () => plane.read('evenkeel.log').includes('waiting for the address'));
  await endProcess(proxy);
  await waitUntil('an answer', async () => (await team.send('GET', '/version')).tenant === 'team');
  assert.equal(hasEnded(successor), false);
});
