import { trimmedMean } from '../law/sample.ts';
import { Distance } from './distance.ts';

const WINDOW = 128;
/** Enough to say what is typical. */
const SOME_PROBES = 32;
/** A slower server is taken for a busy one, until it has been so for minutes. */
const UNUSUAL_GAP_MS = 10_000;
/** Jitter does not change a few probes in a row by this ratio. Only load does. */
const LOAD_RATIO = 8;
const FEW_PROBES = 4;
/** Below what timers resolve. */
const MIN_SERVICE_MS = 0.1;

/** `drained`: nothing of ours is inside only because it is held back, and outside load is suspected. */
export type OwnLoad = 'idle' | 'drained' | 'busy';

/**
 * Splits the time of a probe on an idle server into the way there and back, and the server's work.
 * PINGs give the distance at any load, so only the rest has to be learnt while the server is idle.
 */
export class Baseline {
  /** The server's work on a probe. */
  serviceMs = 1;
  /** How much longer than the quickest a typical idle probe takes. */
  spreadMs = 0;
  private readonly distance = new Distance();
  /** All of these are times beyond the distance. */
  private typicalMs = 0;
  private idleProbesMs: number[] = [];
  private idlePingsMs: number[] = [];
  private recentProbesMs: number[] = [];
  private learntMs = 0;

  /** What any request typically takes besides the server's work on it. */
  get transitMs(): number {
    return Math.max(0, this.distance.ms + this.typicalMs - this.serviceMs);
  }

  /** How much slowdown one probe may show by chance. */
  get doubt(): number {
    return (1.5 * this.spreadMs) / this.serviceMs;
  }

  slowdownOf(probeMs: number): number {
    return this.idleProbesMs.length === 0 ? 1 : (probeMs - this.transitMs) / this.serviceMs;
  }

  /** Only an idle proxy raises the baseline, so that it does not drift up under a long overload. */
  note(
    probesMs: readonly number[],
    pingsMs: readonly number[],
    load: OwnLoad,
    nowMs: number,
  ): void {
    const { distance } = this;
    const { ms: distanceBeforeMs, isKnown } = distance;
    const noiseMs = this.serviceMs + 2.5 * this.spreadMs;
    distance.note(pingsMs, noiseMs);
    // Until the first PING, the distance was counted as part of each probe.
    if (distance.isKnown && !isKnown) this.idleProbesMs = [];
    if (Math.abs(distance.ms - distanceBeforeMs) > noiseMs) this.recentProbesMs = [];
    const beyond = (timesMs: readonly number[]): number[] => timesMs.map((ms) => ms - distance.ms);
    this.recentProbesMs = [...this.recentProbesMs, ...beyond(probesMs)].slice(-SOME_PROBES);
    const known = this.idleProbesMs.length;
    const quickerMs = this.probesThatRefute(load);
    if (quickerMs) {
      this.idleProbesMs = this.idlePingsMs = this.recentProbesMs = [];
      this.learn(quickerMs, beyond(pingsMs), nowMs);
    } else if (
      known === 0 ||
      (load !== 'busy' && Math.min(...probesMs) > distance.ms + this.serviceMs / 4)
    ) {
      // A probe that beats the distance shows only that the distance is out of date.
      const isUsual =
        load === 'idle' &&
        this.slowdownOf(trimmedMean(probesMs)) < 2 + this.doubt / Math.sqrt(probesMs.length);
      const mayBeJitter =
        known < SOME_PROBES && trimmedMean(probesMs) < LOAD_RATIO * (distance.ms + this.typicalMs);
      if (isUsual || mayBeJitter || known === 0)
        this.learn(beyond(probesMs), beyond(pingsMs), nowMs);
      else if (nowMs - this.learntMs >= UNUSUAL_GAP_MS)
        this.learn(beyond(probesMs).slice(-1), beyond(pingsMs).slice(-1), nowMs);
    }
  }

  /** The latest probes, if they show that the baseline was learnt under load. */
  private probesThatRefute(load: OwnLoad): number[] | undefined {
    const { recentProbesMs, typicalMs } = this;
    const lastMs = recentProbesMs.slice(-FEW_PROBES);
    const isFarQuicker = (ms: number): boolean => ms > 0 && LOAD_RATIO * ms < typicalMs;
    if (lastMs.length === FEW_PROBES && lastMs.every(isFarQuicker)) return lastMs;
    // An idle proxy soon learns again, so it can afford to be wrong about this.
    const isQuicker = (load === 'idle' ? 1.25 : 2) * trimmedMean(recentProbesMs) < typicalMs;
    return recentProbesMs.length === SOME_PROBES && isQuicker ? recentProbesMs : undefined;
  }

  private learn(probesMs: readonly number[], pingsMs: readonly number[], nowMs: number): void {
    this.learntMs = nowMs;
    this.idleProbesMs = [...this.idleProbesMs, ...probesMs].slice(-WINDOW);
    this.idlePingsMs = [...this.idlePingsMs, ...pingsMs].slice(-WINDOW);
    const quickestMs = Math.min(...this.idleProbesMs);
    this.typicalMs = trimmedMean(this.idleProbesMs);
    this.spreadMs = this.typicalMs - quickestMs;
    // The spread that PINGs do not show is the server's own, and part of its usual time.
    const ownSpreadMs = Math.max(0, this.spreadMs - 1.5 * trimmedMean(this.idlePingsMs));
    // Jitter blurs the difference between a probe and a PING by about a tenth of itself.
    const leastMs = Math.max(MIN_SERVICE_MS, this.spreadMs / 10);
    this.serviceMs = Math.max(leastMs, quickestMs + Math.min(quickestMs, ownSpreadMs));
  }
}
