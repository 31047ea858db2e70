import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Recorder } from '../../bench/load/recorder.ts';
import { summarize } from '../../bench/report/summary.ts';
import { schedule } from '../../bench/run/schedule.ts';
import { readScenario } from '../../bench/scenario/read-scenario.ts';
import { TARGET_NAMES } from '../../bench/targets/target-names.ts';

/** A load that had this many responses in each second. */
function loadWith(perSecond, rest = {}) {
  const recorder = new Recorder(1000 * perSecond.length, 'closed');
  perSecond.forEach((count, second) => {
    for (let at = 0; at < count; at++) {
      const ms = 1000 * (second + at / count);
      recorder.record('completed', ms, ms);
    }
  });
  return { ...recorder.result(0), ...rest };
}

function shown(name, id, ...runs) {
  const scenario = { ...readScenario(name), durationMs: 8000 };
  const whole = runs.map((run) => ({
    target: 'fleet',
    repeat: 1,
    loads: {},
    seatLimits: [],
    ...run,
  }));
  const row = summarize({ scenario, runs: whole }).find((one) => one.id === id);
  const { median, isLowerBound } = row.targets.fleet;
  return `${isLowerBound ? '≥' : ''}${Number(median.toFixed(2))}`;
}

/** A sample each second, and a fault from just after the second of them. */
const fleetWith = (overMs, ...parts) => ({
  fault: { beganMs: 1000, overMs },
  samples: parts.map((each, second) => ({ atMs: 1000 * second, parts: { ...each } })),
});

test('shares count as settled only from when they stay within 7 points', () => {
  const settled = (...percents) => {
    const loads = {
      large: loadWith(percents),
      small: loadWith(percents.map((percent) => 100 - percent)),
    };
    return shown('replica-shares', 'fleet.sharesSettledS', { loads });
  };
  assert.equal(settled(76, 76, 76, 76, 76, 76, 76, 76), '2');
  // The window that ends at 5.5 s is the first after the dip to hold only half a second of it.
  assert.equal(settled(76, 76, 76, 48, 76, 76, 76, 76), '5.5');
  assert.equal(settled(76, 76, 76, 76, 76, 76, 76, 40), '≥8');
});

test('a fleet is compared with one proxy, each going first in turn', () => {
  const single = { target: 'one-proxy', loads: { flood: loadWith([200]) } };
  const group = { loads: { flood: loadWith([170]) } };
  assert.equal(shown('replica-lone', 'flood.percentOfOneProxy', single, group), '85');
  assert.deepEqual(
    schedule([readScenario('replica-lone')], TARGET_NAMES, 2).map(({ target }) => target),
    ['one-proxy', 'fleet', 'fleet', 'one-proxy'],
  );
});

test("a killed replica's seats have returned when the survivors hold nearly all", () => {
  const returned = (...later) => {
    const fleet = fleetWith(1010, [0.5, 0.5], [0.5, 0.5], ...later);
    return shown('replica-killed', 'fleet.seatsReturnedS', { fleet });
  };
  assert.equal(returned([0.5], [0.8], [1], [1]), '3');
  assert.equal(returned([0.5], [0.8]), '≥2');
});

test('parts are compared with those just before the server went, until it is back', () => {
  const fleet = fleetWith(3500, [0.5, 0.5], [0.25, 0.75], [0.25, 0.75], [0.3, 0.65], [1, 1]);
  assert.equal(shown('server-away', 'fleet.partDriftPoints', { fleet }), '10');
  assert.equal(shown('server-away', 'fleet.peakPartsPercent', { fleet }), '200');
});

test('a hanging request is lost too, and a restart that outlasts the run leaves that in doubt', () => {
  const loads = { reads: loadWith([1], { failed: 1, timedOut: 2, unfinished: 4 }) };
  assert.equal(shown('rolling-restart', 'reads.lost', { loads, fleet: fleetWith(7000) }), '7');
  assert.equal(shown('rolling-restart', 'reads.lost', { loads, fleet: fleetWith(9000) }), '≥7');
});

test('watch endings are summed up by their span and their busiest second', () => {
  const informers = { relists: 0, watchEndings: [0, 1, 0, 5, 5, 0, 5, 0, 0, 2, 0, 0] };
  const loads = { informers: loadWith([0, 0, 0], { informers }) };
  const figures = ['relists', 'watchEndings', 'endingsSpanS', 'peakEndings'];
  assert.deepEqual(
    figures.map((id) => shown('rolling-restart', `informers.${id}`, { loads })),
    ['0', '18', '2', '15'],
  );
});
