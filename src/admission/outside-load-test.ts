import { median } from './common-delay.ts';

const PROBES = 3;
/** Nothing but headroom starts during a test, so it ends by then with what it has. */
const MAX_TEST_MS = 3000;
/** A test costs throughput, and a server that one heavy request slows would ask for it for ever. */
const PAUSE_AFTER_NOTHING_MS = 10_000;
/** Below this it may be the wake of our own requests, such as the server's garbage collection. */
const MIN_OUTSIDE_DELAY_MS = 10;

/** Tells load from elsewhere from our own, by starting nothing for the time of a few probes. */
export class OutsideLoadTest {
  private startedMs: number | undefined;
  private notBeforeMs = -Infinity;
  private delaysMs: number[] = [];

  get isRunning(): boolean {
    return this.startedMs !== undefined;
  }

  start(nowMs: number): void {
    if (nowMs < this.notBeforeMs) return;
    this.startedMs = nowMs;
    this.delaysMs = [];
  }

  /** Takes a probe that had nothing of ours beside it. */
  hear(delayMs: number): void {
    this.delaysMs.push(delayMs);
  }

  /** Once the test is over, gives the delay that outside load causes: 0 if there is none. */
  conclude(nowMs: number): number | undefined {
    const { startedMs, delaysMs } = this;
    if (startedMs === undefined) return undefined;
    const wasQuick = delaysMs.some((delayMs) => delayMs < MIN_OUTSIDE_DELAY_MS);
    if (!wasQuick && delaysMs.length < PROBES && nowMs - startedMs < MAX_TEST_MS) return undefined;
    const outsideDelayMs = wasQuick ? 0 : median(delaysMs);
    this.startedMs = undefined;
    if (outsideDelayMs === 0) this.notBeforeMs = nowMs + PAUSE_AFTER_NOTHING_MS;
    return outsideDelayMs;
  }
}
