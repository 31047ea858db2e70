import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { dealHand } from '../../src/scheduler/queuing/shuffle-shard.ts';

describe('dealHand', () => {
  it('deals different queues, the same for a flow and a salt', () => {
    for (const [queues, handSize] of [
      [1, 1],
      [6, 6],
      [64, 6],
      [4096, 64],
    ]) {
      const hand = dealHand('alice', 5, queues, handSize);
      assert.equal(new Set(hand.filter((queue) => queue >= 0 && queue < queues)).size, handSize);
      assert.deepEqual(dealHand('alice', 5, queues, handSize), hand);
    }
    assert.notDeepEqual(dealHand('alice', 5, 64, 6), dealHand('alice', 6, 64, 6));
  });

  it('lets 16 like-named flows cover a hand as often as chance has it', () => {
    // For hands of 8 out of 64, inclusion-exclusion gives 0.3594.
    const trials = 5000;
    let covered = 0;
    for (let salt = 0; salt < trials; salt++) {
      const taken = new Set(
        Array.from({ length: 16 }, (_, at) => dealHand(`user-${at}`, salt, 64, 8)).flat(),
      );
      if (dealHand('user-16', salt, 64, 8).every((queue) => taken.has(queue))) covered++;
    }
    assert.ok(Math.abs(covered / trials - 0.3594) < 0.02, `${covered} of ${trials}`);
  });
});
