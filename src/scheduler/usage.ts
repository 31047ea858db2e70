export const MEMORY_MS = 1000;
/** Fading in steps errs by 1% at most, and spares a busy node most of its cost. */
const STEP_MS = 10;

/** The mean number of seats used lately, fading with a time constant of one second. */
export class Usage {
  private seatMs = 0;
  private atMs = 0;

  add(seatMs: number, nowMs: number): void {
    this.fade(nowMs);
    this.seatMs = Math.max(0, this.seatMs + seatMs);
  }

  seats(nowMs: number): number {
    this.fade(nowMs);
    return this.seatMs / MEMORY_MS;
  }

  private fade(nowMs: number): void {
    const spanMs = nowMs - this.atMs;
    if (spanMs < STEP_MS) return;
    this.seatMs *= Math.exp(-spanMs / MEMORY_MS);
    this.atMs = nowMs;
  }
}
