import type { Clock } from '../scheduler/clock.ts';

/** Sends the fixed, cheap request, and reports once whether the server answered it. */
export type Probe = (done: (isAnswered: boolean) => void) => void;

/** Each probe is a line in someone's audit log, so they are frequent only while requests wait. */
const BUSY_INTERVAL_MS = 50;
const IDLE_INTERVAL_MS = 10_000;
/** The first probes open a connection and run cold code, so a few follow each other closely. */
const FIRST_PROBES = 8;
/** How far a slower probe near idle raises the idle time. A faster one replaces it. */
const IDLE_RISE = 0.02;

export interface ProberHost {
  isBusy(): boolean;
  isNearIdle(): boolean;
  /** `delayMs` is how much longer than the idle time the probe took. */
  answered(delayMs: number, sentMs: number): void;
  unanswered(): void;
}

/** Judges the server by one probe at a time, since tenants' latencies mostly show what they ask for. */
export class Prober {
  private idleMs = Infinity;
  private answers = 0;
  private lastEndedMs = -Infinity;
  private cancelTimer: (() => void) | undefined;
  private isHurried = false;
  private isStopped = false;
  /** When the probe that is under way left. */
  pendingSinceMs: number | undefined;
  latestMs = 0;

  constructor(
    private readonly probe: Probe,
    private readonly clock: Clock,
    private readonly host: ProberHost,
  ) {
    this.schedule();
  }

  /** Requests have begun to wait. */
  hurry(): void {
    if (!this.isHurried && this.pendingSinceMs === undefined) this.schedule();
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
  }

  private schedule(): void {
    this.cancelTimer?.();
    if (this.isStopped) return;
    this.isHurried = this.host.isBusy() || (this.answers > 0 && this.answers < FIRST_PROBES);
    const dueMs = this.lastEndedMs + (this.isHurried ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS);
    this.cancelTimer = this.clock.after(Math.max(0, dueMs - this.clock.nowMs()), () => this.send());
  }

  private send(): void {
    const sentMs = (this.pendingSinceMs = this.clock.nowMs());
    const wasNearIdle = this.host.isNearIdle();
    this.probe((isAnswered) => {
      this.pendingSinceMs = undefined;
      this.lastEndedMs = this.clock.nowMs();
      if (isAnswered) this.learn(sentMs, wasNearIdle && !this.host.isBusy());
      else this.host.unanswered();
      this.schedule();
    });
  }

  private learn(sentMs: number, isIdle: boolean): void {
    this.answers++;
    this.latestMs = this.lastEndedMs - sentMs;
    if (this.latestMs < this.idleMs) this.idleMs = this.latestMs;
    else if (isIdle) this.idleMs += Math.min(this.latestMs - this.idleMs, this.idleMs * IDLE_RISE);
    this.host.answered(this.latestMs - this.idleMs, sentMs);
  }
}
