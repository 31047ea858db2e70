import type { EChartsOption } from 'echarts';
import { sliceMsOf } from '../load/recorder.ts';
import type { Run, ScenarioRuns } from '../run/results.ts';
import { loadsOf } from '../scenario/scenario.ts';
import { RUN_TITLES, type RunName } from '../targets/target-names.ts';
import { overTime, render, type Line } from './drawing.ts';
import { fleetCharts } from './fleet-charts.ts';
import { contendersOf } from './shares.ts';
import { spreadOf } from './statistics.ts';
import { targetsIn } from './summary.ts';

export interface Chart {
  /** Unique in its scenario, and fit for a file name. */
  readonly id: string;
  readonly svg: string;
}

// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: Record<RunName, string> = {
  idle: '#999999',
  direct: '#d55e00',
  'apf-per-tenant': '#e69f00',
  'apf-40-seats': '#cc79a7',
  'http-proxy': '#56b4e9',
  evenkeel: '#009e73',
  baseline: '#0072b2',
  'one-proxy': '#0072b2',
  fleet: '#009e73',
};
const OWED_COLOUR = '#333333';
const MIN_MEMORY_CHART_MS = 30_000;

export function chartsOf(results: ScenarioRuns): Chart[] {
  const { scenario, runs } = results;
  const quietLoads = loadsOf(scenario).filter((load) => load.quiet);
  const charts = quietLoads.map(({ name }) => ({
    id: `latency-${name}`,
    svg: render(latencyChart(results, name)),
  }));
  for (const [id, option] of fleetCharts(results)) charts.push({ id, svg: render(option) });
  if (contendersOf(scenario).length > 0) {
    charts.push({ id: 'shares', svg: render(sharesChart(results)) });
  }
  if (scenario.durationMs >= MIN_MEMORY_CHART_MS && runs.some((run) => run.proxy)) {
    charts.push({ id: 'memory', svg: render(memoryChart(results)) });
  }
  return charts;
}

function latencyChart({ runs }: ScenarioRuns, load: string): EChartsOption {
  const shown = medianRuns(runs, (run) => run.loads[load]?.latencyMs?.p99);
  const lines = shown.map((run) => {
    const { sliceMs = 0, slowestMs = [] } = run.loads[load]?.timeline ?? {};
    return lineOf(run, sliceMs, slowestMs);
  });
  const isCutShort = shown.some((run) => run.loads[load]?.unfinished);
  const subtitle =
    'The slowest request sent in each moment, in the repeat with the median p99' +
    (isCutShort ? '.\nRequests never answered show their wait so far, so a line may sink.' : '');
  return overTime(`Latency of the client "${load}", ms`, subtitle, 'log', lines);
}

function memoryChart({ scenario, runs }: ScenarioRuns): EChartsOption {
  const sliceMs = sliceMsOf(scenario.durationMs);
  const lines = medianRuns(runs, (run) => run.proxy?.peakMiB).map((run) =>
    lineOf(run, sliceMs, run.proxy?.timelineMiB ?? []),
  );
  return overTime("The proxy's memory, MiB", 'In the repeat with the median peak', 'value', lines);
}

function lineOf({ target }: Run, sliceMs: number, values: readonly (number | null)[]): Line {
  return {
    name: RUN_TITLES[target],
    color: COLOURS[target],
    isBold: target === 'evenkeel',
    points: values.map((value, at) => [at * sliceMs, value]),
  };
}

function sharesChart({ scenario, runs }: ScenarioRuns): EChartsOption {
  const contenders = contendersOf(scenario);
  const bars = (name: string, color: string, percents: number[]): object => ({
    type: 'bar',
    name,
    color,
    label: { show: true, position: 'top' },
    data: percents.map((percent) => Math.round(percent)),
  });
  const won = targetsIn(runs.filter((run) => run.target !== 'idle')).map((target) => {
    const repeats = runs.filter((run) => run.target === target);
    const medians = contenders.map(
      (one) => spreadOf(repeats.flatMap((run) => one.wonPercent(run) ?? []))?.median ?? 0,
    );
    return bars(RUN_TITLES[target], COLOURS[target], medians);
  });
  const owed = contenders.map((one) => one.owedPercent);
  return {
    title: { text: 'Shares won against shares owed, %', subtext: 'Of all responses; medians' },
    xAxis: { type: 'category', data: contenders.map((one) => one.name) },
    yAxis: { type: 'value', max: 100 },
    series: [bars('Owed', OWED_COLOUR, owed), ...won],
  };
}

/** For each target, the repeat in the middle by this figure; of two, the worse. */
function medianRuns(runs: readonly Run[], figureOf: (run: Run) => number | undefined): Run[] {
  return targetsIn(runs).flatMap((target) => {
    const repeats = runs
      .filter((run) => run.target === target && figureOf(run) !== undefined)
      .sort((a, b) => (figureOf(a) ?? 0) - (figureOf(b) ?? 0));
    return repeats[Math.floor(repeats.length / 2)] ?? [];
  });
}
