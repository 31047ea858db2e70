import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { probesOf } from '../../bench/simulator/simulation.ts';
import { Baseline } from '../../src/concurrency/sampling/baseline.ts';
import { Distance } from '../../src/concurrency/sampling/distance.ts';
import { ResponseSlowdown } from '../../src/concurrency/sampling/response-slowdown.ts';
import { bench, GET } from '../admission/bench.ts';
import {
  atLeast,
  atMost,
  AUTO,
  configure,
  flood,
  request,
  simulation,
  steady,
  tenant,
} from '../admission/model.ts';

const LARGE = { cores: 16, discipline: 'shared' };
const SLOW_GET = request('get', { cpuMs: 20 });

/** A flood at a server whose probes end at once as `fault.outcome` says, while that is set. */
function floodWithFaultyProbes() {
  const sim = simulation(AUTO, LARGE);
  const fault = { outcome: undefined };
  const { server, clock } = sim;
  const [limiter] = sim.admission.controller.limiters;
  const { probe } = probesOf(server);
  limiter.server.probe = (done) =>
    fault.outcome ? clock.after(1.05, () => done(fault.outcome)) : probe(done);
  const start = () => {
    sim.add(flood(tenant('noisy'), SLOW_GET, 500));
    sim.add(steady(tenant('quiet')));
    clock.advance(5000);
    return sim.admission.controller.seatLimit;
  };
  return { sim, fault, start };
}

describe('a probe', () => {
  it('that is refused at once does not become the baseline', () => {
    const expected = floodWithFaultyProbes().start();
    const { sim, fault, start } = floodWithFaultyProbes();
    fault.outcome = 'refused';
    sim.clock.advance(60_000);
    fault.outcome = undefined;
    atLeast(start(), 0.7 * expected);
  });

  for (const outcome of ['down', 'failed']) {
    it(`that is ${outcome} changes little at first, and then starts the limit afresh`, () => {
      const { sim, fault, start } = floodWithFaultyProbes();
      const before = start();
      fault.outcome = outcome;
      sim.clock.advance(300);
      atLeast(sim.admission.controller.seatLimit, 0.5 * before);
      sim.clock.advance(3000);
      assert.equal(sim.admission.controller.seatLimit, 8);
    });
  }

  it('that gets a quick 429 lowers the limit', () => {
    const { sim, fault, start } = floodWithFaultyProbes();
    const before = start();
    fault.outcome = 'overloaded';
    sim.clock.advance(700);
    atMost(sim.admission.controller.seatLimit, 0.85 * before);
  });
});

describe('the probe’s idle time', () => {
  const limiterOf = (sim) => sim.admission.controller.limiters[0];

  it('is not raised by a flood in the proxy’s first second', () => {
    const sim = simulation();
    sim.add(flood(tenant('noisy', 10, { mode: 'observe' }), 'list', 100));
    sim.clock.advance(10_000);
    atMost(limiterOf(sim).serviceMs + limiterOf(sim).transitMs, 3);
  });

  it('that was learnt under load is put right by a few quick probes', () => {
    const baseline = new Baseline();
    baseline.note([200, 180, 220, 190, 210], [1], 'idle', 0);
    assert.ok(baseline.slowdownOf(100) < 1);
    for (const nowMs of [20, 40, 60, 80]) baseline.note([2], [1], 'drained', nowMs);
    atLeast(baseline.slowdownOf(100), 50);
  });
});

describe('the tenants’ responses', () => {
  const quick = { serverMs: 1, slowdown: 1, rivals: 10 };
  const findingOf = (...responses) => {
    const seen = new ResponseSlowdown();
    for (let count = 0; count < 5; count++)
      for (const [from, time] of responses) seen.add(from, time);
    return seen.take(4);
  };
  const [a, b] = [{}, {}];

  it('count only as far as every tenant’s are slow or refused', () => {
    const slow = { ...quick, slowdown: 20 };
    assert.equal(findingOf([a, slow], [b, slow]).ofResponses, 20);
    assert.equal(findingOf([a, slow], [b, quick]).ofResponses, 1);
    assert.equal(findingOf([a, undefined], [b, quick]).ofResponses, 1);
    assert.equal(findingOf([a, undefined], [a, quick]).ofResponses, 8);
  });

  it('show outside load when they waited long behind few of our own', () => {
    assert.equal(findingOf([a, { serverMs: 2000, slowdown: 1000, rivals: 10 }]).unexplained, 50);
    assert.equal(findingOf([a, { serverMs: 100, slowdown: 1000, rivals: 10 }]).unexplained, 0);
  });

  it('lower the limit when the server answers them with 429', () => {
    const limits = [200, 429].map((status) => {
      const { admission, clock, askMany, answer } = bench(1);
      configure(admission, AUTO, [tenant('a')]);
      let open = [];
      for (let step = 0; step < 400; step++) {
        open.push(...askMany(200 - open.length, tenant('a'), GET));
        clock.advance(5);
        const seated = open.filter(({ verdicts }) => verdicts.length > 0);
        open = open.filter((asked) => !seated.includes(asked));
        for (const asked of seated) answer(asked, 100, step % 5 === 0 ? 200 : status);
      }
      return admission.controller.seatLimit;
    });
    atLeast(limits[0], 200);
    atMost(limits[1], 200);
  });
});

describe('the distance', () => {
  const after = (...rounds) => {
    const distance = new Distance();
    for (const pingsMs of rounds) distance.note(pingsMs, 3);
    return Math.round(distance.ms);
  };
  const near = Array(30).fill(20);

  it('follows a longer way in one round, and a shorter at once', () => {
    assert.equal(after(near, [61, 60.2, 62, 61, 60.4]), 60);
    assert.equal(after(near, [5]), 5);
  });

  it('does not follow PINGs that a busy server delays', () => {
    assert.equal(after(near, ...Array(100).fill([236, 45, 96, 71, 150])), 20);
  });
});
