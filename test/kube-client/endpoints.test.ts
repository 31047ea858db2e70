import assert from 'node:assert/strict';
import { it } from 'node:test';
import { followEndpoints } from '../../src/kube-client/endpoints.ts';
import { createLog } from '../../src/telemetry/log.ts';

/** In the form that kube-apiserver gives its own. Nothing connects to these addresses. */
const sliceOf = (addressType, hosts, port) => ({
  metadata: { name: 'kubernetes' },
  addressType,
  endpoints: hosts?.map((host) => ({ addresses: [host], conditions: { ready: true } })) ?? null,
  ports: hosts ? [{ name: 'https', port, protocol: 'TCP' }] : null,
});

function addressesIn(t, slice, origin = 'https://127.0.0.1') {
  const text = JSON.stringify({ metadata: { resourceVersion: '1' }, items: [slice] });
  const api = {
    request: async () => ({ status: 200, text }),
    stream: () => new Promise(() => {}),
  };
  t.mock.timers.reset();
  t.mock.timers.enable({ apis: ['setTimeout'] }); // The watch's deadline would keep the process.
  return new Promise((resolve) =>
    followEndpoints(api, { origin, tls: {} }, resolve, createLog('error')),
  );
}

it('reads slices of IPv4 and IPv6, and the empty one that the last server leaves', async (t) => {
  for (const [slice, expected] of [
    [sliceOf('IPv4', ['127.0.0.3', '127.0.0.2'], 443), ['https://127.0.0.2', 'https://127.0.0.3']],
    [sliceOf('IPv6', ['::1'], 6443), ['https://[::1]:6443']],
    [sliceOf('IPv4'), []],
  ]) {
    const origins = (await addressesIn(t, slice)).map(({ origin }) => origin);
    assert.deepEqual(origins, expected);
  }
});

it("in a pod, wants a certificate for the Service's address and not for the server's own", async (t) => {
  for (const [origin, service] of [
    ['https://127.0.0.1', '127.0.0.1'],
    ['https://[::1]', '0:0:0:0:0:0:0:1'],
  ]) {
    const [{ tls }] = await addressesIn(t, sliceOf('IPv4', ['127.0.0.2'], 6443), origin);
    const check = (address) =>
      tls.checkServerIdentity('127.0.0.2', {
        subject: {},
        subjectaltname: `IP Address:${address}`,
      });
    assert.equal(check(service), undefined);
    assert.equal(check('127.0.0.2').code, 'ERR_TLS_CERT_ALTNAME_INVALID');
    assert.equal(tls.servername, undefined);
  }
});
