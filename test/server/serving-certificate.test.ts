import * as x509 from '@peculiar/x509';
import fc from 'fast-check';
import assert from 'node:assert/strict';
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { it } from 'node:test';
import { connect, createSecureContext, createServer } from 'node:tls';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { judgeCertificate } from '../../src/auth/certificate.ts';
import { ClientState } from '../../src/auth/client-state.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { selfSignedPair } from '../../src/server/tls/self-signed.ts';
import { loadServingTls } from '../../src/server/tls/serving-certificate.ts';
import { recordingLog, scratchFolder } from '../support/scratch.ts';

const DAY_MS = 24 * 3_600_000;
const root = await createAuthority('root');
const middle = await createAuthority('middle', { issuer: root });
const clientOf = (issuer, more = {}) =>
  issueCertificate(issuer, { commonName: 'alice', usage: 'client', ...more });
const withChain = (pair, issuer) => ({ ...pair, cert: pair.cert + issuer.cert });
const published = (pem) => ({
  status: 200,
  text: JSON.stringify({ data: { 'client-ca-file': pem } }),
});

/** A TLS server that tells each client what the proxy makes of its certificate. */
async function serve(
  t,
  { show = (user) => user.username, clientCa, listenHost = '127.0.0.1', api },
) {
  const { path, write } = scratchFolder(t);
  const flags = {
    certDir: path,
    listen: { host: listenHost },
    clientCaFile: clientCa && write('client', clientCa),
  };
  const tls = await loadServingTls(flags, api, recordingLog().log);
  const server = createServer(tls.options, (socket) => {
    const { certificate } = new ClientState(socket);
    const verdict = certificate && judgeCertificate(certificate, tls.clientAuthorities.current);
    socket.on('error', () => undefined);
    if (!verdict) socket.end('none');
    else socket.end(verdict.user ? show(verdict.user) : `${verdict.code} ${verdict.message}`);
  });
  tls.onChange((options) => server.setSecureContext(options));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => (tls.stop(), server.close()));
  const ca = readFileSync(join(path, 'ca.crt'));
  function ask(options, onSession = () => undefined) {
    const socket = connect({ host: '127.0.0.1', port: server.address().port, ca, ...options });
    return text(socket.on('session', onSession));
  }
  return Object.assign(ask, { ca });
}

it('follows a chain to a root, or to an intermediate that is trusted alone', async (t) => {
  const alice = await clientOf(middle);
  const underRoot = await serve(t, { clientCa: root.cert });
  assert.equal(await underRoot(withChain(alice, middle)), 'alice');
  assert.match(await underRoot(alice), /^401 .*not signed by a CA/);
  const underMiddle = await serve(t, { clientCa: middle.cert });
  assert.equal(await underMiddle(alice), 'alice');
  assert.match(await underMiddle(await clientOf(root)), /^401 .*not signed by a CA/);
});

it("refuses a server's certificate, one signed by a user, and an expired chain", async (t) => {
  const ask = await serve(t, { clientCa: root.cert });
  const user = await clientOf(root);
  const lapsed = await createAuthority('lapsed', { issuer: root, notAfter: new Date(1e12) });
  assert.match(await ask(await clientOf(root, { usage: 'server' })), /^401 .*INVALID_PURPOSE/);
  assert.match(await ask(withChain(await clientOf(user, { commonName: 'x' }), user)), /^401/);
  assert.match(await ask(withChain(await clientOf(lapsed), lapsed)), /^401 .*expired at 2001/);
});

it('reads the last CN, each O and the UID of a subject, whatever their string types', async (t) => {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const name = new x509.Name([
    { CN: ['first'] },
    { O: [{ printableString: 'a' }, { utf8String: 'b, CN=x' }] },
    { OU: ['unit'] },
    { O: [{ bmpString: 'ü' }] },
    { '1.3.6.1.4.1.57683.2': ['uid-7'] },
    { CN: ['last'] },
  ]);
  const request = { name, keys, signingAlgorithm: algorithm };
  const cert = (await x509.X509CertificateGenerator.createSelfSigned(request)).toString('pem');
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const ask = await serve(t, { clientCa: cert, show: JSON.stringify });
  const { username, groups, uid } = JSON.parse(await ask({ cert, key }));
  assert.deepEqual(
    { username, groups, uid },
    { username: 'last', groups: ['a', 'b, CN=x', 'ü', 'system:authenticated'], uid: 'uid-7' },
  );
});

it('outlives damaged certificates, and accepts none', async (t) => {
  const ask = await serve(t, { clientCa: root.cert });
  const alice = await clientOf(middle);
  let answeredCount = 0;
  const damage = async (damagedIndex, position, mask) => {
    const chain = [alice, middle].map(({ cert }) => Buffer.from(new X509Certificate(cert).raw));
    // Past the outer framing, which is not signed.
    chain[damagedIndex][8 + position] ^= mask;
    let secureContext;
    try {
      const cert = chain.map((der) => new X509Certificate(der)).join('');
      secureContext = createSecureContext({ cert, key: alice.key, ca: ask.ca });
    } catch {
      return;
    }
    const answer = await ask({ secureContext }).catch(() => 'no handshake');
    assert.match(answer, /^(401|none|no handshake|$)/);
    if (answer.startsWith('401')) answeredCount++;
  };
  const bytes = fc.integer({ min: 1, max: 255 });
  await fc.assert(fc.asyncProperty(fc.nat(1), fc.nat(280), bytes, damage), {
    seed: 7,
    numRuns: 150,
  });
  assert.ok(answeredCount > 20, `${answeredCount}`);
  assert.equal(await ask(withChain(alice, middle)), 'alice');
});

it('gives a client that tries to resume a session only what it proves anew', async (t) => {
  const ask = await serve(t, { clientCa: root.cert });
  const alice = withChain(await clientOf(middle), middle);
  for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
    let session;
    assert.equal(await ask({ ...alice, maxVersion }, (given) => (session = given)), 'alice');
    assert.ok(session);
    assert.equal(await ask({ ...alice, maxVersion, session }), 'alice');
    assert.equal(await ask({ maxVersion, session }), 'none');
  }
});

it("trusts the cluster's published CA on loopback alone", async (t) => {
  const alice = await clientOf(root);
  const api = { request: async () => published(root.cert) };
  assert.equal(await (await serve(t, { api }))(alice), 'alice');
  for (const listenHost of ['0.0.0.0', '::', '127.example.com']) {
    assert.match(await (await serve(t, { api, listenHost }))(alice), /^401 .*--client-ca-file/);
  }
});

it('asks certificate holders to retry until the API server can be reached', async (t) => {
  const alice = await clientOf(root);
  const api = { request: () => Promise.reject(new Error('connect ECONNREFUSED')) };
  const ask = await serve(t, { api });
  assert.match(await ask(alice), /^503/);
  api.request = async () => published(root.cert);
  await waitUntil('the CA to be read', async () => (await ask(alice)) === 'alice');
});

it('keeps its self-signed pair, privately, and renews it under the same CA', async (t) => {
  const folder = join(scratchFolder(t).path, 'state');
  const rivals = await Promise.all([1, 2].map(() => selfSignedPair(folder, '127.0.0.1')));
  const kept = await selfSignedPair(folder, '127.0.0.1');
  assert.ok(rivals.some(({ cert }) => cert.trim() === kept.cert.trim()));
  const modeOf = (name) => [name, statSync(join(folder, name)).mode & 0o077];
  assert.deepEqual(
    readdirSync(folder)
      .filter((name) => name !== 'ca.crt')
      .map(modeOf),
    [
      ['ca-pair.v1.pem', 0],
      ['serving-pair.v1.pem', 0],
    ],
  );

  const ca = new X509Certificate(readFileSync(join(folder, 'ca.crt')));
  const renamed = await selfSignedPair(folder, 'proxy.example');
  assert.ok(new X509Certificate(renamed.cert).checkHost('proxy.example'));
  t.mock.timers.enable({ apis: ['Date'], now: Date.now() + 340 * DAY_MS });
  const renewed = await selfSignedPair(folder, 'proxy.example');
  assert.ok(Date.parse(new X509Certificate(renewed.cert).validTo) > Date.now() + 300 * DAY_MS);
  for (const { cert } of [...rivals, renamed, renewed]) {
    assert.ok(new X509Certificate(cert).verify(ca.publicKey));
  }
});

it('says what is wrong with the files that it is given', async (t) => {
  const { path, write } = scratchFolder(t);
  const [certFile, keyFile] = [write('crt', root.cert), write('key', root.key)];
  write('damaged/ca-pair.v1.pem', root.cert);
  const faults = [
    [{ tlsCertFile: certFile }, /pass both/],
    [{ tlsCertFile: keyFile, tlsPrivateKeyFile: certFile }, /key holds no certificate/],
    [
      { tlsCertFile: certFile, tlsPrivateKeyFile: write('other', middle.key) },
      /other is not the key/,
    ],
    [
      { tlsCertFile: certFile, tlsPrivateKeyFile: keyFile, clientCaFile: path },
      /--client-ca-file .* it is a folder/,
    ],
    [{ certDir: join(certFile, 'below') }, /pass a writable --cert-dir/],
    [{ certDir: join(path, 'damaged') }, /ca-pair.v1.pem is damaged/],
  ];
  for (const [flags, expected] of faults) {
    const loading = loadServingTls(
      { ...flags, listen: { host: '::' } },
      undefined,
      recordingLog().log,
    );
    await assert.rejects(loading, expected);
  }
});
