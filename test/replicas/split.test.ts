import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { DemandMeter, openCountsOf } from '../../src/replicas/allocation/demand.ts';
import { splitSeats } from '../../src/replicas/allocation/split.ts';
import { countVotes } from '../../src/replicas/allocation/vote.ts';
import { readReport } from '../../src/replicas/lease/report.ts';
import { atMost, maxMinShares, subTenant, tenant } from '../admission/model.ts';

const report = (wants = [], more = {}) => ({
  version: 1,
  wants,
  open: [],
  heldSeats: 0,
  estimate: 8,
  isProtecting: false,
  seesOutsideLoad: false,
  isTesting: false,
  ...more,
});
const load = (of, waitingSeats, more = {}) => ({
  tenant: of,
  usedSeatMs: 0,
  waitingSeats,
  watches: 0,
  streams: 0,
  ...more,
});
const wantsOf = (loads) => new DemandMeter().measure(loads, 250);

/** Each replica's own view of the same loads. */
function splits(limit, loadsByReplica) {
  const all = loadsByReplica.map((loads) => report(wantsOf(loads), { open: openCountsOf(loads) }));
  return all.map((own) =>
    splitSeats(
      limit,
      own.wants,
      all.filter((other) => other !== own),
    ),
  );
}
const seatsOf = (limit, loadsByReplica) =>
  splits(limit, loadsByReplica).map(({ part }) => Math.round(10 * part * limit) / 10);

it('gives each replica what its own tenants are owed, however many go unnamed', () => {
  const demand = fc.record({
    weight: fc.integer({ min: 1, max: 100 }),
    seats: fc.integer({ min: 1, max: 40 }),
    replica: fc.integer({ min: 0, max: 2 }),
  });
  const claims = fc.array(demand, { minLength: 1, maxLength: 400, size: 'max' });
  const property = fc.property(claims, fc.integer({ min: 4, max: 1000 }), (all, limit) => {
    const owed = maxMinShares(all.map(({ weight, seats }) => ({ weight, demand: seats / limit })));
    const loads = [[], [], []];
    const expected = [0, 0, 0];
    all.forEach(({ weight, seats, replica }, at) => {
      loads[replica].push(load(tenant(`t${at}`, weight), seats));
      expected[replica] += owed[at];
    });
    const found = splits(limit, loads);
    found.forEach(({ heldSeats }, at) => atMost(Math.abs(heldSeats / limit - expected[at]), 0.02));
    atMost(Math.abs(found.reduce((sum, { part }) => sum + part, 0) - 1), 0.02);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

it('gives a tenant nothing more for using several replicas', () => {
  const [a, b] = [tenant('a'), tenant('b')];
  const loads = [[load(a, 200)], [load(a, 200)], [load(a, 200), load(b, 200)]];
  assert.deepEqual(seatsOf(60, loads), [10, 10, 40]);
  assert.equal(splits(60, loads)[2].allocation.get('a').sharePart.toFixed(3), '0.333');
});

it("serves a tenant's quiet user in full while the tenant floods another replica", () => {
  const a = tenant('a');
  assert.deepEqual(seatsOf(40, [[load(a, 500)], [load(a, 2)]]), [38, 2]);
});

it("divides a tenant's share among sub-tenants at different replicas", () => {
  const parent = tenant('a');
  const [ci, prod] = [subTenant(parent, 'ci', 10), subTenant(parent, 'prod', 30)];
  const loads = [[load(ci, 200)], [load(prod, 200)], [load(tenant('b'), 200)]];
  assert.deepEqual(seatsOf(80, loads), [10, 30, 40]);
  const many = Array.from({ length: 64 }, (_, at) => load(subTenant(parent, `s${at}`, 10), 50));
  assert.deepEqual(seatsOf(80, [many, [load(tenant('b'), 200)]]), [40, 40]);
});

it('shares what nobody wants evenly', () => {
  assert.deepEqual(seatsOf(30, [[], [], []]), [10, 10, 10]);
  assert.deepEqual(seatsOf(30, [[load(tenant('a'), 12)], [], []]), [18, 6, 6]);
});

it("counts a tenant's seats, watches and streams at other replicas against its limits", () => {
  const limits = { seats: 6, queued: 100, watches: 50, streams: 5 };
  const a = tenant('a', 10, { limits });
  const loads = [
    [load(a, 100, { watches: 30, streams: 1 })],
    [load(a, 2)],
    [load(tenant('b'), 99)],
  ];
  const [first, second] = splits(40, loads).map(({ allocation }) => allocation.get('a'));
  assert.deepEqual([first.seatsElsewhere, second.seatsElsewhere], [2, 4]);
  assert.deepEqual([second.watchesElsewhere, second.streamsElsewhere], [30, 1]);
  assert.deepEqual(seatsOf(40, loads), [4, 2, 34]);
});

it('leaves a replica some seats whatever another one claims', () => {
  const greedy = report([{ name: 'x', shares: 1e12, seats: 1e7 }]);
  assert.equal(splitSeats(100, wantsOf([load(tenant('a'), 50)]), [greedy]).part, 0.01);
});

it('keeps a report short with 10,000 busy tenants of the longest names', () => {
  const loads = Array.from({ length: 10_000 }, (_, at) => {
    const parent = tenant(String(at % 500).padEnd(63, 'p'), 1 + (at % 500));
    const sub = subTenant(parent, String(at).padEnd(63, 's'), 1 + (at % 7));
    return load(sub, 0, { usedSeatMs: 2 ** (at % 19) / 3, watches: at % 100 });
  });
  const text = JSON.stringify(report(wantsOf(loads), { open: openCountsOf(loads) }));
  assert.equal(typeof readReport(text), 'object');
  atMost(text.length, 48 * 1024);
});

it('reads reports of version 1, with fields that it does not know, and no others', () => {
  const stored =
    '{"version":1,"wants":[{"name":"a","shares":30,"seats":40.5}],"open":[],"heldSeats":12,' +
    '"estimate":16,"isProtecting":false,"seesOutsideLoad":false,"isTesting":false,"later":1}';
  const wants = [{ name: 'a', shares: 30, seats: 40.5 }];
  assert.deepEqual(readReport(stored), report(wants, { heldSeats: 12, estimate: 16 }));
  for (const [from, to] of [
    ['"version":1', '"version":2'],
    ['40.5', '-1'],
    ['40.5', '1e999'],
    ['"shares":30', '"shares":0'],
    ['"open":[]', '"open":null'],
  ])
    assert.equal(readReport(stored.replace(from, to)), 'unusable', to);
  for (const text of [undefined, '', 'null', '[]', '{"holder":"x"}', stored.slice(0, 50)])
    assert.equal(readReport(text), 'foreign', text);
});

it('takes the median estimate of up to three replicas that carry load', () => {
  const limitOf = (...reports) =>
    countVotes(
      'r0',
      reports.map(([heldSeats, estimate, seesOutsideLoad], at) => ({
        name: `r${at}`,
        report: { heldSeats, estimate, seesOutsideLoad },
      })),
    ).agreedLimit;
  assert.equal(limitOf([9, 4], [9, 30], [9, 900], [9, 900]), 30);
  assert.equal(limitOf([0, 8], [0.1, 8], [50, 60]), 60);
  assert.equal(limitOf([9, 4], [9, 4], [9, 128, true]), 128);
  assert.equal(limitOf([50, 60], [0.1, 8]), undefined);
});
