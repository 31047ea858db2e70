import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { it } from 'node:test';
import { ApiClient } from '../../src/kube-client/api-client.ts';
import { loadCluster } from '../../src/kubeconfig/cluster.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { recordingLog, scratchFolder } from '../support/scratch.ts';

// The cluster's CA is an intermediate, as under a company's own root.
const authority = await createAuthority('cluster', { issuer: await createAuthority('company') });
const hosts = ['api.internal', '127.0.0.9'];
const pair = await issueCertificate(authority, { commonName: 'api', usage: 'server', hosts });
const get = (path, timeoutMs = 30_000) => ({ method: 'GET', path, timeoutMs });

/** Answers with what it was asked, but never finishes the answer to `/slow`. */
const echoServer = () =>
  createServer(pair, ({ url, headers }, response) => {
    response.write(`${url} ${headers.authorization}`);
    if (!url.endsWith('/slow')) response.end();
  });

async function clientOf(t, server, serverName) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cluster = {
    server: `https://127.0.0.1:${server.address().port}/prefix`,
    'certificate-authority-data': btoa(authority.cert),
    'tls-server-name': serverName,
  };
  const kubeconfig = JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
    clusters: [{ name: 'k', cluster }],
    users: [{ name: 'u', user: { token: 't' } }],
  });
  const loaded = await loadCluster(scratchFolder(t).write('c', kubeconfig), recordingLog().log);
  const api = new ApiClient(loaded);
  t.after(() => (api.close(), loaded.credential.stop(), server.close()));
  return api;
}

it("keeps the server's path prefix, and verifies it by tls-server-name", async (t) => {
  for (const name of hosts) {
    const api = await clientOf(t, echoServer(), name);
    assert.deepEqual(await api.request(get('/api')), { status: 200, text: '/prefix/api Bearer t' });
  }
  const misled = await clientOf(t, echoServer(), 'other.internal');
  await assert.rejects(misled.request(get('/api')), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
});

it('lets no call wait behind slow calls or streams', async (t) => {
  const api = await clientOf(t, echoServer(), hosts[0]);
  for (let count = 0; count < 12; count++) {
    api.request(get('/slow', 60_000)).catch(() => undefined);
    const { body } = await api.stream({ path: '/slow', signal: new AbortController().signal });
    body.on('error', () => undefined);
  }
  assert.equal((await api.request(get('/api'))).status, 200);
});

it('gives up on a server that stalls in the handshake or in the body', async (t) => {
  const frozen = createTcpServer((socket) => t.after(() => socket.destroy()));
  for (const server of [frozen, echoServer()]) {
    const api = await clientOf(t, server, hosts[0]);
    await assert.rejects(api.request(get('/slow', 200)), /no answer in 200 ms/);
  }
});
