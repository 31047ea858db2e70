import type { Clock } from '../../util/clock.ts';

/**
 * `refused`: a quick 4xx, as for a proxy that may not read the object. `overloaded`: a 429.
 * `failed`: a 5xx or a time-out. `down`: no connection.
 */
export type ProbeOutcome = 'served' | 'refused' | 'overloaded' | 'failed' | 'down';

export interface Probes {
  /** Sends one fixed, cheap request, and calls back once, with how long this process was busy meanwhile. */
  probe(done: (outcome: ProbeOutcome, ownBusyMs?: number) => void): void;
  /** Sends an HTTP/2 PING, which takes no work. It calls back only if that is answered. */
  ping(done: () => void): void;
}

/** So many probes, each this long after the one before. */
export interface Cadence {
  readonly probes: number;
  readonly gapMs: number;
}

export interface Round {
  readonly probes: {
    readonly outcome: ProbeOutcome;
    readonly tookMs: number;
    readonly ownBusyMs: number;
  }[];
  readonly pingsMs: number[];
}

export interface SamplerHost {
  cadence(): Cadence;
  probing(): void;
  roundEnded(round: Round): void;
}

/** Probes one server in rounds. The next begins when all of a round's probes have ended. */
export class Sampler {
  private pingsMs: number[] = [];
  private readonly unanswered = new Set<{ readonly sentMs: number }>();
  private latestMs = 0;
  private lastSentMs = -Infinity;
  /** That of the round which is waiting to begin. */
  private awaitedGapMs = 0;
  private cancelTimer: (() => void) | undefined;
  private isStopped = false;

  constructor(
    private readonly server: Probes,
    private readonly clock: Clock,
    private readonly host: SamplerHost,
  ) {}

  /** Of the round that is under way: the latest probe's time, or the wait so far if that is longer. */
  get waitingMs(): number {
    const [oldest] = this.unanswered;
    return Math.max(this.latestMs, oldest ? this.clock.nowMs() - oldest.sentMs : 0);
  }

  /** Plans the next round. */
  start(): void {
    this.cancelTimer?.();
    if (this.isStopped) return;
    const cadence = this.host.cadence();
    this.awaitedGapMs = cadence.gapMs;
    this.sendInTurn(cadence, [], cadence.probes);
  }

  /** Brings the next round forward if the cadence has quickened. */
  hurry(): void {
    if (this.awaitedGapMs > 0 && this.host.cadence().gapMs < this.awaitedGapMs) this.start();
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
  }

  private sendInTurn(cadence: Cadence, probes: Round['probes'], unsent: number): void {
    const { clock, server, host } = this;
    const delayMs = Math.max(0, this.lastSentMs + cadence.gapMs - clock.nowMs());
    this.cancelTimer = clock.after(delayMs, () => {
      const sent = { sentMs: clock.nowMs() };
      this.lastSentMs = sent.sentMs;
      this.awaitedGapMs = 0;
      this.unanswered.add(sent);
      if (unsent > 1) this.sendInTurn(cadence, probes, unsent - 1);
      host.probing();
      server.ping(() => this.pingsMs.push(clock.nowMs() - sent.sentMs));
      server.probe((outcome, ownBusyMs = 0) => {
        this.unanswered.delete(sent);
        this.latestMs = clock.nowMs() - sent.sentMs;
        probes.push({ outcome, tookMs: this.latestMs, ownBusyMs });
        if (probes.length < cadence.probes || this.isStopped) return;
        this.latestMs = 0;
        host.roundEnded({ probes, pingsMs: this.pingsMs.splice(0) });
        this.start();
      });
    });
  }
}
