/** One seat adds 1 to the slowdown of a server with one worker. Twice that leaves room for doubt. */
export const MAX_PER_SEAT = 2;
/** A smaller ratio between two slowdowns is noise. */
export const NOTICEABLE = 1.5;
/** Load that passes sooner is not worth a change of course. */
export const SPIKE_MS = 2000;

/** What was seen of one API server during one round of probes. */
export interface Sample {
  readonly atMs: number;
  /** The round's typical slowdown. Jitter can put it below 1. */
  readonly slowdown: number;
  /** How much of that the network's jitter may explain. */
  readonly doubt: number;
  /** How much of it this process's own busyness may explain. */
  readonly ownLag: number;
  /** How far off it may be, to judge by the differences among the round's probes. */
  readonly scatter: number;
  /** The slowdown that even the luckiest of the tenants' responses met. */
  readonly ofResponses: number;
  /** How many times more that is than our own requests could cause. */
  readonly unexplained: number;
  /** In flight under the limit. */
  readonly seats: number;
  /** With those that the limit does not hold: on headroom, exempt or observed. */
  readonly allSeats: number;
  /** Ours, but not under the limit: on headroom, or parked and perhaps working all the same. */
  readonly unlimitedSeats: number;
  /** What other replicas may have in flight beyond what they report. */
  readonly unseenSeats: number;
  /** What one more typical request adds to `seats`. */
  readonly width: number;
  /** About how long those under the limit take, and so how long they would take to drain. */
  readonly latencyMs: number;
  /** Whether a higher limit would have started more. */
  readonly isBinding: boolean;
}

/** Next to nothing of ours is in flight, so the limit decides nothing. */
export function isAtRest({ isBinding, seats, width }: Sample): boolean {
  return !isBinding && seats <= 2 * width;
}

/** The mean without the highest fifth, as a stall only ever adds time. */
export function trimmedMean(values: readonly number[]): number {
  return mean(values.toSorted((a, b) => a - b).slice(0, Math.round(0.8 * values.length)));
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / Math.max(1, values.length);
}
