import { sliceMsOf } from '../load/recorder.ts';
import type { Run } from '../run/results.ts';
import type { Load, Scenario } from '../scenario/scenario.ts';
import type { Figure } from './figure.ts';
import { contendersOf } from './shares.ts';
import { sum } from './statistics.ts';

const SHARE_TOLERANCE_POINTS = 7;
export const SHARE_WINDOW_MS = 2000;
/** The survivors have the seats back once their parts add up to this. */
const NEARLY_ALL = 0.95;

/** How long something took. If the run ended first, how long it was waited for. */
interface Wait {
  readonly ms: number;
  readonly isOver: boolean;
}

/** How soon a fleet shared fairly, and how it bore its fault. */
export function fleetFigures(scenario: Scenario): Figure[] {
  if (!scenario.fleet) return [];
  const { fault, replicas } = scenario.fleet;
  const figures: Figure[] = [];
  if (!fault && contendersOf(scenario).length > 0) {
    const label = `Shares stay within ${SHARE_TOLERANCE_POINTS} points after, s`;
    figures.push(waitFigure('fleet.sharesSettledS', label, (run) => untilFair(scenario, run)));
  }
  if (fault === 'kill-replica') {
    const label = "The killed replica's seats return after, s";
    figures.push(waitFigure('fleet.seatsReturnedS', label, untilSeatsReturn));
  }
  if (fault === 'outage' || fault === 'rolling-restart') {
    figures.push({
      id: 'fleet.faultS',
      label: fault === 'outage' ? 'The API server is away for, s' : 'The restart takes, s',
      of: ({ fleet }) =>
        fleet?.fault ? (fleet.fault.overMs - fleet.fault.beganMs) / 1000 : undefined,
    });
  }
  if (fault === 'outage' && replicas > 1) {
    figures.push(
      {
        id: 'fleet.partDriftPoints',
        label: "Largest change of a replica's part meanwhile, points",
        of: partDriftPoints,
      },
      {
        id: 'fleet.peakPartsPercent',
        label: "All parts together, highest % of the group's seats",
        of: peakPartsPercent,
      },
    );
  }
  return figures;
}

export function outlastsRun({ durationMs }: Scenario, { fleet }: Run): boolean {
  return (fleet?.fault?.overMs ?? 0) > durationMs;
}

/** What a fault cost a load of short requests. A zero is the result here, so it is shown. */
export function lossFigures(scenario: Scenario, { name }: Load): Figure[] {
  const isLowerBound = (run: Run): boolean => outlastsRun(scenario, run);
  const count = (key: 'failedTries' | 'cutOff' | 'refused', title: string): Figure => ({
    id: `${name}.${key}`,
    label: `${name}: ${title}`,
    of: (run) => run.loads[name]?.[key],
    isLowerBound,
    hiddenIfZero: key !== 'failedTries',
  });
  const lost = ({ loads: { [name]: load } }: Run): number | undefined =>
    load && load.failed + load.timedOut + load.unfinished;
  return [
    { id: `${name}.lost`, label: `${name}: lost, after retries`, of: lost, isLowerBound },
    count('failedTries', 'tries that failed before a reply'),
    count('cutOff', 'responses cut off'),
    count('refused', 'refused (429)'),
  ];
}

export function informerFigures({ name }: Load): Figure[] {
  const ofEndings =
    (measure: (endings: readonly number[], sliceMs: number) => number): Figure['of'] =>
    ({ loads: { [name]: load } }) =>
      load?.informers && measure(load.informers.watchEndings, load.timeline.sliceMs);
  const figure = (id: string, title: string, of: Figure['of']): Figure => ({
    id: `${name}.${id}`,
    label: `${name}: ${title}`,
    of,
    hiddenIfZero: id !== 'relists',
  });
  return [
    figure('relists', 'relists', (run) => run.loads[name]?.informers?.relists),
    figure('watchEndings', 'watches ended', ofEndings(sum)),
    figure('cutOff', 'of those, cut off', (run) => run.loads[name]?.cutOff),
    figure('endingsSpanS', 'from first ending to last, s', ofEndings(spanSeconds)),
    figure('peakEndings', 'most endings in a second', ofEndings(mostInASecond)),
  ];
}

function spanSeconds(counts: readonly number[], sliceMs: number): number {
  return ((counts.findLastIndex(Boolean) - counts.findIndex(Boolean)) * sliceMs) / 1000;
}

/** Where slices are longer than a second, the most in a slice. */
function mostInASecond(counts: readonly number[], sliceMs: number): number {
  const width = Math.ceil(1000 / sliceMs);
  return Math.max(...counts.map((_, at) => sum(counts.slice(at, at + width))));
}

function waitFigure(id: string, label: string, waitOf: (run: Run) => Wait | undefined): Figure {
  return {
    id,
    label,
    of(run) {
      const wait = waitOf(run);
      return wait && wait.ms / 1000;
    },
    isLowerBound: (run) => waitOf(run)?.isOver === false,
  };
}

/** The sliding windows in which shares are judged, as slices of a run's timeline. */
export function shareWindows({
  durationMs,
}: Scenario): { from: number; to: number; endMs: number }[] {
  const sliceMs = sliceMsOf(durationMs);
  const slices = Math.floor(durationMs / sliceMs);
  const width = Math.min(slices, Math.ceil(SHARE_WINDOW_MS / sliceMs));
  return Array.from({ length: slices - width + 1 }, (_, from) => ({
    from,
    to: from + width,
    endMs: (from + width) * sliceMs,
  }));
}

/** From the start of the load to the end of the window from which on every window is fair. */
function untilFair(scenario: Scenario, run: Run): Wait {
  const contenders = contendersOf(scenario);
  const windows = shareWindows(scenario);
  const lastUnfair = windows.findLastIndex(({ from, to }) =>
    contenders.some(
      (one) =>
        Math.abs((one.wonPercent(run, from, to) ?? Infinity) - one.owedPercent) >
        SHARE_TOLERANCE_POINTS,
    ),
  );
  const settled = windows[lastUnfair + 1];
  return { ms: scenario.warmUpMs + (settled?.endMs ?? scenario.durationMs), isOver: !!settled };
}

function untilSeatsReturn({ fleet }: Run): Wait | undefined {
  if (!fleet?.fault) return undefined;
  const { beganMs, overMs } = fleet.fault;
  const later = fleet.samples.filter(({ atMs }) => atMs > overMs);
  const whole = later.find(({ parts }) => sum(Object.values(parts)) >= NEARLY_ALL);
  return { ms: ((whole ?? later.at(-1))?.atMs ?? beganMs) - beganMs, isOver: !!whole };
}

function partDriftPoints({ fleet }: Run): number | undefined {
  if (!fleet?.fault) return undefined;
  const { beganMs, overMs } = fleet.fault;
  const before = fleet.samples.findLast(({ atMs }) => atMs <= beganMs)?.parts ?? {};
  const drifts = fleet.samples
    .filter(({ atMs }) => atMs > beganMs && atMs <= overMs)
    .flatMap(({ parts }) =>
      // A replica that no longer answers has lost its part.
      Object.entries(before).map(([name, part]) => Math.abs((parts[name] ?? 0) - part)),
    );
  return drifts.length > 0 ? 100 * Math.max(...drifts) : undefined;
}

function peakPartsPercent({ fleet }: Run): number | undefined {
  const measured = fleet?.samples.filter(({ atMs }) => atMs >= 0) ?? [];
  if (measured.length === 0) return undefined;
  return 100 * Math.max(...measured.map(({ parts }) => sum(Object.values(parts))));
}
