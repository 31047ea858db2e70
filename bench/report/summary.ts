import type { Run, ScenarioRuns } from '../run/results.ts';
import { type Load, loadsOf, type Scenario } from '../scenario/scenario.ts';
import { type RunName, TARGET_NAMES } from '../testbed/target-names.ts';
import { type Cell, formatNumber } from './format.ts';
import { contendersOf } from './shares.ts';
import { spreadOf, sum } from './statistics.ts';

/** One figure for each target, over the repeats. */
export interface Row {
  readonly id: string;
  readonly label: string;
  readonly targets: Partial<Record<RunName, Cell>>;
}

interface Figure {
  readonly id: string;
  readonly label: string;
  /** `direct` is the run of that target in the same repeat. */
  readonly of: (run: Run, direct: Run | undefined) => number | undefined;
  readonly isLowerBound?: (run: Run) => boolean;
  readonly hiddenIfZero?: boolean;
}

export function targetsIn(runs: readonly Run[]): RunName[] {
  const order: RunName[] = ['idle', ...TARGET_NAMES];
  return order.filter((target) => runs.some((run) => run.target === target));
}

export function summarize({ scenario, runs }: ScenarioRuns): Row[] {
  const directOf = ({ repeat }: Run): Run | undefined =>
    runs.find((run) => run.target === 'direct' && run.repeat === repeat);

  return figuresOf(scenario).flatMap(({ id, label, of, isLowerBound, hiddenIfZero }) => {
    const targets: Row['targets'] = {};
    for (const target of targetsIn(runs)) {
      const repeats = runs.filter((run) => run.target === target);
      const spread = spreadOf(repeats.flatMap((run) => of(run, directOf(run)) ?? []));
      if (!spread) continue;
      // The median is in doubt unless every repeat at or below it is exact.
      const inDoubt = repeats.filter((run) => (of(run, directOf(run)) ?? 0) <= spread.median);
      targets[target] = { ...spread, isLowerBound: inDoubt.some(isLowerBound ?? (() => false)) };
    }
    const isWorthShowing = Object.values(targets).some(({ max }) => max > 0 || !hiddenIfZero);
    return isWorthShowing ? [{ id, label, targets }] : [];
  });
}

function figuresOf(scenario: Scenario): Figure[] {
  const loads = loadsOf(scenario);
  const floods = loads.filter((load) => !load.quiet && !holdsWatches(load));
  const proxied = loads.filter((load) => !load.bypass);
  return [
    ...loads.filter((load) => load.quiet).flatMap(latencyFigures),
    ...floods.flatMap((load) => throughputFigures(load.name, load.name, [load])),
    ...(floods.length > 1 ? throughputFigures('*', 'all floods', floods) : []),
    ...loads.filter(holdsWatches).map(({ name }) => ({
      id: `${name}.openWatches`,
      label: `${name}: open`,
      of: (run: Run) => run.loads[name]?.openWatches,
    })),
    ...contendersOf(scenario).map((contender) => ({
      id: `${contender.name}.sharePercent`,
      label: `${contender.name}: share won, % (owed ${formatNumber(contender.owedPercent)})`,
      of: (run: Run) => contender.wonPercent(run),
    })),
    ...loads.flatMap(troubleFigures),
    {
      id: 'proxy.cpuMicrosPerRequest',
      label: 'Proxy: CPU µs per request',
      of: (run) => {
        const completed = sum(proxied.map(({ name }) => run.loads[name]?.completed ?? 0));
        return ratio(run.proxy?.cpuMs, completed, 1000);
      },
    },
    {
      id: 'proxy.seatLimit',
      label: 'Proxy: median seat limit',
      of: (run) =>
        spreadOf(run.seatLimits.filter(({ atMs }) => atMs >= 0).map(({ seats }) => seats))?.median,
    },
    { id: 'proxy.peakMiB', label: 'Proxy: peak MiB', of: (run) => run.proxy?.peakMiB },
    { id: 'server.peakMiB', label: 'API server: peak MiB', of: (run) => run.server?.peakMiB },
  ];
}

function latencyFigures({ name }: Load): Figure[] {
  return (['p50', 'p99'] as const).map((percentile) => ({
    id: `${name}.${percentile}Ms`,
    label: `${name}: ${percentile}, ms`,
    of: (run) => run.loads[name]?.latencyMs?.[percentile],
    isLowerBound: (run) => (run.loads[name]?.unfinished ?? 0) > 0,
  }));
}

function throughputFigures(id: string, title: string, loads: readonly Load[]): Figure[] {
  const perSecond = (run: Run | undefined): number | undefined => {
    const rates = loads.flatMap(({ name }) => run?.loads[name]?.perSecond ?? []);
    return rates.length > 0 ? sum(rates) : undefined;
  };
  return [
    { id: `${id}.perSecond`, label: `${title}: replies a second`, of: perSecond },
    {
      id: `${id}.percentOfDirect`,
      label: `${title}: % of APF as shipped`,
      of: (run, direct) => ratio(perSecond(run), perSecond(direct), 100),
    },
  ];
}

function troubleFigures({ name, quiet }: Load): Figure[] {
  const titles = { refused: 'refused (429)', timedOut: 'timed out', failed: 'failed' };
  const counts = ['refused', 'timedOut', 'failed'] as const;
  const figures: Figure[] = counts.map((count) => ({
    id: `${name}.${count}`,
    label: `${name}: ${titles[count]}`,
    of: (run) => run.loads[name]?.[count],
    hiddenIfZero: !(quiet && count === 'refused'),
  }));
  // A flood always has requests in flight when the run ends.
  if (!quiet) return figures;
  const of = (run: Run): number | undefined => run.loads[name]?.unfinished;
  const label = `${name}: never answered`;
  return [...figures, { id: `${name}.unfinished`, label, of, hiddenIfZero: true }];
}

function holdsWatches(load: Load): boolean {
  return load.mix[0]?.kind === 'open-watch';
}

function ratio(
  part: number | undefined,
  whole: number | undefined,
  scale: number,
): number | undefined {
  return part === undefined || !whole ? undefined : (scale * part) / whole;
}
