import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Recorder, REQUEST_TIMEOUT_MS } from '../../bench/load/recorder.ts';
import { chartsOf } from '../../bench/report/charts.ts';
import { renderHtml } from '../../bench/report/html.ts';
import { spreadOf } from '../../bench/report/statistics.ts';
import { summarize } from '../../bench/report/summary.ts';
import { renderTable } from '../../bench/report/table.ts';
import { schedule } from '../../bench/run/schedule.ts';
import { workBetween } from '../../bench/run/tenant-work.ts';
import { readScenario } from '../../bench/scenario/read-scenario.ts';
import { TARGET_NAMES } from '../../bench/targets/target-names.ts';

function assertNear(actual, expected) {
  assert.ok(Math.abs(actual / expected - 1) < 0.002, `${actual} is not about ${expected}`);
}

/** One second in which `count` requests each took `latencyMs`. */
function measured(count, latencyMs = 1, outcome = 'completed') {
  const recorder = new Recorder(1000, 'open');
  for (let at = 0; at < count; at++) recorder.record(outcome, at, at + latencyMs);
  return recorder.result(0);
}

function runOf(target, repeat, loads) {
  return { target, repeat, loads, proxy: null, server: null, seatLimits: [] };
}

function figure(scenario, runs, id) {
  return summarize({ scenario: readScenario(scenario), runs }).find((row) => row.id === id);
}

test('percentiles leave out the warm-up and whatever was sent after the end', () => {
  const recorder = new Recorder(1000, 'open');
  recorder.record('completed', -500, 400);
  recorder.record('completed', 1000, 1900);
  for (let ms = 1; ms <= 100; ms++) recorder.record('completed', 300, 300 + ms);
  const { latencyMs, perSecond, timeline } = recorder.result(0);
  assertNear(latencyMs.p50, 50);
  assertNear(latencyMs.p99, 99);
  assertNear(latencyMs.max, 100);
  assert.equal(perSecond, 101);
  assert.deepEqual(timeline.slowestMs, [null, 100, null, null]);
});

for (const [outcome, expectedMs] of [
  ['failed', REQUEST_TIMEOUT_MS],
  ['timedOut', REQUEST_TIMEOUT_MS],
  ['unfinished', 700],
]) {
  test(`a request that is ${outcome} stays in the percentiles`, () => {
    const recorder = new Recorder(1000, 'open');
    for (let at = 0; at < 9; at++) recorder.record('completed', at, at + 1);
    recorder.record(outcome, 10, 710);
    const result = recorder.result(0);
    assertNear(result.latencyMs.p99, expectedMs);
    assert.deepEqual([result[outcome], result.completed], [1, 9]);
  });
}

test("a closed loop's request that spans the whole run is counted", () => {
  const recorder = new Recorder(1000, 'closed');
  recorder.record('unfinished', -1000, 1000);
  assertNear(recorder.result(0).latencyMs.p50, 2000);
});

test('a spread is the median and the range', () => {
  assert.deepEqual(spreadOf([100, 9, 20]), { median: 20, min: 9, max: 100 });
  assert.equal(spreadOf([1, 2, 4, 100]).median, 3);
  assert.equal(spreadOf([]), undefined);
});

test('throughput is compared within each repeat', () => {
  const runs = [
    [100, 90],
    [200, 100],
    [400, 320],
  ].flatMap(([direct, proxied], at) => [
    runOf('direct', at + 1, { flood: measured(direct) }),
    runOf('evenkeel', at + 1, { flood: measured(proxied) }),
  ]);
  const { median, min, max } = figure('lone-get', runs, 'flood.percentOfDirect').targets.evenkeel;
  assert.deepEqual([median, min, max], [80, 50, 90]);
});

test('a latency is compared with APF per tenant, unless both are lower bounds', () => {
  const percent = (ours, theirs) =>
    figure(
      'get-flood',
      [runOf('apf-per-tenant', 1, { quiet: theirs }), runOf('evenkeel', 1, { quiet: ours })],
      'quiet.p99PercentOfApfPerTenant',
    )?.targets.evenkeel;
  assertNear(percent(measured(5, 10), measured(5, 40)).median, 25);
  assert.ok(percent(measured(5, 10, 'unfinished'), measured(5, 40)).isLowerBound);
  assert.equal(percent(measured(5, 10, 'unfinished'), measured(5, 40, 'unfinished')), undefined);
});

test('each load is compared with direct, and with http-proxy if that ran', () => {
  const loads = (flood, outside, quietMs) => ({
    flood: measured(flood),
    outside: measured(outside),
    quiet: measured(5, quietMs),
  });
  const runs = [
    runOf('direct', 1, loads(100, 100, 40)),
    runOf('evenkeel', 1, loads(60, 120, 50)),
    runOf('http-proxy', 1, loads(80, 100, 40)),
  ];
  const ours = (id) => figure('bypass', runs, id).targets.evenkeel.median;
  assertNear(ours('flood.percentOfDirect'), 60);
  assertNear(ours('outside.percentOfDirect'), 120);
  assertNear(ours('flood.percentOfHttpProxy'), 75);
  assertNear(ours('quiet.p99PercentOfDirect'), 125);
  assert.equal(figure('bypass', runs.slice(0, 2), 'flood.percentOfHttpProxy'), undefined);
});

test("work per request is taken from the counters' increases, over a tenant's copies", () => {
  const counters = (tenant, seconds, requests) =>
    `evenkeel_work_seconds_total{tenant="${tenant}"} ${seconds}\n` +
    `evenkeel_dispatched_requests_total{tenant="${tenant}"} ${requests}\n`;
  const after = counters('lister-1', 8, 110) + counters('lister-2', 1, 30);
  const work = workBetween(counters('lister-1', 5, 100), after);
  assert.deepEqual(work['lister-1'], { workSeconds: 3, dispatchedRequests: 10 });
  const row = (run) => figure('fifty-listers', [run], 'lister.workMsPerRequest');
  assert.equal(row({ ...runOf('evenkeel', 1, {}), work }).targets.evenkeel.median, 100);

  assert.equal(workBetween('', 'evenkeel_dispatched_requests_total{tenant="a"} 1'), undefined);
  assert.equal(row(runOf('evenkeel', 1, {})), undefined);
});

test('shares won stand beside shares owed, where responses can measure them', () => {
  const runs = [runOf('direct', 1, { many: measured(80), few: measured(20) })];
  const row = figure('unequal-shares-get', runs, 'few.sharePercent');
  assert.match(row.label, /owed 75/);
  assert.equal(row.targets.direct.median, 20);

  const unlike = [runOf('direct', 1, { slow: measured(1), neighbour: measured(9) })];
  assert.equal(figure('slow-readers', unlike, 'slow.sharePercent'), undefined);
});

test('a latency with unfinished requests in it is shown as a lower bound', () => {
  const runs = [runOf('direct', 1, { quiet: measured(5, 2, 'unfinished') })];
  assert.match(renderTable({ scenario: readScenario('idle'), runs }), /p99, ms\s+│\s+≥2 /);
});

test('both reports name a distance, if there is one', () => {
  const reportsAt = (distanceMs) => {
    const runs = [runOf('direct', 1, { quiet: measured(5) })];
    const section = { scenario: { ...readScenario('idle'), distanceMs }, runs, charts: [] };
    const results = { startedAt: '', machine: {}, cluster: {} };
    return [renderTable(section), renderHtml(results, [section])];
  };
  for (const report of reportsAt(20)) assert.match(report, /20 ms away/);
  for (const report of reportsAt(0)) assert.doesNotMatch(report, /away/);
});

test("a scenario's words stay text in the report and on the terminal", () => {
  const scenario = { ...readScenario('idle'), name: '<img>', description: '<script>\x1b[2J' };
  const section = { scenario, runs: [runOf('direct', 1, { quiet: measured(5) })] };
  const results = { startedAt: '', machine: {}, cluster: { version: '<i>' } };
  const html = renderHtml(results, [{ ...section, charts: chartsOf(section) }]);
  assert.match(html, /<svg/);
  assert.doesNotMatch(html, /<(script|img|i)>/);
  assert.ok(!renderTable(section).includes('\x1b[2J'));
});

test('every repeat runs each pair once, in another order, with few changes of server flags', () => {
  const steps = schedule([readScenario('lone-get'), readScenario('idle')], TARGET_NAMES, 3);
  const orders = [1, 2, 3].map((repeat) => steps.filter((step) => step.repeat === repeat));
  for (const order of orders) {
    assert.equal(order.length, 10);
    assert.equal(new Set(order.map(({ scenario, target }) => scenario.name + target)).size, 10);
    const seats = order.map(({ target }) => (target === 'apf-40-seats' ? 'x' : '-')).join('');
    assert.match(seats, /^xx-+$|^-+xx$/);
  }
  assert.equal(new Set(orders.map(([first]) => first.target)).size, 3);
});
