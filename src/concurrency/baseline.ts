import { trimmedMean } from './sample.ts';

const WINDOW = 128;
const FIRST_PROBES = 25;
/** A slower server is taken for a busy one, until it has been so for minutes. */
const UNUSUAL_GAP_MS = 10_000;
/** Below what timers resolve. */
const MIN_SERVICE_MS = 0.1;

/**
 * Splits the time of a probe on an idle server into the way there and back, and the server's work.
 * PINGs give the distance at any load, so only the rest has to be learnt while the server is idle.
 */
export class Baseline {
  /** The server's work on a probe. */
  serviceMs = 1;
  /** The least that an idle probe takes beyond the distance. */
  private quickestMs = Infinity;
  private distanceMs = 0;
  /** How much longer than the quickest a typical idle probe takes. */
  spreadMs = 0;
  private pingsMs: number[] = [];
  private idleProbesMs: number[] = [];
  private learntMs = 0;

  /** What any request typically takes besides the server's work on it. */
  get transitMs(): number {
    if (this.idleProbesMs.length === 0) return this.distanceMs;
    return Math.max(0, this.distanceMs + this.quickestMs + this.spreadMs - this.serviceMs);
  }

  /** How much slowdown one probe may show by chance. */
  get doubt(): number {
    return (1.5 * this.spreadMs) / this.serviceMs;
  }

  notePings(pingsMs: readonly number[]): void {
    if (pingsMs.length === 0) return;
    // Until now the distance was counted as part of each probe.
    if (this.pingsMs.length === 0) this.idleProbesMs = [];
    const hasMovedAway =
      Math.min(...pingsMs) > this.distanceMs + this.serviceMs + 3 * this.spreadMs;
    this.pingsMs = latest(hasMovedAway ? [] : this.pingsMs, pingsMs);
    // The least of a few is too long by a part of the jitter.
    const excessMs = (2.5 * this.spreadMs) / (this.pingsMs.length + 1);
    this.distanceMs = Math.max(0, Math.min(...this.pingsMs) - excessMs);
  }

  /** Only an idle proxy learns, so that the baseline does not drift up under a long overload. */
  noteProbes(probesMs: readonly number[], isIdle: boolean, nowMs: number): void {
    const beyondMs = probesMs.map((ms) => ms - this.distanceMs);
    const wasLearntUnderLoad = 2 * Math.max(...beyondMs) < this.quickestMs - this.spreadMs;
    if (wasLearntUnderLoad && beyondMs.length > 1) this.idleProbesMs = [];
    const known = this.idleProbesMs.length;
    if (!isIdle && known > 0) return;
    const isUsual =
      this.slowdownOf(trimmedMean(probesMs)) < 2 + this.doubt / Math.sqrt(probesMs.length);
    if (isUsual || known < FIRST_PROBES) this.idleProbesMs = latest(this.idleProbesMs, beyondMs);
    else if (nowMs - this.learntMs < UNUSUAL_GAP_MS) return;
    else this.idleProbesMs = latest(this.idleProbesMs, beyondMs.slice(-1));
    this.learntMs = nowMs;
    this.quickestMs = Math.min(...this.idleProbesMs);
    this.spreadMs = trimmedMean(this.idleProbesMs) - this.quickestMs;
    // Jitter blurs the difference between a probe and a PING by about a tenth of itself.
    const leastMs = Math.max(MIN_SERVICE_MS, this.spreadMs / 10);
    this.serviceMs = Math.max(leastMs, this.quickestMs);
  }

  slowdownOf(probeMs: number): number {
    return this.idleProbesMs.length === 0 ? 1 : (probeMs - this.transitMs) / this.serviceMs;
  }
}

function latest(earlier: readonly number[], added: readonly number[]): number[] {
  return [...earlier, ...added].slice(-WINDOW);
}
