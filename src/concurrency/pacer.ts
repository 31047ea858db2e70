/** The limit falls by one seat for each this many seat-milliseconds of debt. */
const REPAY_MS = 250;
/** Debt is at most what the part gives in this long, or what one slow request runs up. */
const MAX_DEBT_MS = 2000;
const SLOW_REQUEST_MS = 500;

/**
 * A request starts while any seat is free, so two replicas with parts of 2 and 6 seats would each
 * run one request of width 8. The pacer counts what is overdrawn, and lowers the limit to repay it.
 */
export class Pacer {
  private debtSeatMs = 0;
  private seatsInUse = 0;
  private notedMs = 0;

  /** `seatsInUse` is taken to last until the next call. */
  note(partSeats: number, seatsInUse: number, typicalWidth: number, nowMs: number): void {
    const debtSeatMs = this.debtSeatMs + (this.seatsInUse - partSeats) * (nowMs - this.notedMs);
    const maxDebtSeatMs = Math.max(partSeats * MAX_DEBT_MS, typicalWidth * SLOW_REQUEST_MS);
    this.debtSeatMs = Math.min(maxDebtSeatMs, Math.max(0, debtSeatMs));
    this.seatsInUse = seatsInUse;
    this.notedMs = nowMs;
  }

  limitFor(partSeats: number): number {
    return Math.max(0, partSeats - this.debtSeatMs / REPAY_MS);
  }
}
