// What kubectl can reach, so can Evenkeel's commands.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { after, before, it } from 'node:test';
import { parse, stringify } from 'yaml';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { whoAmI } from '../support/clients/caller.ts';
import { startProgram } from '../support/clients/running-program.ts';
import { startForwardProxy } from '../support/forward-proxy.ts';
import { namesakes, oddCertificates, serverCertificate } from '../support/odd-certificates.ts';
import { startTestProxy } from '../support/proxy.ts';
import { scratchFolder } from '../support/scratch.ts';

const odd = await oddCertificates();
const bundlePath = scratchFolder({ after }).write('bundle.crt', odd.bundle);
let sandbox, proxy;
let kubeconfigs = 0;

before(async () => {
  sandbox = await startSandbox({ serverFlags: [`--client-ca-file=${bundlePath}`] });
  proxy = await startTestProxy(sandbox, { flags: [`--client-ca-file=${bundlePath}`] });
});
after(() => sandbox?.stop());

function kubeconfigWith(server, { cluster, user }) {
  const config = parse(readFileSync(sandbox.kubeconfigFor('admin', server), 'utf8'));
  Object.assign(config.clusters[0].cluster, cluster);
  config.users[0].user = user ?? config.users[0].user;
  return sandbox.workspace.write(`reach-${kubeconfigs++}`, stringify(config));
}

/** Under a name that only the forward proxy knows. */
const hidden = (url, cluster) =>
  kubeconfigWith(url.replace('127.0.0.1', 'hidden.invalid'), {
    cluster: { 'tls-server-name': 'localhost', ...cluster },
  });
const evenkeel = (t, args, kubeconfig, env) =>
  startProgram(t, sandbox, [process.execPath, EVENKEEL_PATH, ...args], {
    KUBECONFIG: kubeconfig,
    ...env,
  });

for (const [scheme, source] of [
  ['http', 'HTTPS_PROXY'],
  ['https', 'proxy-url'],
  ['socks5', 'proxy-url'],
]) {
  it(`serve and top go through the ${scheme} tunnel of ${source}`, async (t) => {
    const tunnel = await startForwardProxy(t, scheme, sandbox.serving);
    const url = scheme === 'http' ? tunnel.url.replace('//', '//me:p%40ss@') : tunnel.url;
    const cluster = source === 'proxy-url' ? { 'proxy-url': url } : {};
    const env = {
      NODE_EXTRA_CA_CERTS: sandbox.caPath,
      HTTPS_PROXY: source === 'HTTPS_PROXY' ? url : '',
      NO_PROXY: 'other',
    };
    const kubeconfig = hidden(sandbox.url, cluster);
    assert.equal(
      (await sandbox.kubectl(['get', '--raw=/version'], { kubeconfig, env })).stderr,
      '',
    );

    const behind = await startTestProxy(sandbox, { kubeconfig, env });
    const client = behind.client('admin');
    t.after(() => (client.close(), behind.stop()));
    const roles = await client.send('/apis/rbac.authorization.k8s.io/v1/clusterroles');
    assert.ok(roles.json().items.length > 50);
    const watch = await client.send('/api/v1/namespaces?watch=1&timeoutSeconds=1');
    assert.match(watch.text, /kube-system/);
    const top = await evenkeel(t, ['top', '-o', 'json'], hidden(behind.url, cluster), env).ended;
    assert.match(top.stdout, /"tenant": "system"/, top.stderr);
    assert.deepEqual([...tunnel.asked], ['hidden.invalid']);
    if (scheme === 'http') assert.deepEqual([...tunnel.logins], ['me:p@ss']);
  });
}

it('names a tunnel that is down, without its password', async (t) => {
  const tunnel = await startForwardProxy(
    t,
    'https',
    await serverCertificate((await namesakes('x'))[1]),
  );
  const kubeconfig = hidden(proxy.url, { 'proxy-url': tunnel.url.replace('//', '//me:s3cret@') });
  const { status, stderr } = await evenkeel(t, ['top'], kubeconfig).ended;
  assert.equal(status, 1);
  assert.match(stderr, /no tunnel through 127\.0\.0\.1:\d+/);
  assert.doesNotMatch(stderr, /s3cret/);
});

it("shows a plug-in's login prompt", async (t) => {
  const apiVersion = 'client.authentication.k8s.io/v1';
  const output = JSON.stringify({
    apiVersion,
    kind: 'ExecCredential',
    status: { token: sandbox.tokenOf('admin') },
  });
  const args = ['-c', `echo 'Enter the code WXYZ' >&2; echo '${output}'`];
  const exec = { apiVersion, command: 'sh', args, interactiveMode: 'IfAvailable' };
  const kubeconfig = kubeconfigWith(proxy.url, { user: { exec } });
  for (const { status, stderr } of [
    await sandbox.kubectl(['get', '--raw=/version'], { kubeconfig }),
    await evenkeel(t, ['brake', 'list'], kubeconfig).ended,
  ])
    assert.deepEqual([status, stderr], [0, 'Enter the code WXYZ\n']);
});

it('uses the id-token of an oidc auth-provider', async (t) => {
  const userWith = (config) => ({ user: { 'auth-provider': { name: 'oidc', config } } });
  const explain = (config) =>
    evenkeel(t, ['explain', '--user=a'], kubeconfigWith(proxy.url, userWith(config))).ended;
  assert.equal((await explain({ 'id-token': sandbox.tokenOf('admin') })).status, 0);
  assert.match((await explain({})).stderr, /has no id-token; run any kubectl command/);
});

it('accepts the certificates that the API server accepts, and no others', async () => {
  const statusAt = (url, { cert, key }) =>
    whoAmI(url, { ca: sandbox.ca, cert, key }).then(
      ({ status }) => status,
      () => 401,
    );
  const differences = [];
  for (const [certificates, expected] of [
    [odd.good, 201],
    [odd.bad, 401],
  ]) {
    for (const [what, pair] of Object.entries(certificates)) {
      const [direct, proxied] = [
        await statusAt(sandbox.url, pair),
        await statusAt(proxy.url, pair),
      ];
      if (direct !== expected || proxied !== expected)
        differences.push(`${what}: ${direct}, ${proxied}`);
    }
  }
  assert.deepEqual(differences, []);
});

it('says what to change where OpenSSL is stricter than Go', async () => {
  const tls = { ca: sandbox.ca, cert: odd.enciphering.cert, key: odd.enciphering.key };
  assert.equal((await whoAmI(sandbox.url, tls)).status, 201);
  const { status, body } = await whoAmI(proxy.url, tls);
  assert.equal(status, 401);
  assert.match(body.message, /key usage must include digitalSignature/);
});

it("takes up a new CA of the API server's, though it has the name of the last", async (t) => {
  const [first, second] = await namesakes('kubernetes');
  const write = (name, text) => sandbox.workspace.write(name, text);
  async function serveAs(issuer) {
    const { cert, key } = await serverCertificate(issuer);
    return `${write(`${issuer.hasKeyId}.crt`, cert)},${write(`${issuer.hasKeyId}.key`, key)}:${issuer.hasKeyId}.test`;
  }
  // The API server picks its certificate by the name that it is asked for.
  const pairs = [await serveAs(first), await serveAs(second)];
  await sandbox.restartServer({ flags: pairs.map((pair) => `--tls-sni-cert-key=${pair}`) });

  for (const [signer, other] of [
    [first, second],
    [second, first],
  ]) {
    const caFile = write(`ca-of-${signer.hasKeyId}.crt`, other.cert);
    const cluster = {
      ...{ 'certificate-authority': caFile, 'certificate-authority-data': undefined },
      'tls-server-name': `${signer.hasKeyId}.test`,
    };
    const kubeconfig = kubeconfigWith(sandbox.url, { cluster });
    const rotating = await startTestProxy(sandbox, { kubeconfig, waitForReady: false });
    const client = rotating.client('admin');
    t.after(() => (client.close(), rotating.stop()));
    assert.equal((await client.send('/version')).status, 503);
    writeFileSync(caFile, other.cert + signer.cert);
    assert.equal((await sandbox.kubectl(['get', '--raw=/version'], { kubeconfig })).stderr, '');
    await waitUntil('the new CA', async () => (await client.send('/version')).status === 200);
  }
});
