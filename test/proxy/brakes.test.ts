import assert from 'node:assert/strict';
import { it } from 'node:test';
import { brakeRequestSchema } from '../../src/admission/brakes/brake.ts';
import { times } from '../support/cluster/neighbours.ts';
import { POD, startScriptedProxy, until } from '../support/scripted-proxy.ts';

it('a block also stops what already waits, and answers a tight loop in full', async (t) => {
  const rig = await startScriptedProxy(t, () => {}, { seats: 1 });
  const client = rig.client('h2');
  const responses = times(150, () => client.send(POD));
  await until('all to arrive', () => rig.permits.length === 150 && rig.seen.length > 0);
  rig.brakes.set(brakeRequestSchema.parse({ user: 'a', qps: 0, durationSeconds: 600 }), 'sre');
  const sent = await rig.counted('dispatched');
  await until('those sent to reach the server', () => rig.seen.length === sent);
  for (const { response } of rig.seen) response.end();

  const refused = (await Promise.all(responses)).filter(({ status }) => status === 429);
  assert.ok(refused.length > 100);
  assert.equal(refused.length, 150 - sent);
  assert.deepEqual(await rig.rejections(), { brake: refused.length });
});
