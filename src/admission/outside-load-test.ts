import { median } from './common-delay.ts';

const DRAINED_PROBES = 3;
/** Our requests may be stuck behind the outside load, so the test does not wait for them for long. */
const MAX_TEST_MS = 1000;
/** A probe this quick shows that the server has time to spare. */
const QUICK_DELAY_MS = 10;
/** A test costs throughput, and a server that one heavy request slows would ask for it for ever. */
const PAUSE_AFTER_NOTHING_MS = 15_000;
const PAUSE_AFTER_OWN_DELAY_MS = 500;
/** A delay that has grown this many times since the last test is news, and ends the pause. */
const NEWS_MULTIPLE = 3;
const ALWAYS_NEWS_MS = 100;
/** A wrong finding lifts everyone's protection, so a passing spike must fail a second test. */
const PAUSE_BEFORE_CONFIRMING_MS = 2000;
const CONFIRM_WITHIN_MS = 6000;
/** Load that was confirmed this recently needs only one test to be found again. */
const CONFIRMED_MEMORY_MS = 50_000;
/** A busy etcd delays each probe by a different time, and a distant one does not. */
const STEADY_SPREAD_PART = 0.2;

export interface Finding {
  /** What outside load adds to the probe: 0 if there is none, or none for sure. */
  readonly delayMs: number;
  /** Our own few requests did not even end meanwhile: they wait in the server's own queues. */
  readonly fillsQueues: boolean;
  /** How much longer each round trip to etcd has become, whatever the load. */
  readonly etcdDistanceMs: number;
}

export interface TestProbe {
  readonly delayMs: number;
  /** For how much of that the proxy itself was busy. */
  readonly ownBusyMs: number;
  /** It had no seated request of ours beside it. */
  readonly wasDrained: boolean;
}

const NOTHING: Finding = { delayMs: 0, fillsQueues: false, etcdDistanceMs: 0 };

/** The delay that the probes have in common: 0 if they are few or unlike, or it is mostly our own. */
function steadyDelayMs(probes: readonly TestProbe[]): number {
  if (probes.length < DRAINED_PROBES) return 0;
  const leastMs = Math.min(...probes.map(({ delayMs }) => delayMs));
  const mostMs = Math.max(...probes.map(({ delayMs, ownBusyMs }) => delayMs - ownBusyMs));
  return mostMs >= leastMs / 2 && mostMs <= (1 + STEADY_SPREAD_PART) * leastMs ? leastMs : 0;
}

/** Tells load from elsewhere from our own, by starting nothing for the time of a few probes. */
export class OutsideLoadTest {
  private startedMs: number | undefined;
  private causeDelayMs = 0;
  private notBeforeMs = -Infinity;
  private suspectedMs = -Infinity;
  private confirmedMs = -Infinity;
  private excusedAtMs = -Infinity;
  private probes: TestProbe[] = [];
  private cachedDelayMs: number | undefined;

  get isRunning(): boolean {
    return this.startedMs !== undefined;
  }

  /** A steady delay lies either in the server or on the way to etcd. A probe of its cache tells. */
  get needsCachedProbe(): boolean {
    return this.isRunning && this.cachedDelayMs === undefined && steadyDelayMs(this.drained) > 0;
  }

  private get drained(): TestProbe[] {
    return this.probes.filter(({ wasDrained }) => wasDrained);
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
    this.probes = [];
    this.cachedDelayMs = undefined;
  }

  hear(probe: TestProbe): void {
    this.probes.push(probe);
  }

  hearCached(delayMs: number): void {
    this.cachedDelayMs = delayMs;
  }

  /** Gives nothing until the test is over. */
  conclude(nowMs: number): Finding | undefined {
    const { startedMs, probes, cachedDelayMs = Infinity } = this;
    if (startedMs === undefined) return undefined;
    const { drained } = this;
    const quickProbes = probes.filter(({ delayMs }) => delayMs < QUICK_DELAY_MS).length;
    const wasQuick = quickProbes > 0 && 3 * quickProbes >= probes.length;
    const hasHeardAll = drained.length >= DRAINED_PROBES && !this.needsCachedProbe;
    const isOver = hasHeardAll || nowMs - startedMs >= MAX_TEST_MS;
    if (!wasQuick && !isOver) return undefined;
    this.startedMs = undefined;
    const unexplainedMs = probes.map(({ delayMs, ownBusyMs }) => delayMs - ownBusyMs);
    // With no answer at all, what is known is the delay that led to the test.
    const delayMs = probes.length > 0 ? median(unexplainedMs) : this.causeDelayMs;
    const wasOwnDelay = !wasQuick && probes.length > 0 && delayMs < QUICK_DELAY_MS;
    // The onset of a flood keeps the proxy busy for a moment, which says nothing of the server.
    if (wasOwnDelay && nowMs - this.excusedAtMs > CONFIRM_WITHIN_MS) {
      this.excusedAtMs = nowMs;
      this.notBeforeMs = nowMs + PAUSE_AFTER_OWN_DELAY_MS;
      return NOTHING;
    }
    if (wasQuick || wasOwnDelay) {
      this.notBeforeMs = nowMs + PAUSE_AFTER_NOTHING_MS;
      this.suspectedMs = this.confirmedMs = -Infinity;
      return NOTHING;
    }
    this.notBeforeMs = nowMs;
    if (cachedDelayMs < QUICK_DELAY_MS)
      return { ...NOTHING, etcdDistanceMs: steadyDelayMs(drained) };
    if (
      nowMs - this.suspectedMs > CONFIRM_WITHIN_MS &&
      nowMs - this.confirmedMs > CONFIRMED_MEMORY_MS
    ) {
      this.suspectedMs = nowMs;
      return NOTHING;
    }
    this.confirmedMs = nowMs;
    return { delayMs, fillsQueues: drained.length === 0, etcdDistanceMs: 0 };
  }
}
