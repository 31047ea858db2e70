import type { Cell } from './cells.ts';
import { trialsOf, type Figures, type PhaseName, type Precision, type Runner } from './trials.ts';
import { QUIET, type RequestKind } from './workload.ts';

/** A server that is less busy than this must not be throttled. */
const UNTHROTTLED_BUSY_PART = 0.7;
const MAX_BURST_RATIO = 2.5;

export const TARGETS = {
  'spare-throughput': 'Under 70% busy, the flood keeps 95%',
  'spare-latency': 'Under 70% busy, the quiet p99 is within 10% or 5 ms of direct',
  'lone-throughput': 'On a full server, a lone tenant keeps 90%',
  'flood-throughput': 'Beside a quiet tenant, the flood keeps 85%',
  'quiet-latency': 'The quiet p99 is within three times its idle p99, plus 25 ms',
  'never-worse': 'The quiet p99 is within 20% or 5 ms of direct',
  burst: 'A burst takes at most 2.5 times as long as directly',
  'outside-throughput': 'While outside load fills the server, tenants keep 85%',
} as const;
export type Target = keyof typeof TARGETS;

/** One figure through Evenkeel, against its bound. */
export interface Check {
  readonly target: Target;
  readonly phase: PhaseName | `${RequestKind}-burst`;
  readonly unit: 'ms' | 'workers';
  readonly direct: number;
  readonly proxied: number;
  readonly bound: number;
  /** How much of the bound is used. Above 1 the target is missed. */
  readonly score: number;
}

export interface CellResult {
  readonly cell: Cell;
  readonly checks: readonly Check[];
}

/** Runs every trial of the cell both ways, and holds the figures against the targets. */
export async function checkCell(
  cell: Cell,
  runner: Runner,
  precision: Precision,
): Promise<CellResult> {
  const checks: Check[] = [];
  const idleP99MsByRoundTrip = new Map<number, number>();
  for (const trial of trialsOf(cell, precision)) {
    const direct = await runner.run(cell, trial, false);
    const proxied = trial.floodPerSecond > 0 ? await runner.run(cell, trial, true) : [];
    trial.phases.forEach(({ name, roundTripMs }, at) => {
      const [without, through] = [direct[at], proxied[at]];
      const idleP99Ms = idleP99MsByRoundTrip.get(roundTripMs) ?? NaN;
      if (without && through) checks.push(...checkPhase(cell, name, idleP99Ms, without, through));
      else if (without) idleP99MsByRoundTrip.set(roundTripMs, without.quietP99Ms);
    });
  }
  const bursts: RequestKind[] = cell.kind === 'list' ? ['list', 'watch'] : [cell.kind];
  for (const kind of bursts) {
    const direct = await runner.burst(cell, kind, false);
    const proxied = await runner.burst(cell, kind, true);
    const bound = MAX_BURST_RATIO * direct;
    const phase = `${kind}-burst` as const;
    checks.push({
      target: 'burst',
      phase,
      unit: 'ms',
      direct,
      proxied,
      bound,
      score: proxied / bound,
    });
  }
  return { cell, checks };
}

function checkPhase(
  cell: Cell,
  phase: PhaseName,
  idleP99Ms: number,
  without: Figures,
  through: Figures,
): Check[] {
  const keeps = (target: Target, part: number): Check => {
    const [direct, proxied] = [without.floodWorkers, through.floodWorkers];
    const bound = part * direct;
    return { target, phase, unit: 'workers', direct, proxied, bound, score: bound / proxied };
  };
  const within = (target: Target, bound: number): Check => {
    const [direct, proxied] = [without.quietP99Ms, through.quietP99Ms];
    return { target, phase, unit: 'ms', direct, proxied, bound, score: proxied / bound };
  };
  const nearDirect = (target: Target, ratio: number): Check =>
    within(target, Math.max(ratio * without.quietP99Ms, without.quietP99Ms + 5));

  if (phase === 'outside')
    return [keeps('outside-throughput', 0.85), nearDirect('never-worse', 1.2)];
  const quietWorkers = phase === 'lone' ? 0 : (QUIET.perSecond * QUIET.cpuMs) / 1000;
  const hasSpare = without.floodWorkers + quietWorkers < UNTHROTTLED_BUSY_PART * cell.workers;
  if (phase === 'lone')
    return [hasSpare ? keeps('spare-throughput', 0.95) : keeps('lone-throughput', 0.9)];
  return [
    hasSpare ? keeps('spare-throughput', 0.95) : keeps('flood-throughput', 0.85),
    hasSpare ? nearDirect('spare-latency', 1.1) : within('quiet-latency', 3 * idleP99Ms + 25),
    nearDirect('never-worse', 1.2),
  ];
}
