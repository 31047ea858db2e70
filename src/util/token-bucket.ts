export interface Rate {
  readonly qps: number;
  readonly burst: number;
}

/** Starts full, with `burst` tokens, and gains `qps` a second. */
export class TokenBucket {
  private tokens: number;

  constructor(
    private readonly rate: Rate,
    private atMs: number,
  ) {
    this.tokens = rate.burst;
  }

  /** How long until it has a token: 0 if it has one now. */
  waitMs(nowMs: number): number {
    this.add(0, nowMs);
    return Math.max(0, (1000 * (1 - this.tokens)) / this.rate.qps);
  }

  /** From an empty bucket too, which then has a debt to refill first. */
  take(nowMs: number): void {
    this.add(-1, nowMs);
  }

  giveBack(nowMs: number): void {
    this.add(1, nowMs);
  }

  private add(tokens: number, nowMs: number): void {
    const { qps, burst } = this.rate;
    // Brakes go by the wall clock, which may be set back.
    const passedMs = Math.max(0, nowMs - this.atMs);
    const refilled = Math.min(burst, this.tokens + (passedMs * qps) / 1000);
    this.tokens = Math.min(burst, refilled + tokens);
    this.atMs = nowMs;
  }
}
