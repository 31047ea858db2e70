import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, GET, LIST, verdictsOf, withLimits } from './bench.ts';
import {
  assertShares,
  atLeast,
  atMost,
  configure,
  fixed,
  flood,
  request,
  simulation,
  snapshot,
  steady,
  subTenant,
  tenant,
  workOver,
} from './model.ts';

const get = request('get', { cpuMs: 3 });

describe('limits.seats', () => {
  it('holds on an idle server, for headroom and parked requests too', () => {
    for (const kind of ['get', 'write']) {
      const sim = simulation(fixed(2));
      const slow = request(kind, { cpuMs: 3, webhookMs: kind === 'write' ? 1000 : 0 });
      const capped = sim.add(flood(withLimits('capped', { seats: 3 }), slow, 50));
      sim.measure(0, 5000);
      assert.equal(sim.server.peakInFlight, 3);
      atLeast(capped.latenciesMs.length, 9);
    }
  });

  it('leaves the rest of the tenant’s share to others', () => {
    const sim = simulation(fixed(16));
    sim.add(flood(withLimits('capped', { seats: 4 }, { shares: 1000 }), get, 50));
    sim.add(flood(tenant('other'), get));
    sim.clock.advance(2000);
    const [capped, other] = workOver(sim, ['capped', 'other'], 5000, 'seatSeconds');
    atMost(capped, 4.01 * 5);
    atLeast(capped, 3.5 * 5);
    atLeast(other, 11.9 * 5);
  });

  it('lets a wider request run alone, at its full cost, and nothing overtake it for ever', () => {
    const sim = simulation(fixed(100));
    const capped = withLimits('capped', { seats: 4 });
    const gets = sim.add(flood(capped, get, 50, { users: 1 }));
    const lists = sim.add(flood(capped, 'list', 5, { users: 1 }));
    for (let step = 0; step < 1000; step++) {
      sim.clock.advance(5);
      const { seats } = snapshot(sim, 'capped');
      assert.ok(seats <= 4 || (seats === 8 && sim.server.inFlight === 1), `${seats} seats`);
    }
    atLeast(lists.latenciesMs.length, 5);
    atLeast(gets.latenciesMs.length, 500);
  });

  it('keeps a quiet user ahead of a runaway colleague', () => {
    const sim = simulation(fixed(100));
    const capped = tenant('capped', 10, { limits: { seats: 2 } });
    sim.add(flood(capped, get, 200, { users: 1 }));
    const quiet = sim.add(steady(capped, get, 20));
    sim.measure(1000, 5000);
    atMost(quiet.percentileMs(0.99), 20);
  });

  it('is divided among sub-tenants by their shares, under any ceiling of their own', () => {
    const sim = simulation(fixed(100));
    const team = tenant('team', 10, { limits: { seats: 9 } });
    const subs = [
      subTenant(team, 'a', 1),
      subTenant(team, 'b', 3),
      subTenant(team, 'c', 100, { limits: { seats: 1 } }),
    ];
    for (const sub of subs) sim.add(flood(sub, get, 50));
    sim.clock.advance(2000);
    assertShares(
      workOver(
        sim,
        subs.map(({ name }) => name),
        8000,
      ),
      [2 / 9, 6 / 9, 1 / 9],
    );
    assert.equal(sim.server.peakInFlight, 9);
  });

  it('is all that an exempt tenant waits for', () => {
    const { askMany, answer } = bench(1);
    askMany(5, tenant('other'), GET);
    const asked = askMany(3, withLimits('on-call', { seats: 2 }, { exempt: true }), GET);
    assert.deepEqual(verdictsOf(asked), ['seated', 'seated', 'waiting']);
    answer(asked[0], 100);
    assert.deepEqual(asked[2].verdicts, ['seated']);
  });

  it('holds for each flow of `default`, under a ceiling for all', () => {
    const { ask } = bench(100);
    const strangers = withLimits('default', { seats: 1 }, { limitsPerFlow: true });
    const asked = [...'aabcde'].map((flow) => ask(strangers, GET, { flow }));
    assert.deepEqual(verdictsOf(asked), [
      'seated',
      'waiting',
      'seated',
      'seated',
      'seated',
      'waiting',
    ]);
  });

  it('follows the policy, counting what already runs', () => {
    const { askMany, admission, seatsOf } = bench(100);
    const a = tenant('a');
    askMany(3, a, GET);
    configure(admission, fixed(100), [withLimits('a', { seats: 4 })]);
    askMany(5, a, GET);
    assert.equal(seatsOf('a'), 4);
    configure(admission, fixed(100), [withLimits('a', { seats: 6 })]);
    assert.equal(seatsOf('a'), 6);
  });

  it('lets others in when a wide request gives up, and is named when one times out', () => {
    const { ask, clock } = bench(100);
    const a = withLimits('a', { seats: 2 });
    ask(a, GET);
    const wide = ask(a, `${LIST}?timeout=4s`);
    clock.advance(1200);
    assert.match(wide.rejection.message, /waited 1s for a seat under limits\.seats: 2/);
    assert.deepEqual(ask(a, GET).verdicts, ['seated']);
  });
});
