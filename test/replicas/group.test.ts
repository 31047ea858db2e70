import assert from 'node:assert/strict';
import { it } from 'node:test';
import { GroupSimulation } from '../../bench/simulator/group/group-simulation.ts';
import { simulateLargeGroup } from '../../bench/simulator/group/large-group.ts';
import { probesOf } from '../../bench/simulator/simulation.ts';
import {
  assertShares,
  atLeast,
  atMost,
  AUTO,
  fixed,
  flood,
  request,
  steady,
  tenant,
} from '../admission/model.ts';

/** Fewer of these fill the server, which keeps the simulations short. */
const SLOW_GET = request('get', { cpuMs: 3 });

const groupOf = (replicas, seats = AUTO) => new GroupSimulation(replicas, { seed: 1, seats });
const served = ({ latenciesMs }) => latenciesMs.length;
const seatsOf = (group) =>
  group.members.map(({ proxy }) => Math.round(proxy.admission.controller.seatLimit));
const seesOutsideLoad = ({ proxy }) => proxy.admission.controller.seesOutsideLoad;

/** Tenants with shares of 10 and 30, each on a replica of its own. */
function floodApart(group, what, secondClients = 200) {
  return [
    group.add(group.members[0], flood(tenant('a', 10), what, 200)),
    group.add(group.members[1], flood(tenant('b', 30), what, secondClients)),
  ];
}

for (const [title, seats, what, clients, spanMs] of [
  ['GETs', AUTO, SLOW_GET, 200, 4000],
  ['GETs from few clients', AUTO, SLOW_GET, 20, 4000],
  ['LISTs', AUTO, 'list', 40, 20_000],
  ['LISTs wider than either part', fixed(8), 'list', 40, 20_000],
]) {
  it(`holds shares across replicas for ${title}`, () => {
    const group = groupOf(2, seats);
    const floods = floodApart(group, what, clients);
    group.measure(4000, spanMs);
    assertShares(floods.map(served), [0.25, 0.75], 3);
  });
}

it('gives a lone tenant on one of three replicas what a single proxy would', () => {
  const [single, ofThree] = [1, 3].map((replicas) => {
    const group = groupOf(replicas, fixed(4));
    const alone = group.add(group.members[0], flood(tenant('a'), SLOW_GET));
    group.measure(1000, 3000);
    return served(alone);
  });
  atLeast(ofThree / single, 0.98);
});

it('shields a quiet tenant from floods at other replicas', () => {
  const group = groupOf(3);
  floodApart(group, 'list');
  const quiet = group.add(group.members[2], steady(tenant('quiet')));
  group.measure(5000, 20_000);
  atMost(quiet.percentileMs(0.99), 40);
});

it('holds a tenant to its ceiling over the whole group', () => {
  const group = groupOf(3, fixed(100));
  const capped = tenant('a', 10, { limits: { ...tenant('a').limits, seats: 6 } });
  for (const member of group.members) group.add(member, flood(capped, SLOW_GET, 50));
  group.advance(2000);
  group.server.peakInFlight = 0;
  group.advance(2000);
  assert.equal(group.server.peakInFlight, 6);
});

it("does not take other replicas' load for outside load, with their Leases or without", () => {
  const group = new GroupSimulation(3, { seed: 1, seats: AUTO, server: { cores: 1 } });
  floodApart(group, 'list');
  group.add(group.members[2], steady(tenant('quiet'), 'get', 10));
  for (let second = 0; second < 80; second++) {
    for (const member of group.members) member.reachesLeases = second < 40;
    group.advance(1000);
    assert.ok(!group.members.some(seesOutsideLoad), `in second ${second}`);
  }
});

it('opens up together under load that bypasses all replicas', () => {
  const group = groupOf(2);
  const proxied = group.members.map((member) => group.add(member, flood(tenant('a'), 'list', 50)));
  const direct = group.add(group.members[0], flood(undefined, 'list', 100));
  group.measure(20_000, 10_000);
  assert.ok(group.members.every(seesOutsideLoad));
  atLeast((served(proxied[0]) + served(proxied[1])) / served(direct), 0.8);
});

it('gives a new replica no more than its part from the moment that it has read the Leases', () => {
  const group = groupOf(2, fixed(40));
  floodApart(group, 'list');
  group.advance(3000);
  group.join();
  for (let step = 0; step < 20; step++) {
    assert.deepEqual(seatsOf(group), [10, 30, 0]);
    group.advance(50);
  }
});

it('keeps the server busy during a rolling restart, and has its limit back soon after', () => {
  const group = groupOf(3);
  const load = (member) => group.add(member, flood(tenant('a'), SLOW_GET, 60));
  const limit = () => group.members.at(-1).proxy.admission.controller.groupLimit;
  const floods = group.members.map(load);
  const total = () => floods.reduce((sum, each) => sum + served(each), 0);
  group.measure(6000, 3000);
  const servedIn3s = total();
  group.measure(0, 0);
  for (const [at, old] of group.members.slice().entries()) {
    floods.push(load(group.join()));
    floods[at].isStopped = true;
    group.advance(3000);
    group.leave(old);
  }
  atLeast(total() / 3 / servedIn3s, 0.95);
  group.advance(6000);
  // 60 ms of delay, on two cores, is 40 requests of 3 ms.
  atLeast(limit(), 0.8 * 40);
});

/** Gives each replica a second API server, which shares the first one's cores. */
function addSecondServer({ members, server: model }) {
  return members.map(({ proxy: { admission } }) => {
    const server = { ...probesOf(model), load: 1, seatLimit: 0 };
    admission.controller.addServer(server);
    return () => admission.controller.removeServer(server);
  });
}

it('holds shares in front of two servers, and gives up the seats of one that is lost', () => {
  const group = groupOf(2);
  const removals = addSecondServer(group);
  const floods = floodApart(group, SLOW_GET);
  group.measure(4000, 4000);
  assertShares(floods.map(served), [0.25, 0.75], 3);
  const limit = () => group.members[0].proxy.admission.controller.groupLimit;
  const before = limit();
  for (const remove of removals) remove();
  for (let step = 0; step < 8; step++) {
    group.advance(50);
    atMost(limit() / before, 0.75);
  }
});

it("takes a killed replica's seats back within 15 s, and removes its Lease", () => {
  const group = groupOf(3, fixed(40));
  floodApart(group, 'list');
  group.advance(3000);
  assert.deepEqual(seatsOf(group), [10, 30, 0]);
  group.kill(group.members[1]);
  group.advance(7000);
  assert.equal(seatsOf(group)[0], 10);
  group.advance(6000);
  assert.equal(seatsOf(group)[0], 40);
  assert.deepEqual([...group.leases.keys()], [group.members[0].name, group.members[2].name]);
});

it('keeps the parts and the members while Leases are out of reach, and goes on afterwards', () => {
  const group = groupOf(2, fixed(40));
  const floods = floodApart(group, 'list');
  group.advance(3000);
  for (const member of group.members) member.reachesLeases = false;
  for (const each of floods) each.isStopped = true;
  group.advance(60_000);
  assert.deepEqual(seatsOf(group), [10, 30]);
  for (const member of group.members) {
    member.reachesLeases = true;
    group.advance(4000);
    assert.equal(group.leases.size, 2);
  }
  group.advance(1000);
  assert.deepEqual(seatsOf(group), [20, 20]);
});

it('keeps the parts while the clients of one replica are back before those of the other', () => {
  const group = groupOf(2, fixed(40));
  const [, late] = floodApart(group, SLOW_GET);
  group.advance(3000);
  for (const member of group.members) member.reachesLeases = false;
  group.advance(1500);
  late.isStopped = true;
  group.advance(10_000);
  for (const member of group.members) member.reachesLeases = true;
  for (const { replica } of group.members) replica.renewNow();
  for (let step = 0; step < 100; step++) {
    if (step === 20) group.add(group.members[1], flood(tenant('b', 30), SLOW_GET));
    group.advance(50);
    assert.deepEqual(seatsOf(group), [10, 30], `in step ${step}`);
  }
});

it('gives up seats to a new flood although every third renewal fails', () => {
  const group = groupOf(2, fixed(40));
  const [flaky, other] = group.members;
  group.add(flaky, flood(tenant('a', 10), 'list'));
  group.advance(3000);
  for (let second = 0; second < 12; second++) {
    if (second === 1) group.add(other, flood(tenant('b', 30), 'list'));
    flaky.reachesLeases = second % 3 !== 0;
    group.advance(1000);
  }
  assert.deepEqual(seatsOf(group), [10, 30]);
});

it('lets a replica that was idle work when it loses the Leases', () => {
  const group = groupOf(2, fixed(40));
  group.add(group.members[0], flood(tenant('a'), 'list'));
  group.advance(3000);
  group.members[1].reachesLeases = false;
  group.advance(4000);
  group.add(group.members[1], flood(tenant('b'), 'list'));
  group.advance(1000);
  assert.equal(seatsOf(group)[1], 20);
});

it('divides the server among 10,000 tenants on 50 replicas, at a bounded cost', () => {
  const options = { replicas: 50, tenants: 10_000, warmUpMs: 8000, durationMs: 4000 };
  const { misplacedPart, spreadRatio, responsesPerSecond, traffic } = simulateLargeGroup(options);
  atMost(misplacedPart, 0.07);
  // Each replica lets a sparse caller pass, so a tenant that uses several gains a little.
  atMost(spreadRatio, 1.6);
  atLeast(responsesPerSecond, 2000);
  atMost(traffic.writes / 4, 25);
  atMost(traffic.largestLeaseBytes, 6000);
});
