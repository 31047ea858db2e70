import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, GET, LOG, REPLAY, WATCH, withLimits } from './bench.ts';
import { tenant } from './model.ts';

describe('watches and streams', () => {
  it('hold one seat until their headers', () => {
    for (const target of [WATCH, LOG]) {
      const { ask, seatsOf } = bench(4);
      const { permit } = ask(tenant('a'), target);
      assert.equal(seatsOf('a'), 1);
      permit.responseStarted(200, false);
      assert.equal(seatsOf('a'), 0);
    }
  });

  for (const target of [
    REPLAY,
    `${WATCH}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan`,
  ]) {
    it(`are heavy while they replay, up to a cap: ${target}`, () => {
      const { ask, seatsOf, clock } = bench(100);
      const [ending, endless] = ['ending', 'endless'].map(
        (name) => ask(tenant(name), target).permit,
      );
      const carry = (permits, spanMs) => {
        for (let ms = 0; ms < spanMs; ms += 10) {
          for (const permit of permits) permit.carried(10_000);
          clock.advance(10);
        }
        return [seatsOf('ending'), seatsOf('endless')];
      };
      for (const permit of [ending, endless]) permit.responseStarted(200, false);
      assert.deepEqual(carry([ending, endless], 1000), [8, 8]);
      assert.deepEqual(carry([endless], 200), [0, 8]);
      assert.deepEqual(carry([endless], 4000), [0, 0]);
    });
  }

  for (const [target, key, reason] of [
    [WATCH, 'watches', 'watch-limit'],
    [LOG, 'streams', 'stream-limit'],
  ]) {
    it(`are refused past limits.${key}, until one closes`, () => {
      const { ask } = bench(100);
      const a = withLimits('a', { [key]: 2 });
      const [first, , third] = [1, 2, 3].map((user) => ask(a, target, { flow: `user-${user}` }));
      assert.deepEqual(third.verdicts, [reason]);
      assert.match(third.rejection.message, new RegExp(`tenant "a".*limits\\.${key}: 2`));
      first.permit.release('aborted');
      assert.deepEqual(ask(a, target).verdicts, ['seated']);
    });
  }

  it('are limited for each flow of `default`, under a ceiling for all', () => {
    const { ask } = bench(100);
    const strangers = withLimits('default', { watches: 1 }, { limitsPerFlow: true });
    const verdicts = ['a', 'a', 'b', 'c', 'd', 'e'].map(
      (flow) => ask(strangers, WATCH, { flow }).verdicts[0],
    );
    assert.deepEqual(verdicts, [
      'seated',
      'watch-limit',
      'seated',
      'seated',
      'seated',
      'proxy-full',
    ]);
  });
});

describe('shedding', () => {
  it('falls on the fullest queue of a full tenant', () => {
    const { ask } = bench(1);
    const a = withLimits('a', { queued: 30 });
    const runaway = Array.from({ length: 32 }, () => ask(a, GET, { flow: 'runaway' }));
    assert.deepEqual(runaway.at(-1).verdicts, ['queue-full']);
    assert.deepEqual(ask(a, GET, { flow: 'colleague' }).verdicts, []);
    assert.equal(runaway.filter(({ rejection }) => rejection).length, 2);
  });

  it('spares the other flows of `default`', () => {
    const { ask } = bench(1);
    const strangers = withLimits('default', { queued: 2 }, { limitsPerFlow: true });
    const verdicts = ['a', 'a', 'a', 'a', 'b'].map(
      (flow) => ask(strangers, GET, { flow }).verdicts[0],
    );
    assert.deepEqual(verdicts, ['seated', undefined, undefined, 'queue-full', undefined]);
  });

  it('falls on the tenant most over its share when the proxy is full, and names no other', () => {
    const { ask, admission } = bench(1);
    const [big, small, newcomer] = [
      ['big', 100],
      ['small', 1],
      ['newcomer', 1],
    ].map(([name, shares]) => withLimits(name, { queued: 10_000 }, { shares }));
    for (let count = 0; count < 9001; count++) ask(big, GET);
    const smalls = Array.from({ length: 1000 }, () => ask(small, GET));
    for (let count = 0; count < 10; count++) ask(newcomer, GET);
    assert.deepEqual(
      admission.snapshots().map(({ queued }) => queued),
      [9000, 990, 10],
    );
    const { rejection } = smalls.find((asked) => asked.rejection);
    assert.equal(rejection.reason, 'proxy-full');
    assert.doesNotMatch(rejection.message, /big|newcomer/);
  });

  it('comes after maxWait, or a quarter of the request’s timeout, with a jittered Retry-After', () => {
    const { ask, clock } = bench(1);
    const a = tenant('a', 10, { queuing: { queues: 8, handSize: 2, maxWaitMs: 5000 } });
    // Its bytes keep coming, so it keeps its seat.
    const { permit } = ask(a, GET);
    const trickle = () => {
      permit.carried(1);
      clock.after(100, trickle);
    };
    trickle();
    const patient = Array.from({ length: 50 }, () => ask(a, GET));
    const hurried = ask(a, `${GET}?timeout=4s`);
    const verdictsAfter = (spanMs) => {
      clock.advance(spanMs);
      return [hurried.verdicts[0], patient[0].verdicts[0]];
    };
    assert.deepEqual(verdictsAfter(990), [undefined, undefined]);
    assert.deepEqual(verdictsAfter(150), ['time-out', undefined]);
    assert.deepEqual(verdictsAfter(4000), ['time-out', 'time-out']);
    const seconds = new Set(patient.map(({ rejection }) => rejection.retryAfterSeconds));
    assert.deepEqual([...seconds].sort(), [1, 2, 3]);
  });

  it('never sends a request whose client has left', () => {
    const { ask, answer } = bench(1);
    const [running, gone, next] = [1, 2, 3].map(() => ask(tenant('a'), GET));
    gone.permit.release('aborted');
    answer(running, 100);
    assert.deepEqual([gone.verdicts, next.verdicts], [[], ['seated']]);
  });
});
