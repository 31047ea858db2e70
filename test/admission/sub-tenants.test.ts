import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { bench, GET, verdictsOf, WATCH, withLimits } from './bench.ts';
import {
  assertShares,
  atLeast,
  atMost,
  AUTO,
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

describe('sub-tenants', () => {
  for (const seats of [fixed(16), AUTO]) {
    it(`divide their parent’s share with its other callers, up to ${seats.max} seats`, () => {
      const sim = simulation(seats);
      const team = tenant('team', 30);
      const tenants = [
        subTenant(team, 'ci', 10),
        subTenant(team, 'prod', 40),
        team,
        tenant('other', 10),
      ];
      tenants.forEach((each, at) => sim.add(flood(each, at === 0 ? 'list' : 'get', 100)));
      sim.clock.advance(8000);
      const used = workOver(
        sim,
        tenants.map(({ name }) => name),
        15_000,
      );
      assertShares(used, [0.125, 0.5, 0.125, 0.25]);
    });
  }

  it('win nothing from outside, however many they are and whatever their shares', () => {
    for (const inFlight of [1, 10]) {
      const sim = simulation(fixed(16));
      const team = tenant('team');
      const subs = Array.from({ length: 64 }, (_, at) =>
        sim.add(flood(subTenant(team, `s${at}`, 1000), get, inFlight)),
      );
      const other = sim.add(flood(tenant('other'), get));
      sim.measure(2000, 8000);
      assertShares([subs.reduce((sum, { cpuMs }) => sum + cpuMs, 0), other.cpuMs], [0.5, 0.5]);
    }
  });

  it('get what their siblings leave unused', () => {
    const sim = simulation(fixed(16));
    const team = tenant('team');
    sim.add(steady(subTenant(team, 'big', 1000), get, 1));
    const small = sim.add(flood(subTenant(team, 'small', 1), get));
    const other = sim.add(flood(tenant('other'), get));
    sim.measure(2000, 5000);
    assertShares([small.cpuMs, other.cpuMs], [0.5, 0.5]);
  });

  it('win their share with few clients', () => {
    const sim = simulation();
    const team = tenant('team');
    const few = sim.add(flood(subTenant(team, 'few', 30), 'get', 40));
    const many = sim.add(flood(subTenant(team, 'many', 10), 'get', 200));
    sim.measure(1000, 6000);
    assertShares([few.cpuMs, many.cpuMs], [0.75, 0.25], 4);
  });

  for (const what of [get, request('list')]) {
    it(`fare as a quiet tenant would beside a sibling’s ${what.info.verb} flood`, () => {
      const team = tenant('team');
      const [asSibling, asTenant] = [subTenant(team, 'quiet'), tenant('quiet')].map((payer) => {
        const sim = simulation();
        sim.add(flood(subTenant(team, 'noisy'), what));
        const quiet = sim.add(steady(payer));
        sim.measure(3000, 10_000);
        return quiet.percentileMs(0.99);
      });
      atMost(asSibling, 1.5 * asTenant);
    });
  }

  it('share their parent’s headroom', () => {
    const { ask, admission } = bench(64);
    const team = tenant('team');
    for (let count = 0; count < 64; count++) ask(tenant('noisy'), GET);
    const asked = Array.from({ length: 30 }, (_, at) =>
      ask(subTenant(team, `s${at}`), GET, { mayUseHeadroom: true }),
    );
    assert.equal(verdictsOf(asked).filter((verdict) => verdict === 'seated').length, 8);
    assert.equal(snapshot({ admission }, 'team').seats, 0);
  });

  it('count against their own limits and their parent’s', () => {
    const { ask, askMany } = bench(100);
    const team = withLimits('team', { watches: 3 });
    const [x, y] = ['x', 'y'].map((name) => subTenant(team, name, 10, { limits: { watches: 2 } }));
    const asked = [...askMany(3, x, WATCH), ...askMany(2, y, WATCH), ask(team, WATCH)];
    const [seated, refused] = ['seated', 'watch-limit'];
    assert.deepEqual(verdictsOf(asked), [seated, seated, refused, seated, refused, refused]);
    assert.match(asked[2].rejection.message, /"team\/x".*limits\.watches: 2\)/);
    assert.match(asked[4].rejection.message, /"team\/y".*limits\.watches: 3, set for its parent/);
  });

  it('overflow their parent’s queue at the cost of the fullest', () => {
    const { ask, askMany } = bench(1);
    const team = withLimits('team', { queued: 10 });
    const noisy = askMany(11, subTenant(team, 'noisy'), GET);
    assert.deepEqual(ask(subTenant(team, 'quiet'), GET).verdicts, []);
    const rejections = noisy.flatMap(({ rejection }) => rejection ?? []);
    assert.equal(rejections.length, 1);
    assert.match(rejections[0].message, /"team\/noisy".*limits\.queued: 10, set for its parent/);
  });

  it('count as one when the proxy is full', () => {
    const { askMany, admission } = bench(1);
    const [team, other] = ['team', 'other'].map((name) => withLimits(name, { queued: 10_000 }));
    askMany(3001, other, GET);
    for (let at = 0; at < 8; at++) askMany(1000, subTenant(team, `s${at}`), GET);
    assert.equal(snapshot({ admission }, 'other').queued, 3000);
  });

  it('may first appear while their parent’s own requests wait', () => {
    const { ask, askMany, answer, clock } = bench(1);
    const team = tenant('team');
    const all = [...askMany(20, team, GET), ask(subTenant(team, 'new'), GET)];
    const served = [];
    while (served.length < all.length) {
      const next = all.find((asked) => asked.verdicts.length > 0 && !served.includes(asked));
      served.push(next);
      clock.advance(5);
      answer(next, 100);
    }
    atMost(served.indexOf(all.at(-1)), 2);
  });
});

describe('a shared tenant at work for another', () => {
  it('spends that tenant’s share, and none of its own', () => {
    const sim = simulation(fixed(16));
    const [host, gitops] = [tenant('host'), tenant('gitops')];
    const crowds = [
      flood(host, get),
      flood(host, get, 200, { limitedBy: gitops, user: 'argo' }),
      flood(gitops, get),
      flood(tenant('other'), get),
    ].map((crowd) => sim.add(crowd));
    sim.measure(2000, 8000);
    assertShares(
      crowds.map(({ cpuMs }) => cpuMs),
      [1 / 6, 1 / 6, 1 / 3, 1 / 3],
    );
  });

  it('has one part there, which its own sub-tenants divide', () => {
    const sim = simulation(fixed(16));
    const [host, gitops] = [tenant('host'), tenant('gitops')];
    const guests = [10, 10, 20].map((shares, at) =>
      flood(host, get, 100, { limitedBy: subTenant(gitops, `s${at}`, shares) }),
    );
    const crowds = [flood(host, get), ...guests].map((crowd) => sim.add(crowd));
    sim.measure(2000, 8000);
    assertShares(
      crowds.map(({ cpuMs }) => cpuMs),
      [1 / 2, 1 / 8, 1 / 8, 1 / 4],
    );
  });

  it('passes that tenant’s full queue, seat ceiling and watch limit', () => {
    const { ask, askMany } = bench(100);
    const host = withLimits('host', { seats: 1, queued: 2, watches: 0 });
    const own = askMany(4, host, GET);
    const guests = [GET, WATCH].map((target) => ask(host, target, { limitedBy: tenant('gitops') }));
    assert.deepEqual(verdictsOf(own), ['seated', 'waiting', 'waiting', 'queue-full']);
    assert.deepEqual(verdictsOf(guests), ['seated', 'seated']);
  });

  it('stays under its own limits over all tenants, and is refused in its own name', () => {
    const { ask, answer } = bench(100);
    const limitedBy = withLimits('gitops', { seats: 2, watches: 1 });
    const [a, b] = [tenant('a'), tenant('b')];
    const asked = [
      ask(a, WATCH, { limitedBy }),
      ask(b, WATCH, { limitedBy }),
      ask(b, GET, { limitedBy }),
      ask(a, GET, { limitedBy }),
      ask(a, GET),
    ];
    assert.deepEqual(verdictsOf(asked), ['seated', 'watch-limit', 'seated', 'waiting', 'seated']);
    assert.match(asked[1].rejection.message, /tenant "gitops"/);
    answer(asked[2], 100);
    assert.deepEqual(asked[3].verdicts, ['seated']);
  });

  it('overflows its queue where most of it waits', () => {
    const { ask, askMany } = bench(1);
    const limitedBy = withLimits('gitops', { queued: 10 });
    const stuck = askMany(11, tenant('a'), GET, { limitedBy });
    assert.deepEqual(ask(tenant('b'), GET, { limitedBy }).verdicts, []);
    atLeast(verdictsOf(stuck).indexOf('queue-full'), 1);
  });
});
