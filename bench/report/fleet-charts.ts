import type { EChartsOption } from 'echarts';
import type { Run, ScenarioRuns } from '../run/results.ts';
import type { Scenario } from '../scenario/scenario.ts';
import { overTime, type Line } from './drawing.ts';
import { SHARE_WINDOW_MS, shareWindows } from './fleet-figures.ts';
import { formatNumber } from './format.ts';
import { contendersOf } from './shares.ts';

const PALETTE = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9'];
const colourAt = (at: number): string => PALETTE[at % PALETTE.length] ?? '';

/** By id, what happened in a fleet's first repeat. */
export function fleetCharts({ scenario, runs }: ScenarioRuns): [string, EChartsOption][] {
  const run = runs.find(({ target }) => target === 'fleet');
  if (!run) return [];
  const fault = run.fleet?.fault;
  const note = fault
    ? `In the first repeat. The fault begins at ${formatNumber(fault.beganMs / 1000)} s`
    : 'In the first repeat';
  const charts: [id: string, title: string, lines: Line[]][] = [
    ['responses', 'Responses a second', fault ? responseLines(run) : []],
    [
      'shares-over-time',
      `Shares won in the last ${SHARE_WINDOW_MS / 1000} s, %`,
      fault ? [] : shareLines(scenario, run),
    ],
    ['parts', "Each replica's part of the seats, %", partLines(run)],
    ['watch-endings', 'Watches ended so far', endingLines(run)],
  ];
  return charts
    .filter(([, , lines]) => lines.length > 0)
    .map(([id, title, lines]) => [id, overTime(title, note, 'value', lines)]);
}

function responseLines({ loads }: Run): Line[] {
  return Object.entries(loads)
    .filter(([, load]) => load.completed > 0)
    .map(([name, { timeline }], index) => ({
      name,
      color: colourAt(index),
      points: timeline.completed.map((count, at) => [
        at * timeline.sliceMs,
        (1000 * count) / timeline.sliceMs,
      ]),
    }));
}

function shareLines(scenario: Scenario, run: Run): Line[] {
  const windows = shareWindows(scenario);
  return contendersOf(scenario).flatMap((one, index): Line[] => [
    {
      name: one.name,
      color: colourAt(index),
      isBold: true,
      points: windows.map(({ from, to, endMs }) => [endMs, one.wonPercent(run, from, to) ?? null]),
    },
    {
      name: `${one.name}, owed`,
      color: colourAt(index),
      isDashed: true,
      points: [0, scenario.durationMs].map((atMs) => [atMs, one.owedPercent]),
    },
  ]);
}

function partLines({ fleet }: Run): Line[] {
  const samples = fleet?.samples.filter(({ atMs }) => atMs >= 0) ?? [];
  const names = [...new Set(samples.flatMap(({ parts }) => Object.keys(parts)))].sort();
  if (names.length < 2) return [];
  return names.map((name, index) => ({
    name,
    color: colourAt(index),
    points: samples.map(({ atMs, parts: { [name]: part } }) => [
      atMs,
      part === undefined ? null : 100 * part,
    ]),
  }));
}

function endingLines({ loads }: Run): Line[] {
  return Object.entries(loads).flatMap(([name, { informers, timeline }], index): Line[] => {
    if (!informers?.watchEndings.some(Boolean)) return [];
    let soFar = 0;
    const points: Line['points'] = informers.watchEndings.map((count, at) => [
      (at + 1) * timeline.sliceMs,
      (soFar += count),
    ]);
    return [{ name, color: colourAt(index), isBold: true, points }];
  });
}
