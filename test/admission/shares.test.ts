import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import {
  assertShares,
  atLeast,
  atMost,
  AUTO,
  configure,
  fixed,
  flood,
  maxMinShares,
  payer,
  request,
  simulation,
  snapshot,
  steady,
  tenant,
  workOver,
} from './model.ts';

describe('shares', () => {
  for (const seats of [fixed(16), AUTO]) {
    for (const weights of [
      [1, 1],
      [3, 1],
      [100, 1],
    ]) {
      for (const kinds of [
        ['get', 'get'],
        ['list', 'list'],
        ['get', 'list'],
        ['cached-list', 'write'],
      ]) {
        it(`follow weights ${weights.join(':')} for ${kinds.join(' against ')}, up to ${seats.max} seats`, () => {
          const sim = simulation(seats);
          // A slower GET makes a quicker test.
          const [ofA, ofB] = kinds.map((kind) =>
            request(kind, kinds[1] === 'get' ? { cpuMs: 3 } : {}),
          );
          sim.add(flood(tenant('a', weights[0]), ofA, 60));
          sim.add(flood(tenant('b', weights[1]), ofB, 200));
          sim.clock.advance(4000);
          const isQuick = kinds[1] === 'get' && weights[0] < 100;
          const spanMs = isQuick ? 4000 : 15_000;
          const owed = maxMinShares(weights.map((weight) => ({ weight })));
          assertShares(workOver(sim, ['a', 'b'], spanMs), owed);
        });
      }
    }
  }

  it('go to the others where a tenant keeps too few requests in flight to use its own', () => {
    const sim = simulation(fixed(20));
    const few = sim.add(flood(tenant('few', 100), 'get', 2));
    const a = sim.add(flood(tenant('a', 3), 'get'));
    const b = sim.add(flood(tenant('b', 1), 'get'));
    sim.measure(2000, 5000);
    // Its two requests start at once, above the limit: 2 of 22 in flight.
    const owed = maxMinShares([{ weight: 100, demand: 2 / 22 }, { weight: 3 }, { weight: 1 }]);
    assertShares([few.cpuMs, a.cpuMs, b.cpuMs], owed);
  });

  it('do not grow with a thousand identities', () => {
    const sim = simulation();
    const many = sim.add(flood(tenant('many'), 'get', 1000, { users: 1000 }));
    const one = sim.add(flood(tenant('one'), 'get', 40, { users: 1 }));
    sim.measure(5000, 2000);
    assertShares([many.cpuMs, one.cpuMs], [0.5, 0.5]);
  });

  it('are not saved up by idling or trickling', () => {
    for (const trickles of [false, true]) {
      const sim = simulation(fixed(16));
      const late = tenant('late');
      const busy = sim.add(flood(tenant('busy'), 'get'));
      if (trickles) sim.add(steady(late, 'get', 5));
      sim.clock.advance(8000);
      const burst = sim.add(flood(late, 'get'));
      sim.measure(0, 5000);
      assertShares([busy.cpuMs, burst.cpuMs], [0.5, 0.5], 3);
    }
  });

  it('are not lost to the credit of a hundred newcomers', () => {
    const sim = simulation(fixed(8));
    const early = sim.add(flood(tenant('early'), request('get', { cpuMs: 8 })));
    sim.clock.advance(300);
    for (let at = 0; at < 99; at++)
      sim.add(flood(tenant(`late-${at}`), request('get', { cpuMs: 8 }), 2));
    // It is owed 2.5 responses a second.
    sim.measure(4000, 10_000);
    atLeast(early.latenciesMs.length, 20);
  });

  it('are not lost for minutes by whoever holds the seats while the server stalls', () => {
    const sim = simulation();
    const get = request('get', { cpuMs: 4 });
    const greedy = sim.add(flood(tenant('greedy'), get));
    sim.clock.advance(20);
    for (let at = 0; at < 99; at++) sim.add(flood(tenant(`modest-${at}`), get, 2, { users: 1 }));
    sim.server.cpu.setCount(0);
    sim.clock.advance(500);
    sim.server.cpu.setCount(2);
    // It is owed 5 responses a second, after it has paid for the 30 that it had inside.
    sim.measure(15_000, 10_000);
    atLeast(greedy.latenciesMs.length, 45);
  });

  it('are not lost for long by a light tenant whose requests wait in the server’s own queue', () => {
    const sim = simulation();
    for (let at = 0; at < 50; at++) sim.add(flood(tenant(`lister-${at}`), 'list', 2, { users: 1 }));
    const get = request('get');
    const { etcdMs } = get;
    const quiet = sim.add(steady(tenant('quiet'), get, 20));
    sim.clock.advance(10_000);
    get.etcdMs = 300;
    sim.clock.advance(1000);
    get.etcdMs = etcdMs;
    sim.measure(2000, 5000);
    atMost(quiet.percentileMs(0.99), 100);
  });

  it('keep a debt through a pause', () => {
    const sim = simulation(fixed(16));
    const huge = request('list');
    sim.add(flood(tenant('busy', 9), 'get'));
    const pausing = tenant('pausing', 1);
    // One request at a time, so its queue is empty between any two.
    sim.add(flood(pausing, huge, 1));
    sim.clock.advance(2000);
    assertShares(workOver(sim, ['busy', 'pausing'], 30_000), [0.9, 0.1], 3);
  });

  it('do not grow by aborting', () => {
    const sim = simulation(fixed(16));
    const aborting = tenant('aborting');
    const learning = sim.add(flood(aborting, 'list', 1));
    sim.clock.advance(1000);
    learning.isStopped = true;
    const honest = sim.add(flood(tenant('honest'), 'list', 20));
    const quitter = sim.add(flood(aborting, 'list', 20, { patienceMs: () => 5 }));
    sim.measure(2000, 10_000);
    atMost(quitter.cpuMs, honest.cpuMs * 1.5);
  });

  it('hold when a cheap class turns huge', () => {
    const sim = simulation(fixed(16));
    let list = request('list', { cpuMs: 1, responseBytes: 1000 });
    sim.add(flood(tenant('growing'), () => list));
    sim.add(flood(tenant('other'), 'list'));
    sim.clock.advance(3000);
    list = request('list');
    sim.clock.advance(3000);
    sim.server.peakInFlight = 0;
    assertShares(workOver(sim, ['growing', 'other'], 20_000), [0.5, 0.5]);
    assert.equal(sim.server.peakInFlight, 2);
  });

  it('are spent by the bytes of watches too', () => {
    const sim = simulation(fixed(16));
    const watching = tenant('watching');
    const watch = sim.admission.admit(
      { payer: payer(watching), request: request('open-watch').info, bodyBytes: 0 },
      { seated: (permit) => permit.responseStarted(200, false), refused: assert.fail },
    );
    const ownGets = sim.add(flood(watching, 'get'));
    const otherGets = sim.add(flood(tenant('other'), 'get'));
    // 10 MB a second cost half a seat.
    const carry = () => {
      watch.carried(100_000);
      sim.clock.after(10, carry);
    };
    carry();
    sim.clock.advance(4000);
    assertShares(workOver(sim, ['watching', 'other'], 5000), [0.5, 0.5]);
    atMost(ownGets.cpuMs, 0.8 * otherGets.cpuMs);
  });

  it('follow a change of weights under load, and a removed tenant is served to its end', () => {
    const sim = simulation(fixed(16));
    const a = sim.add(flood(tenant('a', 1), 'get'));
    const b = sim.add(flood(tenant('b', 100), 'get'));
    sim.clock.advance(3000);
    configure(sim.admission, fixed(16), [tenant('a', 3), tenant('b', 1)]);
    sim.measure(1000, 3000);
    assertShares([a.cpuMs, b.cpuMs], [0.75, 0.25]);

    b.isStopped = true;
    configure(sim.admission, fixed(16), [tenant('a', 3)]);
    atLeast(snapshot(sim, 'b').queued, 150);
    sim.measure(0, 2000);
    assert.deepEqual([b.latenciesMs.length, b.refused, snapshot(sim, 'b')], [200, 0, undefined]);
  });

  it('hold among 10,000 tenants', () => {
    const sim = simulation(fixed(32), { cores: 12 });
    const get = request('get');
    const weights = Array.from({ length: 10_000 }, (_, at) => (at % 2 === 0 ? 1 : 3));
    const tallies = weights.map((weight, at) =>
      sim.add(flood(tenant(`t${at}`, weight), get, 1, { users: 1 })),
    );
    sim.measure(4000, 6000);
    const cpuMsOf = (parity) =>
      tallies.reduce((sum, tally, at) => sum + (at % 2 === parity ? tally.cpuMs : 0), 0);
    assertShares([cpuMsOf(0), cpuMsOf(1)], [0.25, 0.75]);
    // A few were charged too much at the onset, before the slowdown was known.
    atMost(tallies.filter((tally) => tally.latenciesMs.length === 0).length, 5);
  });
});
