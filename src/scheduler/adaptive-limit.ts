/** What was seen of the server over the last moment. */
export interface Reading {
  /** How much longer than on an idle server a request takes. */
  readonly delayMs: number;
  /** The delay to aim for while all load is our own. */
  readonly targetMs: number;
  /** The most that was in flight, in the limit's unit. */
  readonly peakInFlight: number;
  /** What one more typical request adds to that. */
  readonly step: number;
  /** Whether a higher limit would have started more. */
  readonly wasBinding: boolean;
}

export interface Bounds {
  readonly min: number;
  readonly max: number;
}

/** The width of the heaviest request. This much in flight is about the least that a flood has. */
export const HEAVY_WIDTH = 8;
const FADE_HALF_LIFE_MS = 1000;
const STUCK_READINGS = 2;
/** Our tenants may add this many times the delay that outside load causes. */
const OUTSIDE_MULTIPLE = 4;
/** Our own load hides the end of outside load, so the finding is dropped and made again. */
const OUTSIDE_RETEST_MS = 30_000;
/** Doubling a larger limit would overshoot by more than a moment's delay can excuse. */
const DOUBLING_BELOW = 3 * HEAVY_WIDTH;
/** For this long after an excess, the limit nears that amount in small steps. */
const WARY_MS = 5000;
/** Where one more request is a large step, trying it hurts, so a failed try is not soon repeated. */
const LARGE_STEP_PART = 0.25;
const RETRY_LARGE_STEP_MS = 20_000;
const CEILING_MS = 15_000;

/** Finds how much may be in flight for the server's delay to stay at a target. */
export class AdaptiveLimit {
  /** Unrounded. A replica group moves it to the value that its members agree on. */
  limit = HEAVY_WIDTH;
  private outside = { delayMs: 0, seenMs: 0 };
  private slowReadingsWhileLow = 0;
  /** The last amount in flight that was too much, with the delay that it caused. */
  private tooMuch = { inFlight: Infinity, delayMs: 0, seenMs: -Infinity };
  private ceiling = { limit: Infinity, setMs: -Infinity };

  constructor(public bounds: Bounds) {}

  get value(): number {
    return Math.round(this.bounded(this.limit));
  }

  get seesOutsideLoad(): boolean {
    return this.outside.delayMs > 0;
  }

  /** Lowering the limit has not brought the delay down, so the delay may not be ours. */
  get isStuck(): boolean {
    return this.slowReadingsWhileLow >= STUCK_READINGS && this.bounds.min < this.bounds.max;
  }

  /** Holding back would only hand the server to load from elsewhere, so the target rises with it. */
  allowForOutsideLoad(delayMs: number, nowMs: number): void {
    this.outside = { delayMs, seenMs: nowMs };
    this.slowReadingsWhileLow = 0;
    if (delayMs > 0)
      this.limit = this.bounded(Math.max(this.limit, OUTSIDE_MULTIPLE * HEAVY_WIDTH));
  }

  /** For a server that has just come back, with cold caches. */
  startLow(): void {
    this.limit = Math.min(this.limit, HEAVY_WIDTH);
    this.outside.delayMs = 0;
  }

  /** Keeps the limit well under `bound` for a while, however healthy the server. */
  holdUnder(bound: number | undefined, nowMs: number): void {
    if (bound === undefined || this.seesOutsideLoad) return;
    this.ceiling = { limit: Math.max(HEAVY_WIDTH, 0.8 * bound), setMs: nowMs };
    this.limit = Math.min(this.limit, this.ceiling.limit);
  }

  /**
   * A limit that is not used is not tested, so it fades: the next flood must not find it wide open.
   * `peakInFlight` is the most that was in flight during `spanMs`.
   */
  fade(peakInFlight: number, spanMs: number): void {
    const faded = this.limit * 0.5 ** (spanMs / FADE_HALF_LIFE_MS);
    this.limit = Math.min(this.limit, Math.max(HEAVY_WIDTH, 2 * peakInFlight, faded));
    if (peakInFlight > 0) return;
    this.outside.delayMs = this.slowReadingsWhileLow = 0;
    this.ceiling.setMs = -Infinity;
  }

  update(reading: Reading, nowMs: number): void {
    const { outside } = this;
    if (reading.delayMs < outside.delayMs / 8 || nowMs - outside.seenMs > OUTSIDE_RETEST_MS)
      outside.delayMs = 0;
    const targetMs = reading.targetMs + outside.delayMs * (1 + OUTSIDE_MULTIPLE);
    const room = targetMs / Math.max(reading.delayMs, 0.01);
    const isLow = reading.peakInFlight < Math.max(HEAVY_WIDTH, this.bounds.min) + HEAVY_WIDTH;
    const isSlowWhileLow = room < 1 && isLow && reading.wasBinding;
    this.slowReadingsWhileLow = isSlowWhileLow ? this.slowReadingsWhileLow + 1 : 0;
    if (room < 1) this.shrink(reading, room, nowMs);
    else if (reading.wasBinding) this.grow(reading.step, room, targetMs, nowMs);
    this.limit = this.bounded(this.limit);
  }

  private shrink(reading: Reading, room: number, nowMs: number): void {
    const { peakInFlight, delayMs, wasBinding, step } = reading;
    const lowered = Math.min(this.limit, peakInFlight) * Math.max(0.25, Math.sqrt(room));
    // Low use is no reason to go lower than a start would.
    this.limit = wasBinding ? lowered : Math.max(lowered, Math.min(this.limit, HEAVY_WIDTH));
    if (peakInFlight - step >= this.value)
      this.tooMuch = { inFlight: peakInFlight, delayMs, seenMs: nowMs };
  }

  private grow(step: number, room: number, targetMs: number, nowMs: number): void {
    const { inFlight, delayMs, seenMs } = this.tooMuch;
    const mayRecur = delayMs > targetMs;
    const isWary =
      (mayRecur && nowMs - seenMs < WARY_MS && 2 * this.limit > inFlight) ||
      nowMs - this.ceiling.setMs < CEILING_MS + WARY_MS;
    const factor = this.seesOutsideLoad
      ? Math.min(4, room)
      : Math.min(isWary ? 1.2 : this.limit < DOUBLING_BELOW ? 2 : 1.4, Math.sqrt(room));
    let raised = this.limit * factor;
    if (mayRecur && step >= inFlight * LARGE_STEP_PART && nowMs - seenMs < RETRY_LARGE_STEP_MS)
      raised = Math.min(raised, inFlight - step);
    if (nowMs - this.ceiling.setMs < CEILING_MS && !this.seesOutsideLoad)
      raised = Math.min(raised, this.ceiling.limit);
    this.limit = Math.max(this.limit, raised);
  }

  private bounded(limit: number): number {
    return Math.min(this.bounds.max, Math.max(this.bounds.min, limit));
  }
}
