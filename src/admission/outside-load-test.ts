import { median } from './common-delay.ts';

const DRAINED_PROBES = 3;
/** Our requests may be stuck behind the outside load, so the test does not wait for them for long. */
const MAX_TEST_MS = 1000;
/** A probe this quick shows that the server has time to spare. */
const QUICK_DELAY_MS = 10;
/** A test costs throughput, and a server that one heavy request slows would ask for it for ever. */
const PAUSE_AFTER_NOTHING_MS = 15_000;
/** A delay that has grown this many times since the last test is news, and ends the pause. */
const NEWS_MULTIPLE = 3;
const ALWAYS_NEWS_MS = 100;
/** A wrong finding lifts everyone's protection, so a passing spike must fail a second test. */
const PAUSE_BEFORE_CONFIRMING_MS = 2000;
const CONFIRM_WITHIN_MS = 6000;
/** Load that was confirmed this recently needs only one test to be found again. */
const CONFIRMED_MEMORY_MS = 50_000;

export interface Finding {
  /** What outside load adds to the probe: 0 if there is none, or none for sure. */
  readonly delayMs: number;
  /** Our own few requests did not even end meanwhile: they wait in the server's own queues. */
  readonly fillsQueues: boolean;
}

const NOTHING: Finding = { delayMs: 0, fillsQueues: false };

/** Tells load from elsewhere from our own, by starting nothing for the time of a few probes. */
export class OutsideLoadTest {
  private startedMs: number | undefined;
  private causeDelayMs = 0;
  private notBeforeMs = -Infinity;
  private suspectedMs = -Infinity;
  private confirmedMs = -Infinity;
  private delaysMs: number[] = [];
  private drainedProbes = 0;

  get isRunning(): boolean {
    return this.startedMs !== undefined;
  }

  start(delayMs: number, nowMs: number): void {
    if (nowMs - this.suspectedMs < PAUSE_BEFORE_CONFIRMING_MS) return;
    if (
      nowMs < this.notBeforeMs &&
      delayMs < Math.min(NEWS_MULTIPLE * this.causeDelayMs, ALWAYS_NEWS_MS)
    )
      return;
    this.startedMs = nowMs;
    this.causeDelayMs = delayMs;
    this.delaysMs = [];
    this.drainedProbes = 0;
  }

  /** `wasDrained`: the probe had no seated request of ours beside it. */
  hear(delayMs: number, wasDrained: boolean): void {
    this.delaysMs.push(delayMs);
    if (wasDrained) this.drainedProbes++;
  }

  /** Gives nothing until the test is over. */
  conclude(nowMs: number): Finding | undefined {
    const { startedMs, delaysMs } = this;
    if (startedMs === undefined) return undefined;
    const quickProbes = delaysMs.filter((delayMs) => delayMs < QUICK_DELAY_MS).length;
    const wasQuick = quickProbes > 0 && 3 * quickProbes >= delaysMs.length;
    const isOver = this.drainedProbes >= DRAINED_PROBES || nowMs - startedMs >= MAX_TEST_MS;
    if (!wasQuick && !isOver) return undefined;
    this.startedMs = undefined;
    if (wasQuick) {
      this.notBeforeMs = nowMs + PAUSE_AFTER_NOTHING_MS;
      this.suspectedMs = this.confirmedMs = -Infinity;
      return NOTHING;
    }
    this.notBeforeMs = nowMs;
    if (
      nowMs - this.suspectedMs > CONFIRM_WITHIN_MS &&
      nowMs - this.confirmedMs > CONFIRMED_MEMORY_MS
    ) {
      this.suspectedMs = nowMs;
      return NOTHING;
    }
    this.confirmedMs = nowMs;
    // With no answer at all, what is known is the delay that led to the test.
    const delayMs = delaysMs.length > 0 ? median(delaysMs) : this.causeDelayMs;
    return { delayMs, fillsQueues: this.drainedProbes === 0 };
  }
}
