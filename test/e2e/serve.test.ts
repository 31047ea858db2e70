import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { after, before, describe, it } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { WebSocket } from 'ws';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { startSandbox, type Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { createClient, PROTOCOLS, type Client } from '../support/clients/client.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';

const POLICY = `
version: 1
tenants:
  - {name: team-a, subjects: [{kind: Group, name: team-a}]}
  - {name: team-b, subjects: [{kind: User, name: bob}], limits: {watches: 1}}
`;
const CONFIGMAPS = '/api/v1/namespaces/default/configmaps';
const JSON_BODY = { 'content-type': 'application/json' };

let sandbox: Sandbox;
let proxy: TestProxy;

const configMap = (name, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const watchOf = (name) => `${CONFIGMAPS}?watch=1&fieldSelector=metadata.name%3D${name}`;
const untilGauge = (name, value, of = proxy) =>
  waitUntil(`${name} to be ${value}`, async () => (await of.metric(name)) === value, 20_000);

function collect(stream) {
  let text = '';
  stream.on('data', (chunk) => (text += chunk));
  return () => text;
}

async function kubectl(args, more?) {
  const { status, stdout, stderr } = await proxy.kubectl('alice', args, more);
  assert.equal(status, 0, stderr);
  return stdout;
}

before(async () => {
  sandbox = await startSandbox({
    audit: true,
    users: [{ name: 'alice', groups: ['team-a'] }, { name: 'bob' }, { name: 'nobody' }],
  });
  await sandbox.request('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: 'testers' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: ['alice', 'bob'].map((name) => ({ kind: 'User', name })),
  });
  proxy = await startTestProxy(sandbox, { policy: POLICY });
});
after(() => sandbox.stop());

describe('kubectl', () => {
  it('applies, gets, edits and deletes, and a watch sees each step', async () => {
    const watcher = sandbox.workspace.spawn(
      sandbox.programPath('kubectl'),
      [
        `--kubeconfig=${sandbox.kubeconfigFor('alice', proxy.url)}`,
        `--cache-dir=${sandbox.workspace.directory}/watcher-cache`,
        ...['get', 'configmaps', '-w', '--output-watch-events'],
      ],
      { stdio: ['ignore', 'pipe', 'ignore'] },
    );
    const watched = collect(watcher.stdout);
    await untilGauge('current_watches', 1);

    const input = JSON.stringify(configMap('colours', { sky: 'grey' }));
    assert.match(await kubectl(['apply', '-f', '-'], { input }), /colours created/);
    await kubectl(['edit', 'configmap', 'colours'], {
      env: { KUBE_EDITOR: 'sed -i.bak s/grey/blue/' },
    });
    assert.equal(await kubectl(['get', 'cm', 'colours', '-o', 'jsonpath={.data.sky}']), 'blue');
    assert.match(await kubectl(['delete', 'configmap', 'colours']), /deleted/);

    await waitUntil('the events', () =>
      /ADDED +colours.*MODIFIED +colours.*DELETED +colours/s.test(watched()),
    );
    watcher.kill();
    await untilGauge('current_watches', 0);
  });

  it('explains a field, and knows who is calling', async () => {
    assert.match(await kubectl(['explain', 'configmap.data']), /configuration data/);
    assert.match(await kubectl(['auth', 'whoami']), /Username +alice.*team-a/s);
  });
});

for (const protocol of PROTOCOLS) {
  describe(protocol, () => {
    const suffix = protocol.replace(/\W/g, '');
    let alice: Client;
    let direct: Client;
    before(() => {
      alice = proxy.client('alice', protocol);
      direct = createClient(sandbox.url, protocol, {
        ca: sandbox.ca,
        token: sandbox.tokenOf('alice'),
      });
    });
    after(() => [alice, direct].forEach((client) => client.close()));

    it('names the tenant and the wait in a response, and counts it', async () => {
      const labels = { tenant: 'team-a' };
      const before = await proxy.metric('dispatched_requests_total', labels);
      const response = await alice.send('/api/v1/namespaces/default');
      assert.equal(response.json().metadata.name, 'default');
      assert.equal(response.header('x-evenkeel-tenant'), 'team-a');
      assert.match(response.header('server-timing'), /^queue;dur=\d+(\.\d)?$/);
      assert.equal(await proxy.metric('dispatched_requests_total', labels), before + 1);
      assert.equal(await proxy.metric('request_execution_seconds_count', labels), before + 1);
    });

    it('passes gzip and protobuf as the server sends them', async () => {
      const name = `large-${suffix}`;
      await sandbox.request('POST', CONFIGMAPS, configMap(name, { text: 'ebb '.repeat(100_000) }));
      const ask = {
        headers: { accept: 'application/vnd.kubernetes.protobuf', 'accept-encoding': 'gzip' },
      };
      const response = await alice.send(`${CONFIGMAPS}/${name}`, ask);
      assert.equal(response.header('content-encoding'), 'gzip');
      assert.equal(gunzipSync(response.bytes).subarray(0, 3).toString(), 'k8s');
      assert.deepEqual(response.bytes, (await direct.send(`${CONFIGMAPS}/${name}`, ask)).bytes);
    });

    it('draws the body limit where the server does', async () => {
      for (const [bytes, status] of [
        [3 * 2 ** 20, 201],
        [3 * 2 ** 20 + 1, 413],
      ]) {
        const body = JSON.stringify(configMap('padded')).padEnd(bytes);
        for (const client of [direct, alice]) {
          const response = await client.send(`${CONFIGMAPS}?dryRun=All`, {
            method: 'POST',
            headers: JSON_BODY,
            body,
          });
          assert.equal(response.status, status);
        }
      }
    });

    it('answers a quiet watch at once, then passes each event', async () => {
      const name = `watched-${suffix}`;
      const { head, leave } = alice.start(watchOf(name));
      const events = collect((await head).body);
      await sandbox.request('POST', CONFIGMAPS, configMap(name));
      await waitUntil('the event', () => events().endsWith('\n'));
      assert.equal(JSON.parse(events()).type, 'ADDED');
      leave();
      await untilGauge('current_watches', 0);
    });

    it('ends a watch cleanly when the server does', async () => {
      const response = await alice.send(`${watchOf('absent')}&timeoutSeconds=1`);
      assert.equal(response.status, 200);
    });

    it('shows the source address in the audit log', async (t) => {
      const client = proxy.client({ token: sandbox.tokenOf('alice') }, protocol);
      t.after(() => client.close());
      const response = await client.send('/version', {
        headers: { 'x-forwarded-for': ['192.0.2.1', '192.0.2.2'] },
      });
      const line = await waitUntil('the audit event', () =>
        readFileSync(sandbox.auditLogPath, 'utf8')
          .split('\n')
          .find((text) => text.includes(response.header('audit-id'))),
      );
      assert.deepEqual(JSON.parse(line).sourceIPs, ['192.0.2.1', '192.0.2.2', '127.0.0.1']);
    });
  });
}

describe('watches', () => {
  it('serves short requests beside more watches than one connection carries', async (t) => {
    const alice = proxy.client('alice');
    t.after(() => alice.close());
    const responses = await Promise.all(
      Array.from({ length: 130 }, () => alice.open(watchOf('crowd'))),
    );
    const events = responses.map(({ body }) => collect(body));
    const body = JSON.stringify(configMap('crowd'));
    assert.equal(
      (await alice.send(CONFIGMAPS, { method: 'POST', headers: JSON_BODY, body })).status,
      201,
    );
    await waitUntil('every watch to hear', () => events.every((text) => text().includes('ADDED')));
    alice.close();
    await untilGauge('current_watches', 0);
  });

  it('tunnels a WebSocket watch, under the same identity, limit and metrics', async () => {
    const token = Buffer.from(sandbox.tokenOf('bob')).toString('base64url');
    const open = () =>
      new WebSocket(
        proxy.url + watchOf('tunnelled'),
        [`base64url.bearer.authorization.k8s.io.${token}`, 'base64.binary.k8s.io'],
        { ca: sandbox.ca, origin: 'https://localhost' },
      );
    const socket = open();
    const [[handshake]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
    assert.equal(handshake.headers['x-evenkeel-tenant'], 'team-b');
    const message = once(socket, 'message');
    await sandbox.request('POST', CONFIGMAPS, configMap('tunnelled'));
    assert.equal(JSON.parse((await message)[0]).object.metadata.name, 'tunnelled');

    const [, rejection] = await once(open(), 'unexpected-response');
    assert.equal(rejection.statusCode, 429);
    assert.match(JSON.parse(Buffer.concat(await rejection.toArray()).toString()).message, /team-b/);
    assert.equal(await proxy.metric('rejected_requests_total', { tenant: 'team-b' }), 1);

    socket.close();
    await untilGauge('current_watches', 0);
    assert.ok(!proxy.logLines.join().includes(token));
  });
});

describe('the process', () => {
  it('serves its health routes, logs JSON, and drops the series of a removed tenant', async () => {
    assert.equal((await fetch(`${proxy.adminUrl}/healthz`)).status, 200);
    assert.equal((await fetch(`${proxy.adminUrl}/other`)).status, 404);
    assert.equal(await proxy.metric('policy_last_reload_successful'), 1);
    assert.ok((await proxy.metric('seat_seconds_total', { tenant: 'team-b' })) > 0);
    for (const source of ['policy', 'namespaces']) {
      const heard = await proxy.metric('source_last_heard_timestamp_seconds', { source });
      assert.ok(Date.now() / 1000 - heard < 120);
    }

    writeFileSync(proxy.policyPath, 'version: 1\n');
    await waitUntil(
      'the series to go',
      async () => !(await proxy.metricsText()).includes('team-b'),
    );
    for (const line of proxy.logLines) assert.ok(JSON.parse(line).msg);
  });

  it('says in one line that its port is taken', async () => {
    const { host } = new URL(proxy.url);
    await assert.rejects(
      startTestProxy(sandbox, { flags: [`--listen=${host}`] }),
      /ended: error: cannot listen on \S+: the port is taken; .* with --listen$/,
    );
  });

  it('stays up but unready while the server is unreachable, and says why', async (t) => {
    const flags = [`--upstream=https://127.0.0.1:${await freePort()}`];
    const stranded = await startTestProxy(sandbox, { flags, waitForReady: false });
    await waitUntil('the advice', () =>
      stranded.logLines.some((line) => /check that the API server is up/.test(line)),
    );
    assert.equal((await fetch(`${stranded.adminUrl}/readyz`)).status, 503);

    const client = stranded.client('alice');
    t.after(() => client.close());
    const response = await client.send(CONFIGMAPS, { method: 'POST', body: '{}' });
    assert.equal(response.status, 503);
    assert.match(response.header('retry-after'), /^[1-3]$/);
    assert.equal(await stranded.stop('SIGTERM'), 0);
  });

  it('names the permission that it lacks', async () => {
    const kubeconfig = sandbox.kubeconfigFor('nobody');
    const powerless = await startTestProxy(sandbox, { kubeconfig, waitForReady: false });
    await waitUntil('the advice', () =>
      powerless.logLines.some((line) => /allow .* to list and watch namespaces/.test(line)),
    );
    await powerless.stop();
  });

  it('ends watches cleanly and loses no response on SIGTERM under load', async (t) => {
    const clients = PROTOCOLS.map((protocol) => proxy.client('alice', protocol));
    t.after(() => clients.forEach((client) => client.close()));
    const watches = await Promise.all(
      clients.map((client) => client.open(`${CONFIGMAPS}?watch=1`)),
    );
    const watched = watches.map((watch) => watch.bytes());
    const lists = await Promise.all(
      clients.flatMap((client) => [1, 2, 3].map(() => client.open(CONFIGMAPS))),
    );

    const exitCode = proxy.stop('SIGTERM');
    await waitUntil(
      'readiness to fail',
      async () => (await fetch(`${proxy.adminUrl}/readyz`)).status === 503,
    );
    for (const list of lists)
      assert.equal(JSON.parse((await list.bytes()).toString()).kind, 'ConfigMapList');
    for (const bytes of await Promise.all(watched)) {
      for (const line of bytes.toString().split('\n').filter(Boolean))
        assert.ok(JSON.parse(line).type);
    }
    assert.equal(await exitCode, 0);
    assert.ok(proxy.logLines.some((line) => line.includes('"cutRequests":0')));
  });
});
