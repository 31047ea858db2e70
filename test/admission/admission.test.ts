import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import fc from 'fast-check';
import { VirtualClock } from '../../bench/simulator/virtual-clock.ts';
import { seededRandom } from '../../bench/simulator/seeded-random.ts';
import { Admission } from '../../src/admission/admission.ts';
import { parseRequest } from '../../src/kube/parse-request.ts';
import { atLeast, atMost, fixed, flood, request, simulation, standing, tenant } from './model.ts';

const GET = '/api/v1/namespaces/a/pods/p';
const LIST = '/api/v1/namespaces/a/pods';
const WATCH = `${LIST}?watch=1&resourceVersion=5`;
const REPLAY = `${LIST}?watch=1`;
const LOG = `${GET}/log`;

/** Admission with no server behind it: the test plays the replies. */
function bench(seats, probe = (done) => done({ ownBusyMs: 0 })) {
  const clock = new VirtualClock();
  const admission = new Admission({ seats: fixed(seats), probe, clock, random: seededRandom(1) });
  const ask = (
    payingTenant,
    target,
    { flow = 'user', method = 'GET', bodyBytes = 0, mayUseHeadroom = false } = {},
  ) => {
    const asked = { verdicts: [], refusal: undefined };
    asked.ticket = admission.admit(
      {
        payer: { tenant: payingTenant, flow, mayUseHeadroom },
        request: parseRequest(method, target),
        bodyBytes,
      },
      {
        seated: () => asked.verdicts.push('seated'),
        refused(refusal) {
          asked.verdicts.push(refusal.reason);
          asked.refusal = refusal;
        },
      },
    );
    return asked;
  };
  const answer = ({ ticket }, bytes, status = 200, isCompressed = false) => {
    ticket.replyStarted(status, isCompressed);
    ticket.carried(bytes);
    ticket.settle('completed');
  };
  const seatsOf = (name) => standing({ admission }, name).seats;
  return { clock, admission, ask, answer, seatsOf };
}
const silentProbe = () => {};
const withLimits = (name, limits, rest) =>
  tenant(name, 10, { limits: { queued: 100, watches: 100, streams: 100, ...limits }, ...rest });

describe('cost', () => {
  const a = tenant('a');
  const widthAfter = (target, teach) => {
    const at = bench(100);
    teach(at);
    at.ask(a, target);
    return at.seatsOf('a');
  };

  it('is heavy for an unknown LIST, and light once its replies are known to be small', () => {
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

  it('counts a compressed reply by its likely plain size', () => {
    assert.equal(
      widthAfter(LIST, ({ ask, answer }) => answer(ask(a, LIST), 100_000, 200, true)),
      8,
    );
  });

  it('is heavy for a LIST that works long for a small reply', () => {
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
      const { ticket } = ask(a, LIST);
      clock.advance(500);
      ticket.settle('aborted');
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
      const { ask, answer, clock } = bench(1, silentProbe);
      const [quitter, honest] = [tenant('quitter'), tenant('honest')];
      const first = ask(quitter, LIST);
      const second = ask(honest, GET);
      clock.advance(1);
      first.ticket.settle(outcome);
      const next = { quitter: ask(quitter, GET), honest: ask(honest, GET) };
      clock.advance(50);
      answer(second, 100);
      return Object.keys(next).find((name) => next[name].verdicts.length > 0);
    };
    assert.deepEqual(['failed', 'aborted'].map(nextAfter), ['quitter', 'honest']);
  });

  it('grows with a write’s body, and with a reply while it runs', () => {
    const { ask, seatsOf } = bench(100);
    ask(a, GET, { method: 'PUT', bodyBytes: 1_000_000 });
    assert.equal(seatsOf('a'), 8);
    const { ticket } = ask(tenant('b'), GET);
    ticket.replyStarted(200, false);
    ticket.carried(1_000_000);
    assert.equal(seatsOf('b'), 8);
  });
});

describe('watches and streams', () => {
  it('hold one seat until their headers', () => {
    for (const target of [WATCH, LOG]) {
      const { ask, seatsOf } = bench(4);
      const { ticket } = ask(tenant('a'), target);
      assert.equal(seatsOf('a'), 1);
      ticket.replyStarted(200, false);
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
        (name) => ask(tenant(name), target).ticket,
      );
      const carry = (tickets, spanMs) => {
        for (let ms = 0; ms < spanMs; ms += 10) {
          for (const ticket of tickets) ticket.carried(10_000);
          clock.advance(10);
        }
        return [seatsOf('ending'), seatsOf('endless')];
      };
      for (const ticket of [ending, endless]) ticket.replyStarted(200, false);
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
      assert.match(third.refusal.message, new RegExp(`tenant "a".*limits\\.${key}: 2`));
      first.ticket.settle('aborted');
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
    const { ask } = bench(1, silentProbe);
    const a = withLimits('a', { queued: 30 });
    const runaway = Array.from({ length: 32 }, () => ask(a, GET, { flow: 'runaway' }));
    assert.deepEqual(runaway.at(-1).verdicts, ['queue-full']);
    assert.deepEqual(ask(a, GET, { flow: 'colleague' }).verdicts, []);
    assert.equal(runaway.filter(({ refusal }) => refusal).length, 2);
  });

  it('spares the other flows of `default`', () => {
    const { ask } = bench(1, silentProbe);
    const strangers = withLimits('default', { queued: 2 }, { limitsPerFlow: true });
    const verdicts = ['a', 'a', 'a', 'a', 'b'].map(
      (flow) => ask(strangers, GET, { flow }).verdicts[0],
    );
    assert.deepEqual(verdicts, ['seated', undefined, undefined, 'queue-full', undefined]);
  });

  it('falls on the tenant most over its share when the proxy is full, and names no other', () => {
    const { ask, admission } = bench(1, silentProbe);
    const [big, small, newcomer] = [
      ['big', 100],
      ['small', 1],
      ['newcomer', 1],
    ].map(([name, shares]) => withLimits(name, { queued: 10_000 }, { shares }));
    for (let count = 0; count < 9001; count++) ask(big, GET);
    const smalls = Array.from({ length: 1000 }, () => ask(small, GET));
    for (let count = 0; count < 10; count++) ask(newcomer, GET);
    assert.deepEqual(
      admission.standings().map(({ queued }) => queued),
      [9000, 990, 10],
    );
    const { refusal } = smalls.find((asked) => asked.refusal);
    assert.equal(refusal.reason, 'proxy-full');
    assert.doesNotMatch(refusal.message, /big|newcomer/);
  });

  it('comes after maxWait, or a quarter of the request’s timeout, with a jittered Retry-After', () => {
    const { ask, clock } = bench(1, silentProbe);
    const a = tenant('a', 10, { queuing: { queues: 8, handSize: 2, maxWaitMs: 5000 } });
    ask(a, GET);
    const patient = Array.from({ length: 50 }, () => ask(a, GET));
    const hurried = ask(a, `${GET}?timeout=4s`);
    const verdictsAfter = (spanMs) => {
      clock.advance(spanMs);
      return [hurried.verdicts[0], patient[0].verdicts[0]];
    };
    assert.deepEqual(verdictsAfter(990), [undefined, undefined]);
    assert.deepEqual(verdictsAfter(150), ['time-out', undefined]);
    assert.deepEqual(verdictsAfter(4000), ['time-out', 'time-out']);
    const seconds = new Set(patient.map(({ refusal }) => refusal.retryAfterSeconds));
    assert.deepEqual([...seconds].sort(), [1, 2, 3]);
  });

  it('never sends a request whose client has left', () => {
    const { ask, answer } = bench(1, silentProbe);
    const [running, gone, next] = [1, 2, 3].map(() => ask(tenant('a'), GET));
    gone.ticket.settle('aborted');
    answer(running, 100);
    assert.deepEqual([gone.verdicts, next.verdicts], [[], ['seated']]);
  });
});

describe('an exempt tenant', () => {
  it('never waits, is counted, and takes no seat from others', () => {
    const { ask, seatsOf } = bench(1, silentProbe);
    const onCall = tenant('on-call', 10, { exempt: true });
    for (let count = 0; count < 5; count++)
      assert.deepEqual(ask(onCall, LIST).verdicts, ['seated']);
    assert.equal(seatsOf('on-call'), 40);
    assert.deepEqual(ask(tenant('a'), GET).verdicts, ['seated']);
  });

  it('loses that with the policy, even if its first request was resolved before the change', () => {
    const { ask, admission } = bench(1, silentProbe);
    admission.configure(fixed(1), [tenant('a')]);
    const [, second] = [1, 2].map(() => ask(tenant('a', 10, { exempt: true }), GET));
    assert.deepEqual(second.verdicts, []);
  });

  it('has its queue started when it becomes exempt', () => {
    const { ask, admission } = bench(1, silentProbe);
    const [, waiting] = [1, 2].map(() => ask(tenant('a'), GET));
    admission.configure(fixed(1), [tenant('a', 10, { exempt: true })]);
    assert.deepEqual(waiting.verdicts, ['seated']);
  });
});

describe('headroom', () => {
  it('is bounded for each tenant, and closed to heavy requests and unidentified callers', () => {
    const { ask, seatsOf } = bench(100, silentProbe);
    for (let count = 0; count < 13; count++) ask(tenant('noisy'), LIST);
    for (let count = 0; count < 50; count++)
      ask(tenant('burst'), GET, { flow: `user-${count}`, mayUseHeadroom: true });
    ask(tenant('lister'), LIST, { mayUseHeadroom: true });
    ask(tenant('unidentified'), GET);
    assert.deepEqual(['burst', 'lister', 'unidentified'].map(seatsOf), [8, 0, 0]);
  });
});

describe('the probe', () => {
  it('is rare while nothing waits, and frequent while something does', () => {
    let probes = 0;
    const { ask, clock } = bench(1, (done) => {
      probes++;
      done({ ownBusyMs: 0 });
    });
    clock.advance(60_000);
    atMost(probes, 15);
    for (let count = 0; count < 100; count++) ask(tenant('a'), GET);
    probes = 0;
    clock.advance(1000);
    atLeast(probes, 10);
  });
});

describe('seats', () => {
  it('never leak, and no verdict comes twice, whatever happens in whatever order', () => {
    const targets = [GET, LIST, WATCH, REPLAY, LOG];
    const step = fc.record({ action: fc.nat(9), which: fc.nat(1000), amount: fc.nat(2_000_000) });
    fc.assert(
      fc.property(fc.array(step, { minLength: 50, maxLength: 300 }), (steps) => {
        const { ask, admission, clock } = bench(3);
        const tenantsWith = (shares) => [
          withLimits('a', { queued: 5, watches: 3 }, { shares }),
          withLimits('default', { queued: 3, streams: 1 }, { limitsPerFlow: true }),
          tenant('c', 1, { exempt: shares % 2 === 0 }),
        ];
        const tenants = tenantsWith(1);
        const all = [];
        for (const { action, which, amount } of steps) {
          const asked = all[which % all.length];
          const isRunning = asked?.verdicts[0] === 'seated';
          const options = { flow: `user-${amount % 3}`, mayUseHeadroom: true };
          if (action <= 2) all.push(ask(tenants[which % 3], targets[amount % 5], options));
          else if (action === 3 && isRunning)
            asked.ticket.replyStarted(amount % 4 ? 200 : 500, false);
          else if (action === 4 && isRunning) asked.ticket.carried(amount);
          else if (action === 5 && isRunning) asked.ticket.readerBlocked(amount % 2 === 0);
          else if (action === 6)
            asked?.ticket.settle(['aborted', 'failed', 'completed'][amount % 3]);
          else if (action === 7) clock.advance(amount % 1500);
          else if (action === 8)
            admission.configure(fixed(1 + (which % 9)), tenantsWith(1 + amount));
        }
        for (const { ticket } of all) ticket.settle('aborted');
        assert.ok(all.every(({ verdicts }) => verdicts.length <= 1));
        for (const { queued, seats, parkedSeats, watches, streams } of admission.standings())
          assert.deepEqual([queued, seats, parkedSeats, watches, streams], [0, 0, 0, 0, 0]);
        admission.configure(fixed(3), []);
        assert.deepEqual(admission.standings(), []);
        const verdicts = [1, 2, 3, 4].map(() => ask(tenant('fresh'), GET).verdicts[0]);
        assert.deepEqual(verdicts, ['seated', 'seated', 'seated', undefined]);
      }),
      { seed: 7, numRuns: 150 },
    );
  });

  it('all come back after random aborts under load', () => {
    const sim = simulation(fixed(16));
    const patienceMs = () => sim.random() * 400;
    const kinds = ['get', 'list', 'write', 'watch-replay', 'webhook-write'];
    const tallies = kinds.map((kind) =>
      sim.add(flood(tenant(kind), request(kind), 30, { patienceMs })),
    );
    sim.clock.advance(10_000);
    for (const tally of tallies) tally.isStopped = true;
    sim.clock.advance(60_000);
    for (const kind of kinds) {
      const { queued, seats, parkedSeats, watches, seatSeconds } = standing(sim, kind);
      assert.deepEqual([queued, seats, parkedSeats, watches], [0, 0, 0, 0]);
      atLeast(seatSeconds, 1);
    }
  });
});
