import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import fc from 'fast-check';
import { bench, GET, LIST, LOG, REPLAY, WATCH, withLimits } from './bench.ts';
import {
  atLeast,
  atMost,
  configure,
  fixed,
  flood,
  request,
  simulation,
  snapshot,
  subTenant,
  tenant,
} from './model.ts';

describe('an exempt tenant', () => {
  it('never waits, is counted, and takes no seat from others', () => {
    const { ask, seatsOf } = bench(1);
    const onCall = tenant('on-call', 10, { exempt: true });
    for (let count = 0; count < 5; count++)
      assert.deepEqual(ask(onCall, LIST).verdicts, ['seated']);
    assert.equal(seatsOf('on-call'), 40);
    assert.deepEqual(ask(tenant('a'), GET).verdicts, ['seated']);
  });

  it('loses that with the policy, even if its first request was resolved before the change', () => {
    const { ask, admission } = bench(1);
    configure(admission, fixed(1), [tenant('a')]);
    const [, second] = [1, 2].map(() => ask(tenant('a', 10, { exempt: true }), GET));
    assert.deepEqual(second.verdicts, []);
  });

  it('has its queue started when it becomes exempt', () => {
    const { ask, admission } = bench(1);
    const [, waiting] = [1, 2].map(() => ask(tenant('a'), GET));
    configure(admission, fixed(1), [tenant('a', 10, { exempt: true })]);
    assert.deepEqual(waiting.verdicts, ['seated']);
  });
});

describe('headroom', () => {
  it('is bounded for each tenant, and closed to heavy requests and unidentified callers', () => {
    const { ask, seatsOf } = bench(64);
    for (let count = 0; count < 8; count++) ask(tenant('noisy'), LIST);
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
      clock.after(1, () => done('served'));
    });
    clock.advance(600_000);
    probes = 0;
    clock.advance(60_000);
    atMost(probes, 6);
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
        const tenantsWith = (draw) => {
          const seats = [1, 3, 9, Infinity][draw % 4];
          const mode = draw % 5 === 0 ? 'observe' : 'enforce';
          const a = withLimits('a', { queued: 5, watches: 3, seats }, { shares: draw, mode });
          return [
            a,
            subTenant(a, 'x', 1, { limits: { seats: 2, queued: 3 } }),
            subTenant(a, 'y', draw),
            withLimits('default', { queued: 3, streams: 1, seats }, { limitsPerFlow: true }),
            tenant('c', 1, { exempt: draw % 2 === 0, limits: { seats } }),
            withLimits('shared', { queued: 4, seats }),
          ];
        };
        const tenants = tenantsWith(1);
        const all = [];
        for (const { action, which, amount } of steps) {
          const asked = all[which % all.length];
          const isRunning = asked?.verdicts[0] === 'seated';
          const paying = tenants[which % 6];
          const limitedBy = which % 7 === 0 ? tenants[5] : paying;
          const options = { flow: `user-${amount % 3}`, mayUseHeadroom: true, limitedBy };
          if (action <= 2) all.push(ask(paying, targets[amount % 5], options));
          else if (action === 3 && isRunning)
            asked.permit.responseStarted(amount % 4 ? 200 : 500, false);
          else if (action === 4 && isRunning) asked.permit.carried(amount);
          else if (action === 5 && isRunning) asked.permit.readerBlocked(amount % 2 === 0);
          else if (action === 6 && asked) {
            asked.hasLeft = true;
            asked.permit.release(['aborted', 'failed', 'completed'][amount % 3]);
          } else if (action === 7) clock.advance(amount % 1500);
          else if (action === 8)
            configure(admission, fixed(1 + (which % 9)), tenantsWith(1 + amount));
        }
        // Nothing is stuck: as the running requests end, all that wait get a verdict.
        for (let open = all; open.length > 0;) {
          const waiting = open.filter(({ verdicts, hasLeft }) => verdicts.length === 0 && !hasLeft);
          assert.ok(waiting.length < open.length, 'requests wait with nothing running');
          for (const asked of open) if (!waiting.includes(asked)) asked.permit.release('aborted');
          open = waiting;
        }
        assert.ok(all.every(({ verdicts }) => verdicts.length <= 1));
        for (const { queued, seats, parkedSeats, watches, streams } of admission.snapshots())
          assert.deepEqual([queued, seats, parkedSeats, watches, streams], [0, 0, 0, 0, 0]);
        configure(admission, fixed(3), []);
        assert.deepEqual(admission.snapshots(), []);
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
      const { queued, seats, parkedSeats, watches, seatSeconds } = snapshot(sim, kind);
      assert.deepEqual([queued, seats, parkedSeats, watches], [0, 0, 0, 0]);
      atLeast(seatSeconds, 1);
    }
  });
});
