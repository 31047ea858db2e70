/** What was seen of one API server during one round of probes. */
export interface Sample {
  readonly atMs: number;
  /** The round's median, and its highest. At least 1. */
  readonly slowdown: number;
  readonly peakSlowdown: number;
  /** In flight under the limit. */
  readonly seats: number;
  /** With those that the limit does not hold: on headroom, exempt or observed. */
  readonly allSeats: number;
  /** What one more typical request adds to `seats`. */
  readonly width: number;
  /** About how long those under the limit take, and so how long they would take to drain. */
  readonly latencyMs: number;
  /** Whether a higher limit would have started more. */
  readonly isBinding: boolean;
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0;
}
