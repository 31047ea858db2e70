/** What was seen of the server over the last moment. */
export interface Reading {
  /** How much longer than on an idle server a request takes. */
  readonly delayMs: number;
  /** The part of that delay which is surely not the proxy's own doing. */
  readonly serverDelayMs: number;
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

/** This much in flight is one heavy request or a few light ones: too little to blame for a delay. */
export const NEAR_IDLE_SEATS = 8;
const FADE_HALF_LIFE_MS = 1000;
/** A delay near idle counts as outside load from this size on, if it lasts. */
const OUTSIDE_DELAY_MS = 50;
const OUTSIDE_READINGS = 3;
/** Our tenants may add this many times the delay that outside load causes. */
const OUTSIDE_MULTIPLE = 4;
/** Our own load hides the end of outside load, so the finding is dropped and made again. */
const OUTSIDE_RETEST_MS = 30_000;
/** For this long after an excess, the limit nears that amount in small steps. */
const WARY_MS = 5000;
/** Where one more request is a large step, trying it hurts, so a failed try is not soon repeated. */
const LARGE_STEP_PART = 0.25;
const RETRY_LARGE_STEP_MS = 20_000;

/**
 * Finds how much may be in flight for the server's delay to stay at a target. If the delay stays
 * when next to nothing of ours is in flight, holding back would only hand the server to load that
 * bypasses the proxy, so the target rises with that delay.
 */
export class AdaptiveLimit {
  private limit = NEAR_IDLE_SEATS;
  private outsideDelayMs = 0;
  private outsideSeenMs = 0;
  private slowReadingsNearIdle = 0;
  /** The last amount in flight that was too much, with the delay that it caused. */
  private tooMuch = { inFlight: Infinity, delayMs: 0, seenMs: -Infinity };

  constructor(public bounds: Bounds) {}

  get value(): number {
    return Math.round(this.bounded(this.limit));
  }

  get seesOutsideLoad(): boolean {
    return this.outsideDelayMs > 0;
  }

  /** For a server that has just come back, with cold caches. */
  startLow(): void {
    this.limit = Math.min(this.limit, NEAR_IDLE_SEATS);
    this.outsideDelayMs = 0;
  }

  /**
   * A limit that is not used is not tested, so it fades: the next flood must not find it wide open.
   * `peakInFlight` is the most that was in flight during `spanMs`.
   */
  fade(peakInFlight: number, spanMs: number): void {
    const faded = Math.max(
      NEAR_IDLE_SEATS,
      2 * peakInFlight,
      this.limit * 0.5 ** (spanMs / FADE_HALF_LIFE_MS),
    );
    this.limit = Math.min(this.limit, faded);
    if (peakInFlight < NEAR_IDLE_SEATS) this.outsideDelayMs = 0;
  }

  update(reading: Reading, nowMs: number): void {
    this.judgeOutsideLoad(reading, nowMs);
    const targetMs = reading.targetMs + this.outsideDelayMs * (1 + OUTSIDE_MULTIPLE);
    const room = targetMs / Math.max(reading.delayMs, 0.01);
    if (room < 1) this.shrink(reading, room, nowMs);
    else if (reading.wasBinding) this.grow(reading, room, targetMs, nowMs);
    this.limit = this.bounded(this.limit);
  }

  private shrink(
    { peakInFlight, delayMs, wasBinding, step }: Reading,
    room: number,
    nowMs: number,
  ): void {
    const lowered = Math.min(this.limit, peakInFlight) * Math.max(0.25, Math.sqrt(room));
    // Low use is no reason to go lower than a start would.
    this.limit = wasBinding ? lowered : Math.max(lowered, Math.min(this.limit, NEAR_IDLE_SEATS));
    if (peakInFlight > this.value + step / 2)
      this.tooMuch = { inFlight: peakInFlight, delayMs, seenMs: nowMs };
  }

  private grow({ step }: Reading, room: number, targetMs: number, nowMs: number): void {
    const { inFlight, delayMs, seenMs } = this.tooMuch;
    const isWary = nowMs - seenMs < WARY_MS && 2 * this.limit > inFlight;
    const factor = this.seesOutsideLoad
      ? Math.min(4, room)
      : Math.min(isWary ? 1.2 : 2, Math.sqrt(room));
    const raised = this.limit * factor;
    const mustWait =
      step >= inFlight * LARGE_STEP_PART &&
      delayMs > targetMs &&
      nowMs - seenMs < RETRY_LARGE_STEP_MS;
    this.limit = mustWait ? Math.max(this.limit, Math.min(raised, inFlight - step)) : raised;
  }

  private bounded(limit: number): number {
    return Math.min(this.bounds.max, Math.max(this.bounds.min, limit));
  }

  private judgeOutsideLoad(reading: Reading, nowMs: number): void {
    const { delayMs, serverDelayMs, peakInFlight, wasBinding } = reading;
    const isNearIdle = peakInFlight <= Math.max(NEAR_IDLE_SEATS, this.bounds.min);
    const isSlow = serverDelayMs >= OUTSIDE_DELAY_MS;
    this.slowReadingsNearIdle =
      isNearIdle && isSlow && wasBinding ? this.slowReadingsNearIdle + 1 : 0;
    if (this.slowReadingsNearIdle >= OUTSIDE_READINGS) {
      this.outsideDelayMs = delayMs;
      this.outsideSeenMs = nowMs;
    } else if (delayMs < OUTSIDE_DELAY_MS / 2 || nowMs - this.outsideSeenMs > OUTSIDE_RETEST_MS) {
      this.outsideDelayMs = 0;
    }
  }
}
