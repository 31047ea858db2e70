import type { Run, ScenarioRuns } from '../run/results.ts';
import {
  holdsWatches,
  loadsOf,
  tenantNames,
  type Load,
  type Scenario,
  type ScenarioTenant,
} from '../scenario/scenario.ts';
import { FLEET_NAMES, TARGET_NAMES, type RunName } from '../targets/target-names.ts';
import { percentOf, ratio, type Figure } from './figure.ts';
import { fleetFigures, informerFigures, lossFigures } from './fleet-figures.ts';
import { formatNumber, type Cell } from './format.ts';
import { contendersOf } from './shares.ts';
import { spreadOf, sum } from './statistics.ts';

/** One figure for each target, over the repeats. */
export interface Row {
  readonly id: string;
  readonly label: string;
  readonly targets: Partial<Record<RunName, Cell>>;
}

export function targetsIn(runs: readonly Run[]): RunName[] {
  const order: RunName[] = ['idle', ...TARGET_NAMES, 'baseline', ...FLEET_NAMES];
  return order.filter((target) => runs.some((run) => run.target === target));
}

export function summarize({ scenario, runs }: ScenarioRuns, keepsZeros = false): Row[] {
  const peersOf = ({ repeat }: Run): Run[] => runs.filter((run) => run.repeat === repeat);

  return figuresOf(scenario).flatMap(({ id, label, of, isLowerBound, hiddenIfZero }) => {
    const targets: Row['targets'] = {};
    for (const target of targetsIn(runs)) {
      const repeats = runs.filter((run) => run.target === target);
      const spread = spreadOf(repeats.flatMap((run) => of(run, peersOf(run)) ?? []));
      if (!spread) continue;
      // The median is in doubt unless every repeat at or below it is exact.
      const inDoubt = repeats.filter((run) => (of(run, peersOf(run)) ?? 0) <= spread.median);
      targets[target] = { ...spread, isLowerBound: inDoubt.some(isLowerBound ?? (() => false)) };
    }
    const isWorthShowing = Object.values(targets).some(
      ({ max }) => max > 0 || !hiddenIfZero || keepsZeros,
    );
    return isWorthShowing ? [{ id, label, targets }] : [];
  });
}

export function figuresOf(scenario: Scenario): Figure[] {
  const loads = loadsOf(scenario);
  const floods = loads.filter((load) => !load.quiet && !holdsWatches(load));
  return [
    ...fleetFigures(scenario),
    ...loads.filter((load) => load.quiet).flatMap((load) => latencyFigures(scenario, load)),
    ...floods.flatMap((load) => throughputFigures(scenario, load.name, [load])),
    ...(floods.length > 1 ? throughputFigures(scenario, '*', floods) : []),
    ...loads.filter(holdsWatches).map(({ name }) => ({
      id: `${name}.openWatches`,
      label: `${name}: open`,
      of: (run: Run) => run.loads[name]?.openWatches,
    })),
    ...loads.filter(({ mix }) => mix[0]?.kind === 'informer').flatMap(informerFigures),
    ...contendersOf(scenario).map((contender) => ({
      id: `${contender.name}.sharePercent`,
      label: `${contender.name}: share won, % (owed ${formatNumber(contender.owedPercent)})`,
      of: (run: Run) => contender.wonPercent(run),
    })),
    ...loads.flatMap((load) =>
      scenario.fleet?.fault && !holdsWatches(load)
        ? lossFigures(scenario, load)
        : troubleFigures(load),
    ),
    {
      id: 'proxy.confinements',
      label: 'Proxy: confinements',
      of: (run) => run.confinedAfterMs?.length,
    },
    {
      id: 'proxy.confinedAfterSeconds',
      label: 'Proxy: first confinement after, s',
      of: (run) => ratio(run.confinedAfterMs?.[0], 1000, 1),
    },
    { id: 'creates.stored', label: 'Creates: stored', of: (run) => run.creates?.stored },
    { id: 'creates.repeated', label: 'Creates: repeated', of: (run) => run.creates?.repeated },
    ...scenario.tenants.map(workFigure),
    ...processFigures(loads.filter((load) => !load.bypass)),
  ];
}

function workFigure(tenant: ScenarioTenant): Figure {
  return {
    id: `${tenant.name}.workMsPerRequest`,
    label: `${tenant.name}: work per request, ms`,
    of(run) {
      const copies = tenantNames(tenant).flatMap((name) => run.work?.[name] ?? []);
      const requests = sum(copies.map(({ dispatchedRequests }) => dispatchedRequests));
      return ratio(sum(copies.map(({ workSeconds }) => workSeconds)), requests, 1000);
    },
  };
}

function processFigures(proxied: readonly Load[]): Figure[] {
  const cpu: Figure = {
    id: 'proxy.cpuMicrosPerRequest',
    label: 'Proxy: CPU µs per request',
    of: (run) => {
      const completed = sum(proxied.map(({ name }) => run.loads[name]?.completed ?? 0));
      return ratio(run.proxy?.cpuMs, completed, 1000);
    },
  };
  const serverPeak: Figure = {
    id: 'server.peakMiB',
    label: 'API server: peak MiB',
    of: (run) => run.server?.peakMiB,
  };
  return [
    cpu,
    percentOf('http-proxy', cpu, 'proxy.cpuPercentOfHttpProxy', 'Proxy: CPU, '),
    percentOf('baseline', cpu, 'proxy.cpuPercentOfBaseline', 'Proxy: CPU, '),
    {
      id: 'proxy.seatLimit',
      label: 'Proxy: median seat limit',
      of: (run) =>
        spreadOf(run.seatLimits.filter(({ atMs }) => atMs >= 0).map(({ seats }) => seats))?.median,
    },
    { id: 'proxy.peakMiB', label: 'Proxy: peak MiB', of: (run) => run.proxy?.peakMiB },
    serverPeak,
    percentOf('direct', serverPeak, 'server.peakPercentOfDirect', 'API server: peak, '),
  ];
}

function latencyFigures(scenario: Scenario, { name }: Load): Figure[] {
  const at = (percentile: 'p50' | 'p99'): Figure => ({
    id: `${name}.${percentile}Ms`,
    label: `${name}: ${percentile}, ms`,
    of: (run) => run.loads[name]?.latencyMs?.[percentile],
    isLowerBound: (run) => (run.loads[name]?.unfinished ?? 0) > 0,
  });
  // With no flood, what counts is the latency that a target adds; under one, how well it isolates.
  const compared = loadsOf(scenario).every((load) => load.quiet)
    ? [percentOf('direct', at('p50'), `${name}.p50PercentOfDirect`, `${name}: p50, `)]
    : [
        percentOf('direct', at('p99'), `${name}.p99PercentOfDirect`, `${name}: p99, `),
        percentOf(
          'apf-per-tenant',
          at('p99'),
          `${name}.p99PercentOfApfPerTenant`,
          `${name}: p99, `,
        ),
      ];
  return [at('p50'), at('p99'), ...compared];
}

function throughputFigures({ fleet }: Scenario, id: string, loads: readonly Load[]): Figure[] {
  const subject = `${id === '*' ? 'all floods' : id}: `;
  const rate: Figure = {
    id: `${id}.perSecond`,
    label: `${subject}responses a second`,
    of(run) {
      const rates = loads.flatMap(({ name }) => run.loads[name]?.perSecond ?? []);
      return rates.length > 0 ? sum(rates) : undefined;
    },
  };
  return [
    rate,
    fleet
      ? percentOf('one-proxy', rate, `${id}.percentOfOneProxy`, subject)
      : percentOf('direct', rate, `${id}.percentOfDirect`, subject),
    percentOf('http-proxy', rate, `${id}.percentOfHttpProxy`, subject),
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
