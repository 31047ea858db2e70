import assert from 'node:assert/strict';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { inClusterContext, loadCluster } from '../../src/kubeconfig/cluster.ts';
import { parsePluginOutput } from '../../src/kubeconfig/exec-plugin.ts';
import { parseKubeconfig } from '../../src/kubeconfig/parse.ts';
import { createAuthority } from '../../src/server/tls/issue-certificate.ts';
import { UserError } from '../../src/util/errors.ts';
import { parseKeyPair } from '../../src/util/pem.ts';
import { recordingLog, scratchFolder, setEnvironment } from '../support/scratch.ts';

const apiVersion = 'client.authentication.k8s.io/v1';
const kubeconfigOf = (cluster = {}, user = { token: 's3cret' }) =>
  stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
    clusters: [{ name: 'k', cluster: { server: 'https://127.0.0.1:1', ...cluster } }],
    users: [{ name: 'u', user }],
  });

async function load(t, path, log = recordingLog().log) {
  const cluster = await loadCluster(path, log);
  t.after(() => cluster.credential.stop());
  return cluster;
}

function isClearAndDiscreet(error) {
  assert.ok(error instanceof UserError, error.stack);
  assert.doesNotMatch(error.message, /s3cret|\n/);
  return true;
}

it('merges $KUBECONFIG as kubectl does', async (t) => {
  const { write } = scratchFolder(t);
  write('a/token', 'from-a\r\n');
  const files = [
    write('empty', ''),
    write('a/config', 'clusters: null\nusers: [{name: u, user: {tokenFile: token, token: x}}]'),
    '/no/such/file',
    '',
    write('b/config', kubeconfigOf({ server: 'https://rancher.example/k8s/clusters/c-1/' })),
    write('c/config', 'current-context: other'),
  ];
  setEnvironment(t, { KUBECONFIG: files.join(':') });
  const { origin, pathPrefix, credential } = await load(t, undefined);
  assert.deepEqual(
    [origin, pathPrefix, credential.authorization],
    ['https://rancher.example', '/k8s/clusters/c-1', 'Bearer from-a'],
  );
});

it('reads the home kubeconfig last, and assumes no server', async (t) => {
  const { path, write } = scratchFolder(t);
  setEnvironment(t, { HOME: path, KUBECONFIG: '', KUBERNETES_SERVICE_HOST: '' });
  await assert.rejects(load(t, undefined), /found no kubeconfig.*--kubeconfig/);
  write('.kube/config', kubeconfigOf({ server: 'home.example:6443' }));
  assert.equal((await load(t, undefined)).origin, 'https://home.example:6443');
  process.env.KUBECONFIG = join(path, 'missing');
  await assert.rejects(load(t, undefined), /names no file that exists/);
});

it("uses a pod's service account, over IPv6 too", (t) => {
  const { path, write } = scratchFolder(t);
  setEnvironment(t, { KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443' });
  assert.equal(inClusterContext(path), undefined);
  const tokenFile = write('token', 'x');
  const { cluster, user } = inClusterContext(path);
  assert.deepEqual([cluster.server, user.tokenFile], ['https://[fd00::1]:443', tokenFile]);
});

it('reads a kubeconfig as editors and shells save it', async (t) => {
  const { write } = scratchFolder(t);
  const text = `\uFEFF---\r\n${kubeconfigOf().replaceAll('\n', '\r\n')}`;
  for (const bytes of [Buffer.from(text), Buffer.from(text, 'utf16le')]) {
    assert.equal((await load(t, write('config', bytes))).credential.authorization, 'Bearer s3cret');
  }
});

it('reads dates as text, and minds no fault in a user that is not used', () => {
  const text = 'users: [{name: 2024-01-31, user: {token: 12:30}}, {name: b, user: {exec: {}}}]';
  const [first] = parseKubeconfig(text, 'config').users;
  assert.deepEqual(first, { name: '2024-01-31', user: { token: '12:30' } });
});

it('says what is wrong with a kubeconfig, and never quotes a credential', async (t) => {
  const { write } = scratchFolder(t);
  const { cert } = await createAuthority('x');
  const script = (code) => ({ apiVersion, command: 'sh', args: ['-c', code] });
  const faults = [
    ['', /no current context/],
    ['current-context: gone', /no context "gone"; it has: none/],
    ['a: 1\nusers: token: s3cret', /not valid YAML; correct line 2/],
    ['users: [{name: u, user: {token: [s3cret]}}]', /users\[0\]\.user\.token/],
    [kubeconfigOf({ server: '' }), /needs a server/],
    [kubeconfigOf({ server: 'http://127.0.0.1:1' }), /https:\/\/HOST/],
    [kubeconfigOf({ server: 'https://me:s3cret@host' }), /https:\/\/HOST/],
    [kubeconfigOf({ 'proxy-url': 'ftp://me:s3cret@host' }), /proxy-url/],
    [kubeconfigOf({ 'certificate-authority': 'gone.crt' }), /gone.crt: there is no such file/],
    [kubeconfigOf({ 'certificate-authority-data': 'DATA+OMITTED' }), /holds no certificate/],
    [kubeconfigOf({}, {}), /has no credential/],
    [kubeconfigOf({}, { token: 's3cret s3cret' }), /one token/],
    [kubeconfigOf({}, { token: 's3cret', as: 'bob' }), /"as"/],
    [kubeconfigOf({}, { username: 'me', password: 's3cret' }), /"username"/],
    [kubeconfigOf({}, { 'auth-provider': { name: 'gcp' } }), /"auth-provider"/],
    [kubeconfigOf({}, { 'client-certificate-data': btoa(cert) }), /add its client-key/],
    [kubeconfigOf({}, { exec: { apiVersion, command: './no', installHint: 'Get\nit' } }), /Get it/],
    [kubeconfigOf({}, { exec: script('echo s3cret; echo s3cret >&2; exit 3') }), /failed \(3\)/],
    [kubeconfigOf({}, { exec: script('echo s3cret') }), /no valid ExecCredential/],
    [kubeconfigOf({}, { exec: { ...script(''), interactiveMode: 'Always' } }), /needs a terminal/],
  ];
  for (const [text, expected] of faults) {
    const loading = load(t, write('config', text));
    await assert.rejects(loading, expected);
    await assert.rejects(loading, isClearAndDiscreet);
  }
});

it('runs a plug-in as client-go does, and again after a 401', async (t) => {
  const { path, write } = scratchFolder(t);
  const script = `#!/bin/sh
    echo "$KUBERNETES_EXEC_INFO" >> "$RUNS"
    echo "{\\"status\\": {\\"token\\": \\"$1-$(grep -c . "$RUNS")\\"}}"`;
  chmodSync(write('bin/plug-in', script), 0o755);
  const env = [{ name: 'RUNS', value: join(path, 'runs') }];
  const exec = { apiVersion, command: 'bin/plug-in', args: ['t'], env, provideClusterInfo: true };
  const { credential } = await load(t, write('config', kubeconfigOf({}, { exec })));
  assert.equal(credential.authorization, 'Bearer t-1');
  assert.deepEqual(JSON.parse(readFileSync(env[0].value, 'utf8')), {
    apiVersion,
    kind: 'ExecCredential',
    spec: { interactive: false, cluster: { server: 'https://127.0.0.1:1' } },
  });
  for (let count = 0; count < 20; count++) credential.noteRejected();
  await waitUntil('a new token', () => credential.authorization !== 'Bearer t-1');
  assert.equal(credential.authorization, 'Bearer t-2');
});

it("does not take up another cluster's credential", async (t) => {
  const { write } = scratchFolder(t);
  const { log, lines } = recordingLog();
  const { credential } = await load(t, write('config', kubeconfigOf()), log);
  write('config', kubeconfigOf({ server: 'https://other.example' }, { token: 'other' }));
  await waitUntil('the complaint', () => lines.some((line) => line.includes('another server')));
  assert.equal(credential.authorization, 'Bearer s3cret');
});

it('reads damaged input, or refuses it clearly', async () => {
  const pair = await createAuthority('x');
  const output = JSON.stringify({
    status: { token: 's3cret', expirationTimestamp: '2030-01-01T00:00:00Z' },
  });
  const parsers = [
    [kubeconfigOf(), (text) => parseKubeconfig(text, 'config')],
    [output, (text) => parsePluginOutput(text, 'plug-in')],
    [pair.cert, (cert) => parseKeyPair({ ...pair, cert }, 'crt', 'key')],
    [pair.key, (key) => parseKeyPair({ ...pair, key }, 'crt', 'key')],
  ];
  const noise = fc.string({ unit: fc.constantFrom(...'\n\t :-[]{}&*!|"%#A\0', '<<', '!!set ') });
  for (const [whole, parse] of parsers) {
    parse(whole);
    fc.assert(
      fc.property(fc.nat(whole.length), fc.nat(30), noise, (start, length, inserted) => {
        try {
          parse(whole.slice(0, start) + inserted + whole.slice(start + length));
        } catch (error) {
          isClearAndDiscreet(error);
        }
      }),
      { seed: 6, numRuns: 200 },
    );
  }
});

it('takes no beginning of a chain for a chain, unless it ends with a certificate', async () => {
  const [pair, issuer] = [await createAuthority('x'), await createAuthority('y')];
  const chain = pair.cert + issuer.cert;
  for (let length = 0; length < chain.length - 1; length++) {
    const cert = chain.slice(0, length);
    if (cert.trimEnd() === pair.cert.trimEnd()) continue;
    assert.throws(() => parseKeyPair({ ...pair, cert }, 'crt', 'key'), UserError, cert);
  }
});
