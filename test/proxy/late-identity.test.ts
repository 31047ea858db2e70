import assert from 'node:assert/strict';
import { it } from 'node:test';
import { POD, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

/** One seat, which `b` holds. Then `a` asks, and waits unidentified until `identify` is called. */
async function startWaiting(t) {
  const rig = await startScriptedProxy(
    t,
    (_request, response, count) => count > 1 && response.end(),
    { seats: 1 },
  );
  const held = rig.client('h2', 'b').send(POD);
  await until('the seat to be taken', () => rig.seen.length === 1);
  const { authenticator } = rig.parts;
  const authenticate = authenticator.authenticate.bind(authenticator);
  const late = {};
  authenticator.authenticate = async (request) => ({
    caller: undefined,
    lookup: new Promise((resolve) => (late.identify = () => resolve(authenticate(request)))),
  });
  const response = rig.client('h2').send(POD);
  await until('the request to wait', () => rig.permits.length === 2);
  return { rig, response, identify: late.identify, free: () => (rig.seen[0].response.end(), held) };
}

it("a request that still waits moves to its tenant's queue, and only there may use headroom", async (t) => {
  const { rig, response, identify, free } = await startWaiting(t);
  identify();
  assert.equal((await response).header('x-evenkeel-tenant'), 'a');
  await free();
  const payers = rig.permits
    .slice(1)
    .map(({ attributes: { payer } }) => [payer.tenant.name, payer.mayUseHeadroom]);
  assert.deepEqual(payers, [
    ['default', false],
    ['a', true],
  ]);
  assert.equal(rig.seen.length, 2);
});

it("a request that still waits meets its caller's brake, and is never sent", async (t) => {
  const { rig, response, identify, free } = await startWaiting(t);
  rig.brakes.set(
    { tenant: 'a', verbs: [], resources: [], namespaces: [], qps: 0, durationSeconds: 60 },
    'test',
  );
  identify();
  assert.equal((await response).status, 429);
  await free();
  assert.equal(rig.seen.length, 1);
});

it('a watch whose lookup failed is looked up again, and then meets its brake', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.write('{}\n'));
  t.mock.method(rig.parts.authenticator, 'authenticate', async () => ({ caller: undefined }), {
    times: 1,
  });
  rig.brakes.set(
    { user: 'a', verbs: [], resources: [], namespaces: [], qps: 0, durationSeconds: 60 },
    'test',
  );
  assert.equal((await rig.client('h2').send(WATCH)).text, '{}\n');
});
