import assert from 'node:assert/strict';
import { it } from 'node:test';
import { OutsideLoadTest } from '../../src/admission/outside-load-test.ts';

/** Runs one test on drained probes, and gives its finding, or nothing if it would not start. */
function run(test, nowMs, delaysMs, { ownBusyMs = 0, cachedDelayMs = 0 } = {}) {
  test.start(20, nowMs);
  for (const delayMs of delaysMs) test.hear({ delayMs, ownBusyMs, wasDrained: true });
  if (test.needsCachedProbe) test.hearCached(cachedDelayMs);
  return test.conclude(nowMs);
}

it('tests again soon after the proxy itself was busy, but not over and over', () => {
  const test = new OutsideLoadTest();
  const busy = (nowMs) => run(test, nowMs, [30, 50, 40], { ownBusyMs: 38 });
  assert.equal(busy(0).delayMs, 0);
  assert.equal(busy(1000).delayMs, 0);
  assert.equal(busy(10_000), undefined);
});

it('does not take its own busy time for the distance to etcd', () => {
  assert.equal(run(new OutsideLoadTest(), 0, [40, 41, 42], { ownBusyMs: 25 }).etcdDistanceMs, 0);
});

for (const [what, delaysMs, cachedDelayMs, expected] of [
  ['a distant etcd', [21, 20, 22], 1, { delayMs: 0, etcdDistanceMs: 20 }],
  ['an etcd that others keep busy', [90, 20, 45], 1, { delayMs: 45, etcdDistanceMs: 0 }],
  ['a server that others keep busy', [21, 20, 22], 19, { delayMs: 21, etcdDistanceMs: 0 }],
]) {
  it(`recognises ${what}`, () => {
    const test = new OutsideLoadTest();
    run(test, 0, delaysMs, { cachedDelayMs });
    const finding = run(test, 3000, delaysMs, { cachedDelayMs });
    assert.deepEqual(finding, { ...expected, fillsQueues: false });
  });
}
