import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, GET, LIST, verdictsOf, WATCH, withLimits } from './bench.ts';
import { configure, fixed, rateLimit, snapshot, tenant } from './model.ts';

const observed = (limits, rest = {}) => withLimits('a', limits, { mode: 'observe', ...rest });

function wouldRefuse(asked) {
  assert.deepEqual(new Set(verdictsOf(asked)), new Set(['seated']));
  return asked.map(({ permit }) => permit.wouldRefuse ?? 'no');
}

describe('observe mode', () => {
  it('starts everything at once, counts it, and takes no seat from an enforced tenant', () => {
    const { ask, askMany, clock, admission } = bench(1);
    const asked = askMany(5, observed({ seats: 1 }), LIST);
    assert.deepEqual(wouldRefuse(asked), Array(5).fill('no'));
    assert.deepEqual(verdictsOf([1, 2].map(() => ask(tenant('b'), GET))), ['seated', 'waiting']);
    clock.advance(500);
    const { seats, seatSeconds } = snapshot({ admission }, 'a');
    assert.deepEqual([seats, seatSeconds, asked[0].permit.heldSeatMs], [40, 20, 4000]);
  });

  it('tells which requests a rate limit or a watch limit would have refused', () => {
    const { askMany } = bench(100);
    const a = observed({ watches: 1 }, { rateLimits: [rateLimit({ verbs: ['get'], burst: 2 })] });
    assert.deepEqual(wouldRefuse(askMany(3, a, GET)), ['no', 'no', 'rate-limit']);
    assert.deepEqual(wouldRefuse(askMany(2, a, WATCH)), ['no', 'watch-limit']);
  });

  for (const [seats, limits] of [
    [3, { queued: 4 }],
    [100, { queued: 4, seats: 2 }],
  ]) {
    it(`finds the queue full for as many as enforcing does, with ${seats} seats`, () => {
      const enforced = verdictsOf(bench(seats).askMany(10, withLimits('a', limits), GET));
      const { ask, askMany, answer } = bench(seats);
      const asked = askMany(10, observed(limits), GET);
      const rejections = (verdicts) => verdicts.filter((verdict) => verdict === 'queue-full');
      assert.deepEqual(rejections(wouldRefuse(asked)), rejections(enforced));
      answer(asked[0], 100);
      assert.deepEqual(wouldRefuse([ask(observed(limits), GET)]), ['no']);
    });
  }

  it('tells which would have waited too long', () => {
    const { ask, askMany, answer, clock } = bench(1);
    const a = observed({}, { queuing: { queues: 8, handSize: 2, maxWaitMs: 250 } });
    const first = ask(a, GET);
    clock.advance(100);
    answer(first, 100);
    assert.deepEqual(wouldRefuse(askMany(4, a, GET)), ['no', 'no', 'no', 'time-out']);
  });

  it('starts what waits when it begins, and has new requests wait when it ends', () => {
    const { askMany, admission } = bench(1);
    const a = withLimits('a', { seats: 1 });
    const earlier = askMany(3, a, GET);
    configure(admission, fixed(1), [observed({ seats: 1 })]);
    assert.deepEqual(verdictsOf(earlier), ['seated', 'seated', 'seated']);
    configure(admission, fixed(1), [a]);
    const later = askMany(2, a, GET);
    for (const { permit } of earlier) permit.release('completed');
    assert.deepEqual(verdictsOf(later).sort(), ['seated', 'waiting']);
  });
});
