/** What was seen of the server over the last moment. */
export interface Reading {
  /** How much longer than on an idle server a request takes. */
  readonly delayMs: number;
  /** The delay to aim for while all load is our own. */
  readonly targetMs: number;
  /** The most that was in flight, in the limit's unit. */
  readonly peakInFlight: number;
  /** Whether a higher limit would have started more. */
  readonly wasBinding: boolean;
}

export interface Bounds {
  readonly min: number;
  readonly max: number;
}

/** This much in flight is one heavy request or a few light ones: too little to blame for a delay. */
export const NEAR_IDLE_SEATS = 8;
const START_LIMIT = 8;
/** A delay near idle counts as outside load from this size on, if it lasts. */
const OUTSIDE_DELAY_MS = 30;
const OUTSIDE_READINGS = 2;
/** Our tenants may add this many times the delay that outside load causes. */
const OUTSIDE_MULTIPLE = 4;
/** Our own load hides the end of outside load, so the finding is dropped and made again. */
const OUTSIDE_RETEST_MS = 30_000;

/**
 * Finds how much may be in flight for the server's delay to stay at a target. If the delay stays
 * when next to nothing of ours is in flight, holding back would only hand the server to load that
 * bypasses the proxy, so the target rises with that delay.
 */
export class AdaptiveLimit {
  private limit = START_LIMIT;
  private outsideDelayMs = 0;
  private outsideSeenMs = 0;
  private slowReadingsNearIdle = 0;

  constructor(public bounds: Bounds) {}

  get value(): number {
    return Math.min(this.bounds.max, Math.max(this.bounds.min, Math.round(this.limit)));
  }

  get seesOutsideLoad(): boolean {
    return this.outsideDelayMs > 0;
  }

  /** For a server that has just come back, with cold caches. */
  startLow(): void {
    this.limit = Math.min(this.limit, START_LIMIT);
    this.outsideDelayMs = 0;
  }

  update(reading: Reading, nowMs: number): void {
    this.judgeOutsideLoad(reading, nowMs);
    const targetMs = reading.targetMs + this.outsideDelayMs * (1 + OUTSIDE_MULTIPLE);
    const room = targetMs / Math.max(reading.delayMs, 0.01);
    let { limit } = this;
    if (room < 1) {
      limit = Math.min(limit, reading.peakInFlight) * Math.max(0.4, Math.sqrt(room));
      // Low use is no reason to go lower than a start would.
      if (!reading.wasBinding) limit = Math.max(limit, Math.min(this.limit, START_LIMIT));
    } else if (reading.wasBinding) {
      limit *= Math.min(this.seesOutsideLoad ? 4 : 2, Math.sqrt(room));
    }
    this.limit = Math.min(this.bounds.max, Math.max(this.bounds.min, limit));
  }

  private judgeOutsideLoad({ delayMs, peakInFlight }: Reading, nowMs: number): void {
    const isNearIdle = peakInFlight <= Math.max(NEAR_IDLE_SEATS, this.bounds.min);
    const isSlow = delayMs >= OUTSIDE_DELAY_MS;
    this.slowReadingsNearIdle = isNearIdle && isSlow ? this.slowReadingsNearIdle + 1 : 0;
    if (this.slowReadingsNearIdle >= OUTSIDE_READINGS) {
      this.outsideDelayMs = delayMs;
      this.outsideSeenMs = nowMs;
    } else if (!isSlow || nowMs - this.outsideSeenMs > OUTSIDE_RETEST_MS) {
      this.outsideDelayMs = 0;
    }
  }
}
