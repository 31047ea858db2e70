import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, GET, LIST } from '../bench.ts';
import { tenant } from '../model.ts';

describe('cost', () => {
  const a = tenant('a');
  const widthAfter = (target, teach) => {
    const at = bench(100);
    teach(at);
    at.ask(a, target);
    return at.seatsOf('a');
  };

  it('is heavy for an unknown LIST, and light once its responses are known to be small', () => {
    assert.equal(
      widthAfter(LIST, () => {}),
      8,
    );
    assert.equal(
      widthAfter(LIST, ({ ask, answer }) => answer(ask(a, LIST), 2000)),
      1,
    );
  });

  it('learns nothing from a failure, nor from another selector, limit, namespace or tenant', () => {
    assert.equal(
      widthAfter(LIST, ({ ask, answer }) => answer(ask(a, LIST), 200, 403)),
      8,
    );
    for (const other of [
      `${LIST}?limit=1`,
      `${LIST}?labelSelector=a%3Db`,
      '/api/v1/namespaces/b/pods',
    ])
      assert.equal(
        widthAfter(LIST, ({ ask, answer }) => answer(ask(a, other), 200)),
        8,
      );
    assert.equal(
      widthAfter(LIST, ({ ask, answer }) => answer(ask(tenant('b'), LIST), 200)),
      8,
    );
  });

  it('counts a compressed response by its likely plain size', () => {
    assert.equal(
      widthAfter(LIST, ({ ask, answer }) => answer(ask(a, LIST), 100_000, 200, true)),
      8,
    );
  });

  it('is heavy for a LIST that works long for a small response', () => {
    const teach = ({ ask, answer, clock }) => {
      const asked = ask(a, LIST);
      clock.advance(300);
      answer(asked, 200);
    };
    assert.equal(widthAfter(LIST, teach), 8);
  });

  it('turns heavy again when a light LIST keeps being given up', () => {
    const teach = ({ ask, answer, clock }) => {
      answer(ask(a, LIST), 200);
      const { permit } = ask(a, LIST);
      clock.advance(500);
      permit.release('aborted');
    };
    assert.equal(widthAfter(LIST, teach), 8);
  });

  it('is not forgotten because a neighbour makes up paths', () => {
    const teach = ({ ask, answer }) => {
      answer(ask(a, LIST), 200);
      for (let count = 0; count < 21_000; count++)
        answer(ask(tenant('b'), `/made-up/${count}`), 9, 404);
    };
    assert.equal(widthAfter(LIST, teach), 1);
  });

  it('is refunded down to the time held, but not after an abort', () => {
    const nextAfter = (outcome) => {
      const { ask, answer, clock } = bench(1);
      const [quitter, honest] = [tenant('quitter'), tenant('honest')];
      const first = ask(quitter, LIST);
      const second = ask(honest, GET);
      clock.advance(1);
      first.permit.release(outcome);
      const next = { quitter: ask(quitter, GET), honest: ask(honest, GET) };
      clock.advance(50);
      answer(second, 100);
      return Object.keys(next).find((name) => next[name].verdicts.length > 0);
    };
    assert.deepEqual(['failed', 'aborted'].map(nextAfter), ['quitter', 'honest']);
  });

  it('grows with a write’s body, and with a response while it runs', () => {
    const { ask, seatsOf } = bench(100);
    ask(a, GET, { method: 'PUT', bodyBytes: 1_000_000 });
    assert.equal(seatsOf('a'), 8);
    const { permit } = ask(tenant('b'), GET);
    permit.responseStarted(200, false);
    permit.carried(1_000_000);
    assert.equal(seatsOf('b'), 8);
  });
});
