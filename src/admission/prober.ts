import type { Clock } from '../scheduler/clock.ts';

/**
 * Sends the fixed, cheap request, and reports once: for how much of the wait the proxy itself was
 * busy, or nothing if the server is down. If `isCached`, the server answers without asking etcd.
 */
export type Probe = (
  done: (answer: { readonly ownBusyMs: number } | undefined) => void,
  isCached: boolean,
) => void;

/** `queuing`: requests wait. `loaded`: none does, but enough are in flight to slow the server. */
export type Activity = 'queuing' | 'loaded' | 'idle';

/** Each probe is a line in someone's audit log, so they are frequent only while requests wait. */
const PAUSE_MS: Readonly<Record<Activity, number>> = { queuing: 50, loaded: 500, idle: 10_000 };
/** The first probes open a connection and run cold code, so a few follow each other closely. */
const FIRST_PROBES = 8;
/** How far a slower probe near idle raises the idle time. A faster one replaces it. */
const IDLE_RISE = 0.02;
/** Our own load can hide that etcd is near again, so a distance is dropped and found anew. */
const DISTANCE_LAPSES_MS = 30_000;

export interface ProberHost {
  activity(): Activity;
  needsCachedProbe(): boolean;
  /** `delayMs` is how much longer than the idle time the probe took. */
  answered(delayMs: number, ownBusyMs: number, sentMs: number): void;
  /** Here `delayMs` leaves out the time for which the proxy was busy. */
  answeredFromCache(delayMs: number): void;
  unanswered(): void;
}

/** Judges the server by one probe at a time, since tenants' latencies mostly show what they ask for. */
export class Prober {
  latestMs = 0;
  private idleMs = Infinity;
  private distanceMs = 0;
  private distanceLapsesMs = 0;
  private answers = 0;
  private lastEndedMs = -Infinity;
  /** The pause that the timer was set for; 0 while a probe is under way. */
  private pauseMs = 0;
  private cancelTimer: (() => void) | undefined;
  private isStopped = false;

  constructor(
    private readonly probe: Probe,
    private readonly clock: Clock,
    private readonly host: ProberHost,
  ) {
    this.schedule();
  }

  /** Brings the next probe forward if the activity has grown. */
  hurry(): void {
    if (PAUSE_MS[this.host.activity()] < this.pauseMs) this.schedule();
  }

  /** Leaves this much more out of every delay for a while. */
  addDistance(distanceMs: number): void {
    if (distanceMs === 0) return;
    this.distanceMs += distanceMs;
    this.distanceLapsesMs = this.clock.nowMs() + DISTANCE_LAPSES_MS;
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
  }

  private schedule(): void {
    this.cancelTimer?.();
    if (this.isStopped) return;
    const isStarting = this.answers > 0 && this.answers < FIRST_PROBES;
    this.pauseMs = PAUSE_MS[isStarting ? 'queuing' : this.host.activity()];
    const delayMs = Math.max(0, this.lastEndedMs + this.pauseMs - this.clock.nowMs());
    this.cancelTimer = this.clock.after(delayMs, () => this.send());
  }

  private send(): void {
    const sentMs = this.clock.nowMs();
    const wasIdle = this.host.activity() === 'idle';
    const isCached = this.host.needsCachedProbe();
    this.pauseMs = 0;
    this.probe((answer) => {
      this.lastEndedMs = this.clock.nowMs();
      if (answer === undefined) this.host.unanswered();
      else if (isCached)
        this.host.answeredFromCache(this.lastEndedMs - sentMs - this.idleMs - answer.ownBusyMs);
      else this.learn(sentMs, answer.ownBusyMs, wasIdle);
      this.schedule();
    }, isCached);
  }

  private learn(sentMs: number, ownBusyMs: number, wasIdle: boolean): void {
    this.answers++;
    this.latestMs = this.lastEndedMs - sentMs;
    if (this.latestMs < this.idleMs) this.idleMs = this.latestMs;
    else if (wasIdle) this.idleMs = Math.min(this.latestMs, this.idleMs * (1 + IDLE_RISE));
    const delayMs = this.latestMs - this.idleMs;
    if (delayMs < this.distanceMs / 2 || sentMs > this.distanceLapsesMs) this.distanceMs = 0;
    this.host.answered(Math.max(0, delayMs - this.distanceMs), ownBusyMs, sentMs);
  }
}
