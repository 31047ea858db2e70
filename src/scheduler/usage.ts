const MEMORY_MS = 1000;

/** The mean number of seats used lately: charges, fading with a time constant of one second. */
export class Usage {
  private seatMs = 0;
  private atMs = 0;

  add(seatMs: number, nowMs: number): void {
    this.seatMs = Math.max(0, this.seatMsAt(nowMs) + seatMs);
    this.atMs = nowMs;
  }

  seats(nowMs: number): number {
    return this.seatMsAt(nowMs) / MEMORY_MS;
  }

  private seatMsAt(nowMs: number): number {
    if (nowMs === this.atMs) return this.seatMs;
    return this.seatMs * Math.exp((this.atMs - nowMs) / MEMORY_MS);
  }
}
