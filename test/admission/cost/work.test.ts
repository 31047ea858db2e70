import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, REPLAY } from '../bench.ts';
import {
  atLeast,
  atMost,
  AUTO,
  configure,
  flood,
  request,
  simulation,
  snapshot,
  steady,
  tenant,
  workOver,
} from '../model.ts';

const observed = (name, rest) => tenant(name, 10, { mode: 'observe', ...rest });

describe('the same request', () => {
  for (const server of [
    { cores: 2, discipline: 'time-sliced' },
    { cores: 2, discipline: 'shared' },
    { cores: 16, discipline: 'shared' },
  ]) {
    for (const [kind, perSecond] of [
      ['get', 50],
      ['write', 20],
      ['list', 1],
    ]) {
      it(`costs alike idle, flooded, observed and far: ${kind}, ${server.cores} ${server.discipline} workers`, () => {
        const costs = [
          [tenant],
          [tenant, 80],
          [tenant, 1, kind],
          [tenant, 1, 'list'],
          [observed, 1, kind],
          [observed, 1, 'list'],
        ].map(([of, networkMs = 1, floodKind]) => {
          const sim = simulation(AUTO, { ...server, networkMs });
          const responses = sim.add(steady(of('a'), kind, perSecond));
          sim.clock.advance(8000);
          if (floodKind) sim.add(flood(of('noisy'), floodKind, 100));
          sim.clock.advance(floodKind === 'list' ? 10_000 : 2000);
          const [work] = workOver(sim, ['a'], [kind, floodKind].includes('list') ? 30_000 : 2000);
          return work / responses.latenciesMs.length;
        });
        for (const cost of costs)
          assert.ok(cost < 1.5 * costs[0] && cost > costs[0] / 1.5, costs.join(' '));
      });
    }
  }
});

describe('huge LISTs', () => {
  const atOnce = (megabytes) => {
    const sim = simulation(AUTO, { cores: 64, discipline: 'shared' });
    sim.add(
      flood(tenant('a'), request('list', { cpuMs: 400, responseBytes: megabytes * 2 ** 20 })),
    );
    sim.clock.advance(10_000);
    sim.server.peakInFlight = 0;
    sim.clock.advance(10_000);
    return sim.server.peakInFlight;
  };

  it('are held to about 4 GiB at once on 64 cores, where large ones are not held', () => {
    assert.equal(atOnce(1), 200);
    atMost(atOnce(100) * 100, 4300);
    atLeast(atOnce(100), 30);
    assert.equal(atOnce(1024), 4);
  });
});

it('a watch on a busy resource gives up its seats when its replay ends', () => {
  const { ask, clock, seatsOf } = bench(100);
  clock.advance(1000);
  const { permit } = ask(tenant('a'), REPLAY);
  permit.responseStarted(200, false);
  permit.carried(1_500_000);
  assert.equal(seatsOf('a'), 8);
  for (let event = 0; event < 60; event++) {
    clock.advance(5);
    permit.carried(1000);
  }
  assert.equal(seatsOf('a'), 0);
});

describe('observing a flood', () => {
  const run = (of, clients, rest) => {
    const sim = simulation();
    const quiet = sim.add(steady(of('quiet')));
    sim.clock.advance(2000);
    const noisy = sim.add(flood(of('noisy', rest), 'list', clients));
    sim.measure(20_000, 40_000);
    return { quiet, noisy };
  };
  const enforced = (name, rest) => tenant(name, 10, rest);
  const waiting = (maxWaitMs) => ({ queuing: { queues: 64, handSize: 6, maxWaitMs } });

  it('predicts no rejection where enforcing gives none', () => {
    const [before, after] = [observed, enforced].map((of) => run(of, 100, waiting(15_000)));
    assert.deepEqual([after.noisy.refused, after.quiet.refused], [0, 0]);
    assert.deepEqual([before.noisy.wouldRefuse, before.quiet.wouldRefuse], [0, 0]);
  });

  for (const [what, rest] of [
    ['time-outs', waiting(3000)],
    ['a full queue', { limits: { queued: 50 } }],
  ]) {
    it(`predicts ${what} for the flood alone, as enforcing then gives`, () => {
      const [before, after] = [observed, enforced].map((of) => run(of, 200, rest));
      atLeast(after.noisy.refused, 100);
      atLeast(before.noisy.wouldRefuse, 100);
      assert.deepEqual([before.quiet.wouldRefuse, after.quiet.refused], [0, 0]);
    });
  }

  for (const kind of ['list', 'write']) {
    it(`strands no request when it is then enforced: ${kind}`, () => {
      const sim = simulation();
      const config = waiting(15_000);
      const registry = (mode) =>
        ['noisy', 'quiet'].map((name) => tenant(name, 10, { mode, ...config }));
      const [noisyTenant, quietTenant] = registry('observe');
      configure(sim.admission, AUTO, [noisyTenant, quietTenant]);
      const noisy = sim.add(flood(noisyTenant, kind, 100));
      const quiet = sim.add(steady(quietTenant));
      sim.measure(10_000, 10_000);
      const observedMs = quiet.percentileMs(1);
      configure(sim.admission, AUTO, registry('enforce'));
      sim.measure(0, 20_000);
      assert.deepEqual([noisy.refused, quiet.refused], [0, 0]);
      atMost(quiet.percentileMs(1), 1.2 * observedMs);
      sim.measure(0, 5000);
      atMost(quiet.percentileMs(0.99), 50);
      atLeast(snapshot(sim, 'noisy').queued, 50);
    });
  }
});
