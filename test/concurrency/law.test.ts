import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import fc from 'fast-check';
import { initialState, nextState } from '../../src/concurrency/law/law.ts';

const GOAL = {
  targetSlowdown: 4,
  minSeats: 1,
  maxSeats: 10_000,
  initialSeats: 8,
  mayDrain: true,
  hasFasterServer: false,
};
const NO_DRAIN = { ...GOAL, mayDrain: false };

const sample = (slowdown, seats, rest = {}) => ({
  atMs: 0,
  slowdown,
  doubt: 0,
  scatter: 0,
  ofResponses: 1,
  unexplained: 0,
  seats,
  allSeats: seats,
  ownLag: 0,
  unlimitedSeats: 0,
  unseenSeats: 0,
  width: 1,
  latencyMs: 50,
  isBinding: true,
  ...rest,
});
const steering = (limit) => ({ ...initialState(limit), isSlowStart: false });
const limitAfter = (state, seen) => nextState(state, seen, NO_DRAIN).limit;

/** A flood of 5,000 clients at a server that shares `workers` among all that is inside. */
function settle(state, { workers, outside = 0, fromMs = 0, spanMs = 10_000 }) {
  for (let atMs = fromMs; atMs < fromMs + spanMs; atMs += 100) {
    const seats = state.floor.drain ? 0 : Math.min(5000, Math.ceil(state.limit));
    const slowdown = Math.max(1, (seats + outside) / workers) * (1 + Math.sin(atMs) / 20);
    state = nextState(state, sample(slowdown, seats, { atMs, isBinding: seats < 5000 }), GOAL);
  }
  return state;
}

describe('one step of the law', () => {
  it('doubles the limit in slow start, and less as the target comes near', () => {
    assert.equal(limitAfter(initialState(8), sample(1, 8)), 16);
    assert.equal(limitAfter(initialState(8), sample(3.2, 8)), 10);
  });

  it('takes the root of the excess, and less when the direction changes', () => {
    assert.equal(limitAfter({ ...steering(100), signedGain: -0.5 }, sample(16, 100)), 50);
    assert.equal(limitAfter(steering(100), sample(64, 100)), 50);
  });

  it('does not decrease twice for requests that are still inside', () => {
    assert.equal(limitAfter({ ...steering(50), signedGain: -0.5 }, sample(16, 100)), 50);
  });

  it('does not decrease for what jitter may explain', () => {
    assert.equal(limitAfter(steering(100), sample(7, 100, { doubt: 3 })), 100);
  });

  it('adds a LIST only if there is room for all of it', () => {
    assert.equal(limitAfter(steering(8), sample(2.1, 8, { width: 8 })), 8);
    assert.ok(limitAfter(steering(8), sample(1.9, 8, { width: 8 })) > 8);
  });

  it('follows slow responses only as far as its own seats explain them', () => {
    assert.ok(limitAfter(steering(100), sample(1, 100, { ofResponses: 50 })) < 100);
    assert.ok(limitAfter(steering(100), sample(1, 100, { ofResponses: 500 })) > 100);
  });

  it('lets an unused limit sink to twice its use, but not below a burst’s allowance', () => {
    const unused = (seats) => sample(1, seats, { isBinding: false });
    assert.equal(limitAfter(steering(1000), unused(10)), 500);
    assert.equal(limitAfter(steering(30), unused(10)), 20);
    assert.equal(limitAfter(steering(10), unused(0)), 8);
  });
});

describe('the floor', () => {
  const after = (seen, goal = GOAL) => {
    let state = initialState(8);
    for (let atMs = 0; atMs < 4000; atMs += 100)
      state = nextState(state, sample(100, state.floor.drain ? 0 : 4, { ...seen, atMs }), goal);
    return state;
  };

  it('is not raised by the proxy’s own lag, nor at once by its own headroom', () => {
    assert.equal(after({}).limit, GOAL.maxSeats);
    assert.equal(after({ ownLag: 99 }).floor.slowdown, 1);
    assert.equal(after({ unlimitedSeats: 64 }, NO_DRAIN).floor.slowdown, 1);
  });

  it('is not raised by slow responses while the probe is quick', () => {
    assert.equal(after({ slowdown: 1, unexplained: 20 }).floor.slowdown, 1);
    assert.equal(after({ slowdown: 5, unexplained: 20 }, NO_DRAIN).limit, GOAL.maxSeats);
  });

  it('of one server draws no traffic from a calmer one', () => {
    assert.equal(after({}, { ...GOAL, hasFasterServer: true }).limit, GOAL.minSeats);
  });

  it('is left as it was by a drain that does not end', () => {
    let state = steering(100);
    const drains = [];
    for (let atMs = 0; atMs < 20_000; atMs += 100) {
      state = nextState(state, sample(20, 100, { atMs, latencyMs: 30_000 }), GOAL);
      if (state.floor.drain) drains.push(atMs);
    }
    assert.equal(drains.at(-1) - drains[0], 15_000);
    assert.equal(state.floor.slowdown, 1);
  });
});

describe('the limit', () => {
  for (const workers of [2, 16, 64, 256]) {
    it(`settles at four times ${workers} workers`, () => {
      const { limit, floor } = settle(initialState(8), { workers });
      assert.ok(limit >= 3 * workers && limit <= 4.5 * workers, `${limit}`);
      assert.equal(floor.slowdown, 1);
    });
  }

  it('leaves tenants three times the room of a moderate outside load', () => {
    const { limit, floor } = settle(initialState(8), { workers: 16, outside: 48, spanMs: 20_000 });
    assert.equal(Math.round(floor.slowdown), 3);
    assert.ok(Math.abs(limit - 3 * 48) < 15, `${limit}`);
  });

  it('stands aside for a heavy outside load, and is back after it', () => {
    const loaded = settle(settle(initialState(8), { workers: 16 }), {
      workers: 16,
      outside: 1600,
      fromMs: 10_000,
      spanMs: 5000,
    });
    assert.equal(loaded.limit, GOAL.maxSeats);
    const { limit } = settle(loaded, { workers: 16, fromMs: 15_000, spanMs: 5000 });
    assert.ok(limit <= 4.5 * 16, `${limit}`);
  });

  it('stays within its bounds, and its input unchanged, whatever is seen', () => {
    const amount = (max) => fc.double({ min: 0, max, noNaN: true });
    const seen = fc.record({
      slowdown: amount(5000),
      seats: fc.nat(20_000),
      doubt: amount(20),
      scatter: amount(100),
      unexplained: amount(8),
      isBinding: fc.boolean(),
    });
    fc.assert(
      fc.property(fc.array(seen, { minLength: 20, maxLength: 100 }), (samples) => {
        let state = initialState(8);
        samples.forEach((each, at) => {
          const [before, copy] = [state, structuredClone(state)];
          state = nextState(state, sample(1, each.seats, { ...each, atMs: 300 * at }), GOAL);
          assert.deepEqual(before, copy);
          assert.ok(state.limit >= GOAL.minSeats && state.limit <= GOAL.maxSeats);
          assert.ok(state.floor.slowdown >= 1);
        });
      }),
      { seed: 9, numRuns: 200 },
    );
  });
});
