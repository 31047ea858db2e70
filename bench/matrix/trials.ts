import type { Cell } from './cells.ts';
import { FLOOD, meanCostMs, outsideLoadOf, QUIET, type RequestKind } from './workload.ts';

/** The time that the proxy has to follow a change. */
const RECOVERY_MS = 5000;
/** How busy the light trial makes the server. */
const LIGHT_BUSY_PART = 0.65;

export type PhaseName =
  'idle' | 'light' | 'lone' | 'flood' | 'far-idle' | 'far' | 'outside' | 'outside-ended';

/** The server is changed, the load goes on for `settleMs`, and then it is measured. */
export interface Phase {
  readonly name: PhaseName;
  readonly roundTripMs: number;
  readonly hasOutsideLoad: boolean;
  readonly settleMs: number;
  readonly measureMs: number;
}

/** Load on a new server and a new proxy, through one or more phases. */
export interface Trial {
  /** 0 for no flood. */
  readonly floodPerSecond: number;
  readonly hasQuietTenant: boolean;
  readonly phases: readonly Phase[];
}

export interface Figures {
  /** How many workers the flood's responses stand for. Unlike a count, it is steady under a heavy tail. */
  readonly floodWorkers: number;
  /** NaN without a quiet tenant. A request that is refused or unanswered counts with its wait. */
  readonly quietP99Ms: number;
}

/** Runs a cell's loads, directly or through Evenkeel. */
export interface Runner {
  /** Figures for each phase, in order. */
  run(cell: Cell, trial: Trial, isProxied: boolean): Promise<Figures[]>;
  /** The milliseconds until an idle server has answered all of a burst, the same in both ways. */
  burst(cell: Cell, kind: RequestKind, isProxied: boolean): Promise<number>;
}

/** A phase is measured for as long as the server takes for `responses`, within these bounds. */
export interface Precision {
  readonly responses: number;
  readonly minMs: number;
  readonly maxMs: number;
}

export function trialsOf(cell: Cell, { responses, minMs, maxMs }: Precision): Trial[] {
  const { workers, roundTripMs } = cell;
  const msPerResponse = meanCostMs(cell) / workers;
  const measureMs = Math.min(maxMs, Math.max(minMs, responses * msPerResponse));
  // Neither way is steady before the server has had the time to answer each client once.
  const warmUpMs = (clients: number): number => RECOVERY_MS + clients * msPerResponse;
  const phase = (name: PhaseName, changes: Partial<Phase> = {}): Phase => ({
    name,
    roundTripMs,
    hasOutsideLoad: false,
    settleMs: warmUpMs(FLOOD.clients),
    measureMs,
    ...changes,
  });
  const idle = { settleMs: 1000, measureMs: minMs };
  const far = { roundTripMs: 3 * roundTripMs };
  const ifDistant = (farPhase: Phase): Phase[] => (roundTripMs > 0 ? [farPhase] : []);
  const lightWorkers = LIGHT_BUSY_PART * workers - (QUIET.perSecond * QUIET.cpuMs) / 1000;
  const flood = { floodPerSecond: FLOOD.maxPerSecond, hasQuietTenant: true };
  return [
    {
      ...flood,
      floodPerSecond: 0,
      phases: [phase('idle', idle), ...ifDistant(phase('far-idle', { ...idle, ...far }))],
    },
    {
      ...flood,
      floodPerSecond: Math.min(FLOOD.maxPerSecond, (1000 * lightWorkers) / meanCostMs(cell)),
      phases: [phase('light', { settleMs: RECOVERY_MS })],
    },
    { ...flood, hasQuietTenant: false, phases: [phase('lone')] },
    {
      ...flood,
      phases: [phase('flood'), ...ifDistant(phase('far', { ...far, settleMs: RECOVERY_MS }))],
    },
    {
      ...flood,
      phases: [
        phase('outside', {
          hasOutsideLoad: true,
          settleMs: warmUpMs(FLOOD.clients + outsideLoadOf(cell).requests),
        }),
        phase('outside-ended', { settleMs: RECOVERY_MS }),
      ],
    },
  ];
}
