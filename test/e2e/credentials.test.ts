import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { promisify } from 'node:util';
import { EVENKEEL_PATH, startProxy } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { bearer, Caller, serviceAccountToken, whoAmI } from '../support/clients/caller.ts';

const USERS = ['first', 'second'].map((name) => ({ name, groups: ['system:masters'] }));

describe("the proxy's own credentials", () => {
  let sandbox, root, adminToken;

  const write = (name, content) => sandbox.workspace.write(name, content);
  const masterPair = (name) => sandbox.issueClientCertificate({ name, groups: ['system:masters'] });
  const logged = (proxy, pattern) =>
    waitUntil(`a log line like ${pattern}`, () => proxy.logLines.some((l) => pattern.test(l)));
  const kubeconfigText = (user) =>
    JSON.stringify({
      'current-context': 'c',
      contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
      clusters: [
        { name: 'c', cluster: { server: sandbox.url, 'certificate-authority': sandbox.caPath } },
      ],
      users: [{ name: 'u', user }],
    });

  async function proxyWith(t, options) {
    const proxy = await startProxy(sandbox, options);
    t.after(() => proxy.stop());
    return proxy;
  }

  function callerOf(t, proxy, tls) {
    const caller = new Caller(proxy.url, tls);
    t.after(() => caller.close());
    return caller;
  }

  /** Whom the server took the proxy for, when it forwarded a request by impersonation. */
  async function ownUserOf(proxy) {
    const id = crypto.randomUUID();
    assert.equal((await whoAmI(proxy.url, root, ['Audit-ID', id])).status, 201);
    const line = await waitUntil('the audit event', () =>
      readFileSync(sandbox.auditLogPath, 'utf8')
        .split('\n')
        .slice(0, -1)
        .find((text) => text.includes(id)),
    );
    return JSON.parse(line).user.username;
  }

  /** The proxy starts as `first`, and `rotate` makes it `second` under an open watch. */
  async function assertRotates(t, name, user, rotate) {
    const kubeconfig = write(name, kubeconfigText(user));
    const proxy = await proxyWith(t, { kubeconfig, flags: [`--client-ca-file=${sandbox.caPath}`] });
    const assertAlive = await callerOf(t, proxy, root).watchConfigMaps(sandbox);
    assert.equal(await ownUserOf(proxy), 'first');
    await rotate(proxy);
    await waitUntil('the new credential', async () => (await ownUserOf(proxy)) === 'second');
    await assertAlive();
    assert.equal((await whoAmI(proxy.url, { ca: sandbox.ca }, adminToken)).tenant, 'system');
  }

  before(async () => {
    sandbox = await startSandbox({ audit: true, users: USERS });
    root = { ca: sandbox.ca, ...(await masterPair('root')) };
    adminToken = bearer(sandbox.tokenOf('admin'));
  });
  after(() => sandbox?.stop());

  describe('rotate with no restart and no dropped watch', { concurrency: 3 }, () => {
    it('a token in the kubeconfig', (t) =>
      assertRotates(t, 'inline', { token: sandbox.tokenOf('first') }, () =>
        write('inline', kubeconfigText({ token: sandbox.tokenOf('second') })),
      ));

    it('a token file', (t) => {
      write('token', `${sandbox.tokenOf('first')}\n`);
      return assertRotates(t, 'token-file', { tokenFile: 'token' }, async (proxy) => {
        write('token', '');
        await logged(proxy, /must hold one token/);
        assert.equal(await ownUserOf(proxy), 'first');
        write('token', sandbox.tokenOf('second'));
      });
    });

    it('a certificate, never as half a pair', async (t) => {
      const [first, second] = [await masterPair('first'), await masterPair('second')];
      const user = {
        'client-certificate': write('own.crt', first.cert),
        'client-key': write('own.key', first.key),
      };
      await assertRotates(t, 'certificate', user, async (proxy) => {
        write('own.crt', second.cert);
        await logged(proxy, /own.key is not the key/);
        assert.equal(await ownUserOf(proxy), 'first');
        write('own.key', second.key);
      });
    });

    it('an exec plug-in, from a token to a certificate', async (t) => {
      const expirationTimestamp = new Date(Date.now() + 1000).toISOString();
      const give = (status) => write('credential.json', JSON.stringify({ status }));
      const path = give({ token: sandbox.tokenOf('first'), expirationTimestamp });
      const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'cat', args: [path] };
      const { cert, key } = await masterPair('second');
      await assertRotates(t, 'plug-in', { exec }, () =>
        give({ clientCertificateData: cert, clientKeyData: key }),
      );
    });

    it('the serving pair and the client CA', async (t) => {
      const authority = await createAuthority('next');
      const hosts = ['127.0.0.1'];
      const serving = await issueCertificate(authority, {
        commonName: 'x',
        usage: 'server',
        hosts,
      });
      const newcomer = await issueCertificate(authority, { commonName: 'new', usage: 'client' });
      const flags = [
        `--tls-cert-file=${write('tls.crt', sandbox.serving.cert)}`,
        `--tls-private-key-file=${write('tls.key', sandbox.serving.key)}`,
        `--client-ca-file=${write('clients.crt', sandbox.ca)}`,
      ];
      const proxy = await proxyWith(t, { flags });
      const assertAlive = await callerOf(t, proxy, root).watchConfigMaps(sandbox);
      const veteran = callerOf(t, proxy, root);
      assert.equal((await veteran.whoAmI()).status, 201);

      write('tls.key', serving.key);
      write('tls.crt', serving.cert + authority.cert.slice(0, 200));
      await logged(proxy, /tls.crt holds a certificate that is cut short/);
      assert.equal((await whoAmI(proxy.url, root)).status, 201);
      write('tls.crt', serving.cert + authority.cert);
      await logged(proxy, /reloaded the serving certificate/);
      const early = callerOf(t, proxy, { ca: authority.cert, ...newcomer });
      assert.equal((await early.whoAmI()).status, 401);

      write('clients.crt', authority.cert);
      await logged(proxy, /reloaded the client CA/);
      assert.equal((await early.whoAmI()).user?.username, 'new');
      const { status, isReused } = await veteran.whoAmI();
      assert.deepEqual({ status, isReused }, { status: 401, isReused: true });
      await assertAlive();
    });
  });

  it('needs the permissions in docs/security.md, and names those that it lacks', async (t) => {
    const manual = readFileSync('docs/security.md', 'utf8');
    const roles = [...manual.matchAll(/```yaml\n(.*?)```/gs)].map(([, yaml]) => yaml);
    const [always, forConfigMap, forCertificates, forClusterCa] = roles;
    assert.equal(roles.length, 4);
    const grant = async (...manifests) => {
      const input = manifests.join('---\n');
      const result = await sandbox.kubectl(['create', '--validate=strict', '-f-'], { input });
      assert.equal(result.status, 0, result.stderr);
    };
    const configMaps = '/api/v1/namespaces/evenkeel/configmaps';
    const policy = (text) => ({
      metadata: { name: 'evenkeel-policy' },
      data: { 'policy.yaml': text },
    });
    await sandbox.request('POST', '/api/v1/namespaces', { metadata: { name: 'evenkeel' } });
    await sandbox.request('POST', configMaps, policy('version: 1'));
    const token = await serviceAccountToken(sandbox, 'evenkeel', 'evenkeel');
    const options = {
      kubeconfig: sandbox.kubeconfigFor({ token }),
      flags: ['--policy-configmap=evenkeel/evenkeel-policy'],
    };
    const complaints = ({ logLines }) => logLines.filter((line) => /"(warn|error)"/.test(line));

    const namespacesOnly = always.replace(/^.*subjectaccessreviews.*\n/m, '');
    await grant(namespacesOnly.replaceAll(/name: evenkeel }$/gm, 'name: namespaces-only }'));
    const flags = [`--client-ca-file=${sandbox.caPath}`];
    const powerless = await proxyWith(t, { kubeconfig: options.kubeconfig, flags });
    await logged(powerless, /may not create subjectaccessreviews.*system:auth-delegator/);
    await logged(powerless, /may not impersonate users.*docs\/security.md/);
    // The API server still judges: the token works, and the certificate gets nowhere.
    const unknown = await whoAmI(powerless.url, { ca: sandbox.ca }, adminToken);
    assert.equal(unknown.user.username, 'admin');
    assert.equal((await whoAmI(powerless.url, root)).status, 403);
    await powerless.stop();

    await grant(always, forConfigMap);
    const forTokens = await proxyWith(t, options);
    assert.equal((await whoAmI(forTokens.url, { ca: sandbox.ca }, adminToken)).tenant, 'system');
    const refused = await whoAmI(forTokens.url, root);
    assert.equal(refused.status, 401);
    assert.match(refused.body.message, /may not read the ConfigMap.*--client-ca-file/);
    assert.deepEqual(complaints(forTokens), []);
    await sandbox.request('PUT', `${configMaps}/evenkeel-policy`, policy('version: 99'));
    await waitUntil('the Event', async () => {
      const events = await sandbox.request('GET', '/api/v1/namespaces/evenkeel/events');
      return events.text.includes('PolicyRejected');
    });
    await forTokens.stop();

    await grant(forCertificates, forClusterCa);
    const forAll = await proxyWith(t, { kubeconfig: options.kubeconfig });
    const account = 'system:serviceaccount:a:b';
    const as = ['Impersonate-User', account, 'Impersonate-Uid', '7', 'Impersonate-Extra-k', 'v'];
    assert.equal((await whoAmI(forAll.url, root)).user?.username, 'root');
    assert.equal((await whoAmI(forAll.url, root, as)).user?.username, account);
    assert.deepEqual(complaints(forAll), []);
  });

  it('gets the holder of a kubeadm kubeconfig going with no flags', async (t) => {
    const home = join(sandbox.workspace.directory, 'home');
    mkdirSync(join(home, '.kube'), { recursive: true });
    const original = sandbox.kubeconfigFor(await masterPair('kubernetes-admin'));
    writeFileSync(join(home, '.kube', 'config'), readFileSync(original));
    const env = { HOME: home, PATH: process.env.PATH };
    const serve = async (...flags) => {
      const args = [EVENKEEL_PATH, 'serve', ...flags];
      const child = sandbox.workspace.spawn(process.execPath, args, { env });
      t.after(() => child.kill('SIGKILL'));
      let [log, hasEnded] = ['', false];
      child.on('close', () => (hasEnded = true)).stderr.on('data', (text) => (log += text));
      await waitUntil('the proxy to listen or end', () => hasEnded || /"listening"/.test(log));
      return { log, address: /"address":"(.*?)"/.exec(log)?.[1] };
    };
    const kubeconfig = async (...flags) => {
      const args = [EVENKEEL_PATH, 'kubeconfig', ...flags];
      return (await promisify(execFile)(process.execPath, args, { env })).stdout;
    };

    const { log, address } = await serve();
    let text = await kubeconfig();
    assert.match(text, /server: https:\/\/127\.0\.0\.1:8443\n/);
    if (address === undefined) {
      // Something else has a default port, and must not be sent anything.
      assert.match(log, /in use|taken/);
      const elsewhere = await serve('--listen=127.0.0.1:0', '--admin-listen=127.0.0.1:0');
      text = await kubeconfig(`--server=${elsewhere.address}`);
    }
    const options = { kubeconfig: write('through-proxy', text) };
    const whoami = ['auth', 'whoami', '-v=8'];
    const proxied = await sandbox.kubectl(whoami, options);
    assert.match(proxied.stdout, /Username +kubernetes-admin/, proxied.stderr);
    assert.match(proxied.stderr, /X-Evenkeel-Tenant: system/);
    const direct = await sandbox.kubectl([...whoami, '--context=sandbox'], options);
    assert.match(direct.stdout, /Username +kubernetes-admin/);
    assert.doesNotMatch(direct.stderr, /X-Evenkeel-Tenant/);
  });
});
