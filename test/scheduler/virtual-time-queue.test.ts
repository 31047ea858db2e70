import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import fc from 'fast-check';
import {
  VirtualTimeEntry,
  VirtualTimeQueue,
} from '../../src/scheduler/queuing/virtual-time-queue.ts';

const entry = (weight) => Object.assign(new VirtualTimeEntry(), { weight });

function serve(order, seatMs) {
  const { first } = order;
  order.advance(first);
  order.charge(first, seatMs);
  return first;
}

describe('FairOrder', () => {
  it('always offers the lowest tag among those that wait', () => {
    const step = fc.tuple(fc.nat(3), fc.nat(19), fc.integer({ min: -50, max: 100 }));
    fc.assert(
      fc.property(fc.array(step, { maxLength: 300, size: 'max' }), (steps) => {
        const order = new VirtualTimeQueue();
        const all = Array.from({ length: 20 }, (_, at) => entry(1 + at));
        const waiting = new Set();
        for (const [action, which, amount] of steps) {
          const one = all[which];
          if (action === 0) order.join(one, waiting.add(one).size);
          else if (action === 1 && waiting.delete(one)) order.leave(one);
          else if (action === 2) order.charge(one, amount);
          else order.reweigh(one, 1 + Math.abs(amount));
          assert.equal(
            order.first?.tag ?? Infinity,
            Math.min(...[...waiting].map(({ tag }) => tag)),
          );
          assert.equal(
            order.waitingWeight,
            [...waiting].reduce((sum, { weight }) => sum + weight, 0),
          );
        }
      }),
      { seed: 3 },
    );
  });

  it('still tells small charges apart after a year of 400 busy seats', () => {
    const order = new VirtualTimeQueue();
    const [old, a, b] = [1, 3_000_000, 1_000_000].map(entry);
    order.join(old, 0);
    for (let hour = 0; hour < 365 * 24; hour++) serve(order, 400 * 3_600_000);
    order.leave(old);
    order.join(a, 0);
    order.join(b, 0);
    const turns = Array.from({ length: 4000 }, () => serve(order, 1));
    assert.ok(Math.abs(turns.filter((one) => one === a).length - 3000) <= 2);
    assert.equal(order.debtSeatMs(old) > 399 * 3_600_000, true);
  });
});
