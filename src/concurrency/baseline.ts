import { median } from './sample.ts';

const WINDOW = 32;
/**
 * No server works longer on one small object. More is spent on the way to etcd, or behind a load
 * balancer that answers the PING itself.
 */
const MAX_SERVICE_MS = 5;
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
  quickestMs = Infinity;
  private distanceMs = 0;
  /** How much longer than the quickest a typical idle probe takes. */
  private spreadMs = 0;
  private pingsMs: number[] = [];
  private idleProbesMs: number[] = [];
  private calmProbesMs: number[] = [];

  get idleProbes(): number {
    return this.idleProbesMs.length;
  }

  /** What any request typically takes besides the server's work on it. */
  get transitMs(): number {
    if (this.idleProbes === 0) return this.distanceMs;
    return Math.max(0, this.distanceMs + this.quickestMs + this.spreadMs - this.serviceMs);
  }

  notePings(pingsMs: readonly number[]): void {
    if (pingsMs.length === 0) return;
    // Until now the distance was counted as part of each probe.
    if (this.pingsMs.length === 0) this.forget();
    this.pingsMs = latest(this.pingsMs, pingsMs);
    // A longer way shows in one round, long before the old PINGs have left the window.
    const leastNowMs = Math.min(...pingsMs) - 2 * this.spreadMs;
    this.distanceMs = Math.max(Math.min(...this.pingsMs), leastNowMs);
  }

  /** Nothing but an idle proxy raises the baseline, so it does not drift under a long overload. */
  noteProbes(probesMs: readonly number[], isIdle: boolean, hasOutsideLoad: boolean): void {
    const beyondMs = probesMs.map((ms) => ms - this.distanceMs);
    const wasLearntUnderLoad = 2 * Math.max(...beyondMs) < this.quickestMs - this.spreadMs;
    if (wasLearntUnderLoad && beyondMs.length > 1) this.forget();
    if (!isIdle && this.idleProbes > 0) return;
    this.idleProbesMs = latest(this.idleProbesMs, beyondMs);
    this.quickestMs = Math.min(...this.idleProbesMs);
    if (!hasOutsideLoad || this.calmProbesMs.length === 0) {
      this.calmProbesMs = latest(this.calmProbesMs, beyondMs);
      this.spreadMs = median(this.calmProbesMs) - Math.min(...this.calmProbesMs);
    }
    // Jitter blurs the difference between a probe and a PING by about a tenth of itself.
    const leastMs = Math.max(MIN_SERVICE_MS, this.spreadMs / 10);
    this.serviceMs = Math.min(MAX_SERVICE_MS, Math.max(leastMs, this.quickestMs));
  }

  /** The slowdown that a time shows. As the median of `count` probes, less what chance explains. */
  slowdownOf(probeMs: number, count = Infinity): number {
    if (this.idleProbes === 0) return 1;
    const serverMs = probeMs - this.transitMs - this.spreadMs / Math.sqrt(count);
    return Math.max(1, serverMs / this.serviceMs);
  }

  private forget(): void {
    this.idleProbesMs = [];
    this.calmProbesMs = [];
  }
}

function latest(earlier: readonly number[], added: readonly number[]): number[] {
  return [...earlier, ...added].slice(-WINDOW);
}
