import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { after, before, describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { startProxy } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { MAX_RUNNING_REVIEWS } from '../../src/auth/review/review-queue.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { bearer, burst, Caller, serviceAccountToken, whoAmI } from '../support/clients/caller.ts';
import { createClient, PROTOCOLS } from '../support/clients/client.ts';
import { CROWD, OIDC_USER, POLICY, RBAC } from '../support/cluster/identities.ts';

const AS_BOB = ['Impersonate-User', 'bob'];
const utf8 = (text) => Buffer.from(text).toString('latin1');
const tokenProtocol = (token) =>
  `base64url.bearer.authorization.k8s.io.${Buffer.from(token).toString('base64url')}`;

describe('identity', () => {
  let sandbox, proxy, noCertificate, alice, aliceToken;

  const certificateOf = async (name, groups = [], notAfter = undefined) => ({
    ca: sandbox.ca,
    ...(await sandbox.issueClientCertificate({ name, groups, notAfter })),
  });
  const auditEvents = () =>
    readFileSync(sandbox.auditLogPath, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const reviewCount = () =>
    auditEvents().filter(
      (event) =>
        event.objectRef?.resource === 'selfsubjectreviews' && event.userAgent === 'evenkeel',
    ).length;

  /** Asks directly and through the proxy, expects one answer, and gives the proxy's. */
  async function sameAsDirect(tls, lines, expectedStatus, protocol = 'http/1.1') {
    const direct = await whoAmI(sandbox.url, tls, lines);
    const proxied = await whoAmI(proxy.url, tls, lines, protocol);
    const what = `${JSON.stringify(lines).slice(0, 200)}: ${proxied.body.message}`;
    assert.equal(direct.status, expectedStatus, `directly, ${what}`);
    assert.equal(proxied.status, expectedStatus, what);
    // Servers before 1.32 do not add the certificate's fingerprint themselves.
    if (tls.cert && direct.user && !direct.user.extra) delete proxied.user.extra;
    assert.deepEqual(proxied.user, direct.user, what);
    if (expectedStatus === 403) assert.deepEqual(proxied.body, direct.body);
    return proxied;
  }

  before(async () => {
    const users = ['alice', 'front-end'].map((name) => ({ name, groups: ['team-a'] }));
    sandbox = await startSandbox({ audit: true, users: [...users, ...CROWD, OIDC_USER] });
    noCertificate = { ca: sandbox.ca };
    alice = await certificateOf('alice', ['team-a']);
    aliceToken = bearer(sandbox.tokenOf('alice'));
    // The riskiest credential for the proxy: all-powerful, and one that beats a token.
    const own = await certificateOf('the-proxy', ['system:masters']);
    const policyPath = sandbox.workspace.write('policy.yaml', POLICY);
    const flags = [`--client-ca-file=${sandbox.caPath}`, `--policy=${policyPath}`];
    const applied = await sandbox.kubectl(['create', '--validate=false', '-f-'], { input: RBAC });
    assert.equal(applied.status, 0, applied.stderr);
    proxy = await startProxy(sandbox, { kubeconfig: sandbox.kubeconfigFor(own), flags });
  });
  after(() => sandbox?.stop());

  it('knows static, service account and OIDC-sized tokens', async () => {
    const accountToken = await serviceAccountToken(sandbox, 'team-a', 'robot');
    for (const token of [sandbox.tokenOf('alice'), accountToken, OIDC_USER.token]) {
      assert.equal((await sameAsDirect(noCertificate, bearer(token), 201)).tenant, 'team-a');
    }
  });

  it('reads every spelling of Authorization as the server does', async () => {
    const token = sandbox.tokenOf('alice');
    const spellings = [
      [[`bEaReR ${token}`], 201],
      [[`Bearer ${token} more`], 201],
      [[utf8(`Bearer ${token}\u00a0`)], 201],
      [[`Bearer ${token}`, 'Bearer made-up'], 201],
      [['Bearer made-up', `Bearer ${token}`], 401],
      [[`Bearer ${token}\xff`], 401],
      [[`Bearer  ${token}`], 403],
      [[`Bearer\t${token}`], 403],
      [['Bearer'], 403],
      [['Basic YTpi'], 403],
      [[], 403],
    ];
    for (const [values, status] of spellings) {
      const lines = values.flatMap((value) => ['Authorization', value]);
      const { tenant } = await sameAsDirect(noCertificate, lines, status);
      assert.equal(tenant, status === 201 ? 'team-a' : 'default', values.join());
    }
  });

  it('keeps apart callers that share a connection', async (t) => {
    const caller = new Caller(proxy.url, noCertificate);
    t.after(() => caller.close());
    const tenants = [];
    for (const lines of [aliceToken, bearer(sandbox.tokenOf('admin')), aliceToken, []]) {
      tenants.push((await caller.whoAmI(lines)).tenant);
    }
    assert.deepEqual(tenants, ['team-a', 'system', 'team-a', 'default']);
  });

  it("never lends the proxy's own certificate to a watch", async (t) => {
    const statuses = [];
    for (const tls of [alice, noCertificate, { ca: sandbox.ca, token: OIDC_USER.token }]) {
      const client = createClient(proxy.url, 'h2', tls);
      t.after(() => client.close());
      statuses.push((await client.open('/api/v1/namespaces?watch=1')).status);
    }
    assert.deepEqual(statuses, [200, 403, 403]);
  });

  it('makes one review for a burst with one token, good or bad', async () => {
    const good = await serviceAccountToken(sandbox, 'team-a', 'burst');
    for (const [token, status] of [
      [good, 200],
      [randomUUID(), 401],
    ]) {
      const earlier = reviewCount();
      const responses = await burst(proxy.url, sandbox.ca, Array(50).fill(token));
      assert.deepEqual(new Set(responses.map((response) => response.status)), new Set([status]));
      await waitUntil('the review in the audit log', () => reviewCount() > earlier);
      assert.equal(reviewCount(), earlier + 1);
    }
  });

  it('serves 200 fresh tokens at once from an address that also floods made-up ones', async () => {
    const fresh = CROWD.map(({ name }) => sandbox.tokenOf(name));
    const [earlier, startMs] = [reviewCount(), performance.now()];
    const flood = [1, 2, 3].map(() =>
      burst(proxy.url, sandbox.ca, Array.from({ length: 150 }, randomUUID)),
    );
    await waitUntil('the flood to begin', () => reviewCount() > earlier);
    const [known, responses] = await Promise.all([
      whoAmI(proxy.url, noCertificate, aliceToken),
      burst(proxy.url, sandbox.ca, fresh),
    ]);
    assert.equal(known.status, 201);
    assert.deepEqual(
      responses.map(({ status }) => status),
      Array(200).fill(200),
    );
    for (const { status } of (await Promise.all(flood)).flat()) assert.equal(status, 401);
    const allowed = fresh.length + MAX_RUNNING_REVIEWS + 2 + 0.21 * (performance.now() - startMs);
    assert.ok(reviewCount() - earlier <= allowed, 'at most 200 made-up tokens a second');
    await waitUntil('each fresh token to be known', async () =>
      (await burst(proxy.url, sandbox.ca, fresh)).every(({ tenant }) => tenant === 'team-a'),
    );
  });

  it('finds a token in the WebSocket subprotocol', async () => {
    const handshake = (url, protocols, options = {}) =>
      new Promise((resolve) => {
        const target = `${url.replace('https', 'wss')}/api/v1/namespaces?watch=1`;
        const socket = new WebSocket(target, protocols, {
          ca: sandbox.ca,
          origin: url,
          ...options,
        });
        const end = ({ statusCode, headers }) => {
          resolve([statusCode, headers['x-evenkeel-tenant']]);
          setImmediate(() => socket.terminate());
        };
        socket.on('upgrade', end).on('unexpected-response', (_, response) => end(response));
        socket.on('error', (error) => resolve([error.message]));
      });
    const [good, other] = [tokenProtocol(sandbox.tokenOf('alice')), 'base64.binary.k8s.io'];
    const admin = tokenProtocol(sandbox.tokenOf('admin'));
    const cases = [
      [[other, good], {}, 101, 'team-a'],
      [[other, good], { headers: { authorization: 'Bearer made-up' } }, 101, 'team-a'],
      [[admin], { headers: { authorization: aliceToken[1] } }, 101, 'team-a'],
      [[admin], alice, 101, 'team-a'],
      [[other, tokenProtocol('made-up')], {}, 401],
      [[other, good, admin], {}, 401],
      [[good], {}, 401],
      [[other], {}, 403, 'default'],
    ];
    for (const [index, [protocols, options, status, tenant]] of cases.entries()) {
      assert.equal((await handshake(sandbox.url, protocols, options))[0], status, `case ${index}`);
      assert.deepEqual(await handshake(proxy.url, protocols, options), [
        status,
        tenant ?? 'default',
      ]);
    }
  });

  it('lets a good certificate beat a token, and a token save a bad certificate', async () => {
    const admin = bearer(sandbox.tokenOf('admin'));
    assert.equal((await sameAsDirect(alice, admin, 201)).tenant, 'team-a');
    await sameAsDirect(alice, bearer('made-up'), 201);
    const request = { commonName: 'admin', organizations: ['system:masters'], usage: 'client' };
    const stranger = await issueCertificate(await createAuthority('evenkeel-sandbox'), request);
    const refused = await sameAsDirect({ ca: sandbox.ca, ...stranger }, [], 401);
    assert.match(refused.body.message, /not signed by a CA that Evenkeel trusts/);
    await sameAsDirect({ ca: sandbox.ca, ...stranger }, aliceToken, 201);
  });

  it('stops honouring a certificate that expires on an open connection', async (t) => {
    const notAfter = new Date(Date.now() + 4000);
    const brief = await certificateOf('brief', [], notAfter);
    const [caller, multiplexer] = PROTOCOLS.map(
      (protocol) => new Caller(proxy.url, brief, protocol),
    );
    t.after(() => [caller, multiplexer].forEach((each) => each.close()));
    for (const { status } of await Promise.all([caller.whoAmI(), multiplexer.whoAmI()])) {
      assert.equal(status, 201);
    }
    await sleep(notAfter - Date.now() + 50);
    const { status, isReused, body } = await caller.whoAmI();
    assert.deepEqual({ status, isReused }, { status: 401, isReused: true });
    assert.match(body.message, /expired at/);
    assert.match((await multiplexer.whoAmI()).body.message, /expired at/);
  });

  it('delivers awkward names exactly, or refuses them', async () => {
    const groups = ['a, b', 'c"d\\', 'Ünïcödé 組', '%2F', 'x+y=z'];
    for (const name of ['Zoë 李 🙂', 'a,b', '"q"', 'system:serviceaccount:kube-system:x']) {
      await sameAsDirect(await certificateOf(name, groups), [], 201);
      await sameAsDirect(await certificateOf(name), [], 201);
    }
    await sameAsDirect(await certificateOf('outcast', ['system:unauthenticated']), [], 403);
    const unsendable = [' ', ' admin', 'admin ', 'a\r\nImpersonate-Group: system:masters', 'a\0b'];
    for (const name of ['', 'system:anonymous', ...unsendable]) {
      const response = await whoAmI(proxy.url, await certificateOf(name, ['devs']));
      assert.equal(response.status, 401, JSON.stringify(name));
    }
    for (const group of unsendable) {
      assert.equal((await whoAmI(proxy.url, await certificateOf('x', [group]))).status, 401);
    }
  });

  it('answers --as as the server does, for tokens and for certificates', async () => {
    const scope = 'Impersonate-Extra-example.com%2f%53cope';
    const cases = [
      [AS_BOB, 201],
      [[...AS_BOB, 'Impersonate-Group', 'devs', 'Impersonate-Uid', 'ok', scope, 'ok'], 201],
      [['Impersonate-User', 'system:serviceaccount:team-a:robot'], 201],
      [[...AS_BOB, 'Impersonate-User', 'admin'], 201],
      [['Impersonate-User', '', 'Impersonate-User', 'admin'], 201],
      [['Impersonate-Other', 'x'], 201],
      [['Impersonate-User', 'admin'], 403],
      [['Impersonate-User', utf8('<Zoë & "co">')], 403],
      [['Impersonate-User', 'system:serviceaccount:kube-system:other'], 403],
      [['Impersonate-User', 'system:serviceaccount:Bad:robot'], 403],
      [[...AS_BOB, 'Impersonate-Group', 'devs', 'Impersonate-Group', 'system:masters'], 403],
      [[...AS_BOB, 'Impersonate-Group', 'devs, devs'], 403],
      [[...AS_BOB, 'Impersonate-Group', ''], 403],
      [[...AS_BOB, 'Impersonate-Uid', 'other'], 403],
      [[...AS_BOB, scope, 'ok', scope, 'other'], 403],
      [[...AS_BOB, 'Impersonate-Extra-example.com%2fScope', 'ok'], 403],
      [['Impersonate-Group', 'system:masters'], 500],
      [['Impersonate-User', '', 'Impersonate-Uid', 'ok'], 500],
    ];
    for (const [lines, status] of cases) {
      await sameAsDirect(noCertificate, [...aliceToken, ...lines], status);
      await sameAsDirect(alice, lines, status);
      await sameAsDirect(alice, lines, status, 'h2');
    }
    await sameAsDirect(noCertificate, AS_BOB, 403);
  });

  it('charges the real caller, unless it is among the impersonators', async () => {
    const tenantOf = async (tls, lines) => (await whoAmI(proxy.url, tls, lines)).tenant;
    const frontEndToken = bearer(sandbox.tokenOf('front-end'));
    assert.equal(await tenantOf(alice, AS_BOB), 'team-a');
    assert.equal(await tenantOf(noCertificate, [...aliceToken, ...AS_BOB]), 'team-a');
    assert.equal(await tenantOf(await certificateOf('front-end'), AS_BOB), 'team-b');
    assert.equal(await tenantOf(noCertificate, [...frontEndToken, ...AS_BOB]), 'team-b');
  });

  it('lets no Connection header strip an identity', async () => {
    const strip = ['Connection', 'Impersonate-User, Impersonate-Group, Authorization'];
    assert.equal((await sameAsDirect(alice, strip, 201)).user.username, 'alice');
    assert.equal((await sameAsDirect(alice, [...strip, ...AS_BOB], 201)).user.username, 'bob');
    await sameAsDirect(noCertificate, [...strip, ...aliceToken, ...AS_BOB], 201);
  });

  it('shows the real user in the audit log', async () => {
    const audited = async (tls, lines) => {
      const id = randomUUID();
      await whoAmI(proxy.url, tls, [...lines, 'Audit-ID', id]);
      const event = await waitUntil('the audit event', () =>
        auditEvents().find(({ auditID }) => auditID === id),
      );
      return [event.user.username, event.impersonatedUser?.username, event.userAgent];
    };
    const agent = ['User-Agent', 'tool/1'];
    assert.deepEqual(await audited(noCertificate, [...agent, ...aliceToken]), [
      'alice',
      undefined,
      'tool/1',
    ]);
    assert.deepEqual(await audited(alice, agent), ['the-proxy', 'alice', 'tool/1']);
    assert.deepEqual(await audited(alice, [...agent, ...AS_BOB]), [
      'the-proxy',
      'bob',
      'tool/1 evenkeel-caller=alice',
    ]);
    const forged = ['User-Agent', `x/ evenkeel-caller=carol ${'.'.repeat(2000)}`];
    assert.match((await audited(alice, forged))[2], / evenkeel-caller=alice$/);
    assert.match((await audited(alice, [...forged, ...AS_BOB]))[2], / evenkeel-caller=alice$/);
  });

  it('passes no X-Remote-* header, even where the server would believe the proxy', async () => {
    await sandbox.restartServer({
      flags: [
        `--requestheader-client-ca-file=${sandbox.caPath}`,
        '--requestheader-allowed-names=the-proxy',
        '--requestheader-username-headers=X-Remote-User',
      ],
    });
    const remote = ['X-Remote-User', 'front-end'];
    const own = await certificateOf('the-proxy');
    assert.equal((await whoAmI(sandbox.url, own, remote)).user.username, 'front-end');
    assert.equal((await whoAmI(proxy.url, alice, remote)).user?.username, 'alice');
    assert.equal((await whoAmI(proxy.url, noCertificate, remote)).status, 403);
  });

  it('has logged no credential', () => {
    const log = proxy.logLines.join('\n');
    const token = sandbox.tokenOf('alice');
    assert.match(log, /"listening"/);
    for (const secret of [token, tokenProtocol(token).slice(-20), 'made-up', 'eyJ', 'PRIVATE']) {
      assert.ok(!log.includes(secret), secret);
    }
  });
});
