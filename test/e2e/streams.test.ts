import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { after, afterEach, before, describe, it } from 'node:test';
import { connect as connectTls } from 'node:tls';
import { WebSocket } from 'ws';
import { startSandbox, type Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { PROTOCOLS } from '../support/clients/client.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { POD, POD_PATH, startKubelet, type Kubelet } from '../support/cluster/kubelet.ts';
import { startTestProxy, type TestProxy } from '../support/proxy.ts';

const POLICY = `
version: 1
tenants:
  - {name: team-a, subjects: [{kind: Group, name: team-a}]}
  - {name: capped, subjects: [{kind: Group, name: capped}], limits: {watches: 3, streams: 2}}
`;
const CONFIGMAPS = '/api/v1/namespaces/default/configmaps';
const PAYLOAD = randomBytes(4 * 2 ** 20);
const PATIENCE = { timeout: 120_000 };
/** A WebSocket handshake is a GET and a SPDY one a POST, so the audit log's verb tells them apart. */
const VERB_OF = { WebSocket: 'get', SPDY: 'create' };

let sandbox: Sandbox;
let proxy: TestProxy;
let kubelet: Kubelet;
let minorVersion: number;
/** alice and bob have tokens; carol and dave have certificates. */
const credentials = {};

before(async () => {
  sandbox = await startSandbox({
    audit: true,
    users: [
      { name: 'alice', groups: ['team-a'] },
      { name: 'bob', groups: ['capped'] },
      { name: 'nobody' },
    ],
    // On by default from 1.30.
    serverFlags: ['--feature-gates=TranslateStreamCloseWebsocketRequests=true'],
  });
  await sandbox.request('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: 'testers' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: ['team-a', 'capped'].map((name) => ({ kind: 'Group', name })),
  });
  Object.assign(credentials, {
    alice: { token: sandbox.tokenOf('alice') },
    bob: { token: sandbox.tokenOf('bob') },
    carol: await sandbox.issueClientCertificate({ name: 'carol', groups: ['team-a'] }),
    dave: await sandbox.issueClientCertificate({ name: 'dave', groups: ['capped'] }),
  });
  minorVersion = parseInt(JSON.parse((await sandbox.request('GET', '/version')).text).minor);
  kubelet = await startKubelet(sandbox);
  proxy = await startTestProxy(sandbox, {
    policy: POLICY,
    flags: [`--client-ca-file=${sandbox.caPath}`],
  });
});
after(async () => {
  await sandbox.stop();
  kubelet.stop();
});

function kubectl(t, user, args, transport = 'WebSocket') {
  const usesWebSocket = String(transport === 'WebSocket');
  return startProgram(t, sandbox, [sandbox.programPath('kubectl'), ...args], {
    KUBECONFIG: sandbox.kubeconfigFor(credentials[user], proxy.url),
    KUBECTL_REMOTE_COMMAND_WEBSOCKETS: usesWebSocket,
    KUBECTL_PORT_FORWARD_WEBSOCKETS: usesWebSocket,
  });
}

async function succeeds(program) {
  const { status, stdout, stderr } = await program.ended;
  assert.equal(status, 0, stderr);
  return stdout;
}

async function echoes(program, line) {
  program.stdin.write(`${line}\n`);
  await program.untilPrinted(new RegExp(`^${line}$`, 'm'));
}

const untilGauge = (name, value, labels = {}) =>
  waitUntil(`${name} to be ${value}`, async () => (await proxy.metric(name, labels)) === value);

async function untilNothingIsOpen() {
  for (const gauge of ['streams', 'watches', 'executing_seats', 'inqueue_requests']) {
    await untilGauge(`current_${gauge}`, 0);
  }
  await waitUntil('the kubelet to be left alone', () => kubelet.openStreams() === 0);
}

/** Gives a function that lists, without repeats, the kinds of stream that the server has begun since. */
function auditStreams() {
  const offset = statSync(sandbox.auditLogPath).size;
  return () => {
    const lines = readFileSync(sandbox.auditLogPath).subarray(offset).toString().split('\n');
    const kinds = lines
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ stage, objectRef }) => stage === 'ResponseStarted' && objectRef?.name === POD)
      .map(({ user, impersonatedUser = user, verb, objectRef, responseStatus }) =>
        [impersonatedUser.username, verb, objectRef.subresource, responseStatus.code].join(' '),
      );
    return [...new Set(kinds)];
  };
}

const CALLERS = { alice: 'a token', carol: 'a client certificate' };
for (const [user, credential] of Object.entries(CALLERS)) {
  for (const [transport, verb] of Object.entries(VERB_OF)) {
    describe(`kubectl over ${transport}, with ${credential}`, PATIENCE, () => {
      const start = (t, ...args) => kubectl(t, user, args, transport);
      const only = (subresource) => [`${user} ${verb} ${subresource} 101`];

      it('execs with input, both outputs and an exit code', async (t) => {
        const audited = auditStreams();
        const script = 'cat; echo "$0" >&2; exit 7';
        const exec = start(t, 'exec', '-i', POD, '--', 'sh', '-c', script, 'a&b=c; ü%2F+');
        await echoes(exec, 'ping');
        assert.equal(await proxy.metric('current_streams', { tenant: 'team-a' }), 1);
        exec.stdin.end('last words');
        const { status, stdout, stderr } = await exec.ended;
        assert.deepEqual([status, stdout], [7, 'ping\nlast words']);
        assert.ok(stderr.includes('a&b=c; ü%2F+\n'), stderr);
        assert.deepEqual(audited(), only('exec'));
        await untilNothingIsOpen();
      });

      it('attaches, and lets go of the Pod when it is killed', async (t) => {
        const audited = auditStreams();
        const attach = start(t, 'attach', '-i', POD);
        await echoes(attach, 'one');
        await echoes(attach, 'two');
        assert.deepEqual(audited(), only('attach'));
        await attach.kill();
        await untilNothingIsOpen();
      });

      it('copies 4 MiB to the Pod and back', async (t) => {
        const audited = auditStreams();
        const [source, inPod, copy] = ['source', 'in-pod', 'copy'].map((name) =>
          join(sandbox.workspace.directory, `${name}-${user}-${transport}`),
        );
        writeFileSync(source, PAYLOAD);
        await succeeds(start(t, 'cp', source, `${POD}:${inPod}`));
        assert.ok(readFileSync(inPod).equals(PAYLOAD), 'the upload differs');
        await succeeds(start(t, 'cp', `${POD}:${inPod}`, copy));
        assert.ok(readFileSync(copy).equals(PAYLOAD), 'the download differs');
        assert.deepEqual(audited(), only('exec'));
        await untilNothingIsOpen();
      });

      it('forwards a port, for one connection after another', async (t) => {
        if (transport === 'WebSocket' && minorVersion < 31) {
          return t.skip('Kubernetes forwards ports over WebSocket from 1.31');
        }
        const audited = auditStreams();
        const forward = start(t, 'port-forward', '--address=127.0.0.1', POD, ':80');
        const [, port] = await forward.untilPrinted(/127\.0\.0\.1:(\d+) ->/);
        for (const bytes of [PAYLOAD, Buffer.from('again')]) {
          const echo = await connect(Number(port), '127.0.0.1').end(bytes).toArray();
          assert.ok(Buffer.concat(echo).equals(bytes), 'the echo differs');
        }
        assert.equal(await proxy.metric('current_streams', { tenant: 'team-a' }), 1);
        assert.deepEqual(audited(), only('portforward'));
        await forward.kill();
        await untilNothingIsOpen();
      });
    });
  }

  it(`kubectl follows a log to its end, with ${credential}`, PATIENCE, async (t) => {
    kubelet.writeLog(`before ${user}\n`);
    const logs = kubectl(t, user, ['logs', '-f', POD]);
    await logs.untilPrinted(new RegExp(`before ${user}\n`));
    kubelet.writeLog(`while ${user} follows\n`);
    await logs.untilPrinted(new RegExp(`while ${user} follows\n`));
    assert.equal(await proxy.metric('current_streams', { tenant: 'team-a' }), 1);
    kubelet.writeLog('last words\n');
    kubelet.endLog();
    assert.equal(await succeeds(logs), (await sandbox.request('GET', `${POD_PATH}/log`)).text);
    await untilNothingIsOpen();
  });
}

describe('limits', PATIENCE, () => {
  const rejections = async () =>
    (await proxy.metric('rejected_requests_total', { tenant: 'capped' })) ?? 0;

  /** Watches one ConfigMap, and gives the response's status, the events so far and a way to leave. */
  async function watch(t, user, transport, name) {
    const path = `${CONFIGMAPS}?watch=1&fieldSelector=metadata.name%3D${name}`;
    const events = [];
    const note = (json) => events.push(JSON.parse(json).type);
    if (transport !== 'WebSocket') {
      const client = proxy.client(credentials[user], transport);
      t.after(client.close);
      const { status, body } = await client.open(path);
      createInterface(body)
        .on('line', note)
        .on('error', () => {});
      return { status, events, leave: client.close };
    }
    const socket = new WebSocket(proxy.url + path, {
      ...credentials[user],
      ca: sandbox.ca,
      origin: 'https://localhost',
    });
    socket.on('message', note).on('error', () => {});
    const leave = () => socket.terminate();
    t.after(leave);
    const response = await Promise.race([
      once(socket, 'upgrade'),
      once(socket, 'unexpected-response'),
    ]);
    return { status: response.at(-1).statusCode, events, leave };
  }

  it("count a tenant's watches over every transport together", async (t) => {
    const transports = [...PROTOCOLS, 'WebSocket'];
    const watchEach = (user) =>
      Promise.all(transports.map((transport) => watch(t, user, transport, 'watched')));
    const statuses = (watches) => watches.map(({ status }) => status);
    const rejectedBefore = await rejections();

    const held = await watchEach('dave');
    assert.deepEqual(statuses(held), [200, 200, 101]);
    assert.deepEqual(statuses(await watchEach('dave')), [429, 429, 429]);
    assert.equal((await watch(t, 'bob', 'h2', 'watched')).status, 429);
    assert.equal((await rejections()) - rejectedBefore, 4);
    assert.equal(await proxy.metric('current_watches', { tenant: 'capped' }), 3);
    const neighbours = await watchEach('carol');
    assert.deepEqual(statuses(neighbours), [200, 200, 101]);

    await sandbox.request('POST', CONFIGMAPS, { metadata: { name: 'watched' } });
    await sandbox.request('PATCH', `${CONFIGMAPS}/watched`, { data: { key: 'value' } });
    await sandbox.request('DELETE', `${CONFIGMAPS}/watched`);
    for (const { events, leave } of [...held, ...neighbours]) {
      await waitUntil('three events', () => events.length >= 3);
      assert.deepEqual(events, ['ADDED', 'MODIFIED', 'DELETED']);
      leave();
    }
    await untilNothingIsOpen();

    const again = await watchEach('dave');
    assert.deepEqual(statuses(again), [200, 200, 101]);
    for (const { leave } of again) leave();
    await untilNothingIsOpen();
  });

  it("count a tenant's tunnels and logs together, and nothing else against them", async (t) => {
    const exec = kubectl(t, 'bob', ['exec', '-i', POD, '--', 'cat']);
    const logs = kubectl(t, 'dave', ['logs', '-f', POD]);
    await echoes(exec, 'first');
    await logs.until('the log to be followed', () => kubelet.openStreams() === 2);
    assert.equal(await proxy.metric('current_streams', { tenant: 'capped' }), 2);
    await untilGauge('current_executing_seats', 0);

    const audited = auditStreams();
    const rejectedBefore = await rejections();
    for (const [transport, ...args] of [
      ['WebSocket', 'exec', POD, '--', 'true'],
      ['SPDY', 'port-forward', POD, ':80'],
    ]) {
      const { status, stderr } = await kubectl(t, 'bob', args, transport).ended;
      assert.equal(status, 1);
      assert.match(stderr, /capped.*limits\.streams/);
    }
    assert.ok((await rejections()) >= rejectedBefore + 2);
    assert.deepEqual(audited(), []);

    const ownWatch = await watch(t, 'bob', 'h2', 'none');
    assert.equal(ownWatch.status, 200);
    ownWatch.leave();
    await succeeds(kubectl(t, 'alice', ['exec', POD, '--', 'true']));
    await echoes(exec, 'second');

    await logs.kill();
    await untilGauge('current_streams', 1);
    await succeeds(kubectl(t, 'dave', ['exec', POD, '--', 'true']));
    exec.stdin.end();
    await succeeds(exec);
    await untilNothingIsOpen();
  });
});

describe('a refused upgrade', PATIENCE, () => {
  afterEach(untilNothingIsOpen);

  /** Sends a handshake with a second request right behind it, and reads until the proxy closes. */
  async function handshakeThenRequest(user, upgrade) {
    const head = (line, sender) =>
      `${line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${sandbox.tokenOf(sender)}\r\n`;
    const socket = connectTls(Number(new URL(proxy.url).port), '127.0.0.1', { ca: sandbox.ca });
    socket.write(
      head(`GET ${POD_PATH}/exec?command=true&stdout=true`, user) +
        `Connection: Upgrade\r\n${upgrade}\r\n\r\n` +
        `${head(`GET ${CONFIGMAPS}/behind-the-handshake`, 'admin')}\r\n`,
    );
    const response = await text(socket);
    assert.equal(response.match(/HTTP\/1\.1 \d{3}/g).length, 1, response);
    assert.ok(!readFileSync(sandbox.auditLogPath, 'utf8').includes('behind-the-handshake'));
    return response;
  }

  const SPDY = 'Upgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: v4.channel.k8s.io';
  const WEB_SOCKET =
    'Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: v5.channel.k8s.io\r\n' +
    `Sec-WebSocket-Key: ${randomBytes(16).toString('base64')}`;

  it("is the server's Status in plain HTTP, and nothing follows it", async () => {
    for (const upgrade of [SPDY, WEB_SOCKET]) {
      const response = await handshakeThenRequest('nobody', upgrade);
      assert.match(response, /^HTTP\/1\.1 403 .*X-Evenkeel-Tenant: default.*"reason":"Forbidden"/s);
    }
  });

  it('leaves no way to the kubelet when it is the kubelet that refuses', async () => {
    const response = await handshakeThenRequest('alice', SPDY.replace('v4', 'v0'));
    assert.match(response, /^HTTP\/1\.1 400 .*X-Evenkeel-Tenant: team-a/s);
  });
});
