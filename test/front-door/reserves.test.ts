import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Admission } from '../../src/admission/admission.ts';
import { VirtualClock } from '../../bench/simulator/virtual-clock.ts';
import { readServerManifest } from '../../src/front-door/kubeadm/server-manifest.ts';
import { FrontDoorTenancy } from '../../src/front-door/tenancy.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { readPolicy } from '../support/read-policy.ts';

const userOf = (username: string, ...groups: string[]) => ({
  username,
  groups,
  uid: '',
  extra: {},
});
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/a';
const node = userOf('system:node:a', 'system:nodes');

/** `send` tells how many of the requests start at once. None ever ends. */
async function rig(text: string) {
  const tenancy = new FrontDoorTenancy({ has: ({ username }) => username === 'webhook' });
  await tenancy.setPolicyInSlices(readPolicy(text).policy);
  const { policy } = tenancy.index;
  const admission = new Admission({ seats: policy.seats, clock: new VirtualClock() });
  admission.configure(policy, tenancy);
  return (count: number, user, method: string, path: string) => {
    let seated = 0;
    for (let sent = 0; sent < count; sent++) {
      const request = parseRequest(method, path);
      const payer = tenancy.payerFor(user, undefined, request);
      admission.admit(
        { payer, request, bodyBytes: 0 },
        { seated: () => seated++, refused: () => undefined },
      );
    }
    return seated;
  };
}

it('starts the control plane at once in a full server, each reserve up to its own bound', async () => {
  const send = await rig('version: 1\nseats: 4');
  assert.ok(send(500, userOf('flood'), 'GET', LEASE) < 20);
  assert.equal(send(1, userOf('flood'), 'GET', LEASE), 0);
  assert.equal(send(500, userOf('system:anonymous'), 'GET', '/readyz'), 8);
  assert.equal(send(1, userOf('webhook'), 'GET', '/api/v1/pods'), 0);
  assert.equal(send(500, userOf('webhook'), 'GET', '/api/v1/namespaces/a'), 32);
  assert.equal(send(500, node, 'POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews'), 64);
  assert.equal(send(500, node, 'GET', LEASE), 128);
});

it('keeps limits that were meant for tenants from the control plane', async () => {
  const send = await rig(
    'version: 1\nseats: 50\ndefaults: { limits: { watches: 1, seats: 1 }, rateLimits: [{ qps: 1, burst: 1 }] }\nrateLimits: [{ qps: 1, burst: 1 }]\ntenants: [{ name: system, limits: { queued: 9 } }]',
  );
  assert.equal(send(3, userOf('ann'), 'GET', '/api/v1/namespaces/a'), 1);
  assert.equal(send(3, node, 'GET', '/api/v1/namespaces/a/pods/a?watch=1'), 3);
  assert.equal(send(3, node, 'GET', '/api/v1/watch/nodes/a'), 3);
});

it('refuses a server that would read an identity from other headers, and any other file', () => {
  const usual = [
    'username-headers=X-Remote-User',
    'group-headers=X-Remote-Group',
    'extra-headers-prefix=X-Remote-Extra-',
  ];
  const read = (...flags: string[]) => {
    const command = ['kube-apiserver', ...flags.map((flag) => `--requestheader-${flag}`)];
    return readServerManifest(
      JSON.stringify({ spec: { containers: [{ image: 'a:v1.33.1', command }] } }),
      'it',
    );
  };
  assert.equal(read(...usual).minorVersion, 33);
  assert.throws(
    () => read(...usual, 'group-headers=X-Groups'),
    /group-headers=x-remote-group and no other/,
  );
  assert.throws(() => read(...usual.slice(1)), /username-headers/);
  assert.throws(() => readServerManifest('a: [', 'it'), /it is not YAML/);
  assert.throws(() => readServerManifest('', 'it'), /is not the static pod/);
});
