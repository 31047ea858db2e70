import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { AdaptiveLimit } from '../../src/scheduler/adaptive-limit.ts';

/** Feeds a reading every 250 ms from a server whose delay depends on what is in flight. */
function drive(limit, { fromMs = 0, toMs, step = 1, delayMsAt }) {
  const values = [];
  for (let nowMs = fromMs; nowMs < toMs; nowMs += 250) {
    const peakInFlight = Math.ceil(limit.value / step) * step;
    limit.update(
      { delayMs: delayMsAt(peakInFlight), targetMs: 8, peakInFlight, step, wasBinding: true },
      nowMs,
    );
    values.push(limit.value);
  }
  return values;
}
const auto = () => new AdaptiveLimit({ min: 4, max: 400 });

describe('AdaptiveLimit', () => {
  it('settles where the delay meets the target', () => {
    assert.equal(drive(auto(), { toMs: 5000, delayMsAt: (inFlight) => inFlight / 10 }).at(-1), 80);
  });

  it('does not keep trying a second heavy request that it knows to be too much', () => {
    const values = drive(auto(), {
      toMs: 19_000,
      step: 8,
      delayMsAt: (inFlight) => (inFlight > 8 ? 40 : 1),
    });
    assert.equal(values.filter((value) => value > 8).length, 1);
  });

  it('fades while unused, and starts low after a restart', () => {
    const [unused, restarted] = [auto(), auto()];
    for (const limit of [unused, restarted]) drive(limit, { toMs: 5000, delayMsAt: () => 0 });
    unused.fade(3, 2000);
    restarted.startLow();
    assert.deepEqual([unused.value, restarted.value], [100, 8]);
  });

  it('never leaves a fixed number of seats, nor asks for a test of outside load', () => {
    const limit = new AdaptiveLimit({ min: 6, max: 6 });
    assert.deepEqual(new Set(drive(limit, { toMs: 5000, delayMsAt: () => 500 })), new Set([6]));
    assert.equal(limit.isStuck, false);
  });
});
