import type { Account } from '../scheduler/account.ts';
import { AdaptiveLimit, HEAVY_WIDTH, type Bounds } from '../scheduler/adaptive-limit.ts';
import type { Clock } from '../scheduler/clock.ts';
import { CommonDelay, median } from './common-delay.ts';
import { OutsideLoadTest } from './outside-load-test.ts';
import { Prober, type Activity, type Probe } from './prober.ts';

const WINDOW_MS = 250;
/** The delay to aim for while there is someone sparse to protect from light reads. */
const SPARSE_TARGET_MS = 8;
/** Writes and heavy requests wait on etcd or on the relay, so under that they leave cores idle. */
const SPARSE_COSTLY_TARGET_MS = 16;
/** With nobody to protect, a queue inside keeps the cores busy, and lets server and etcd batch. */
const THROUGHPUT_TARGET_MS = 60;
/** A probe that is delayed by less shows a server that has time for whatever it is asked. */
const HEALTHY_DELAY_MS = 25;
const HEALTHY_PROBES = 4;
const FADE_INTERVAL_MS = 1000;

/** An API server that is ready for requests. */
export interface GovernedServer {
  readonly probe: Probe;
  /** What this process has in flight there, in any unit that all servers share. */
  readonly load: number;
  /** Written by its gauge: the seats that it bears. 0 for the moment of a test of outside load. */
  seatLimit: number;
}

/** What a gauge knows of the load on its server, and whom it tells of its findings. */
export interface GaugeHost {
  /** The seats in use at that server, by every replica. */
  seatsAt(server: GovernedServer): number;
  /** Whether requests wait, at any replica. */
  readonly hasQueue: boolean;
  /** False if other replicas find the limit, so that frequent probes and tests would be wasted. */
  readonly isVoter: boolean;
  /** The delay that other replicas may cause, when they cannot be asked to pause for a test. */
  readonly unpausedDelayMs: number;
  /** Whether a higher limit would start something. */
  readonly isShortOfSeats: boolean;
  /** What one more typical request adds to the seats in use. */
  readonly typicalWidth: number;
  /** Of the latest requests: 0 if they were light reads, 0.5 if light writes, 1 if heavy. */
  readonly costliness: number;
  /** Whether someone sparse has been seen lately. */
  isProtecting(nowMs: number): boolean;
  windowClosed(probeDelayMs: number, nowMs: number): void;
  limitChanged(nowMs: number): void;
}

/** What has been seen since the limit was last set. */
class Window {
  readonly probeDelaysMs: number[] = [];
  peakSeats = 0;
  wasShortOfSeats = false;

  constructor(readonly startMs: number) {}
}

/** Probes one API server, and finds how many seats it bears. */
export class ServerGauge {
  /** Requests sent before this time have since been overtaken by a quick probe. */
  healthyProbeSentMs = -Infinity;
  readonly seats: AdaptiveLimit;
  private readonly prober: Prober;
  private readonly readDelay = new CommonDelay();
  private readonly outsideLoadTest = new OutsideLoadTest();
  /** Since when no seat has been in use. */
  private drainedMs = Infinity;
  private window = new Window(0);
  private outsideLoadFillsQueues = false;
  private healthyProbes = 0;
  private fadedMs = 0;
  private peakSeatsSinceFade = 0;

  constructor(
    readonly server: GovernedServer,
    bounds: Bounds,
    private readonly clock: Clock,
    private readonly host: GaugeHost,
  ) {
    this.seats = new AdaptiveLimit(bounds);
    this.prober = new Prober(server.probe, clock, {
      activity: () => this.activity,
      needsCachedProbe: () => this.outsideLoadTest.needsCachedProbe,
      answered: (delayMs, ownBusyMs, sentMs) => this.hearProbe(delayMs, ownBusyMs, sentMs),
      answeredFromCache: (delayMs) => {
        this.outsideLoadTest.hearCached(delayMs - host.unpausedDelayMs);
        this.concludeOutsideLoadTest(clock.nowMs());
      },
      unanswered: () => {
        this.seats.startLow();
        host.limitChanged(clock.nowMs());
      },
    });
  }

  /** While this holds, nothing should be sent to the server. */
  get isTesting(): boolean {
    return this.outsideLoadTest.isRunning;
  }

  /** How long the cheapest of requests takes just now. */
  get probeMs(): number {
    return this.prober.latestMs;
  }

  private get activity(): Activity {
    const { host } = this;
    if (host.hasQueue) return host.isVoter ? 'queuing' : 'loaded';
    return host.seatsAt(this.server) <= HEAVY_WIDTH ? 'idle' : 'loaded';
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(nowMs: number): void {
    this.concludeOutsideLoadTest(nowMs);
    const { window, host } = this;
    const seatsInUse = host.seatsAt(this.server);
    this.drainedMs = seatsInUse > 0 ? Infinity : Math.min(this.drainedMs, nowMs);
    window.peakSeats = Math.max(window.peakSeats, seatsInUse);
    window.wasShortOfSeats ||= host.isShortOfSeats;
    this.peakSeatsSinceFade = Math.max(this.peakSeatsSinceFade, seatsInUse);
    this.prober.hurry();
  }

  /** The probe may be in another priority level than the tenants, so their replies count too. */
  noteRead(account: Account, delayMs: number): void {
    this.readDelay.add(account, delayMs);
  }

  /** Called before each submission, so that a flood does not find an old limit wide open. */
  fade(nowMs: number): void {
    const spanMs = nowMs - this.fadedMs;
    if (spanMs < FADE_INTERVAL_MS || this.isTesting) return;
    // Any request brings this call about, so a much longer span was silent but for its start.
    const wasSilent = spanMs > 2 * FADE_INTERVAL_MS;
    const seatsInUse = this.host.seatsAt(this.server);
    this.seats.fade(wasSilent ? seatsInUse : this.peakSeatsSinceFade, spanMs);
    this.fadedMs = nowMs;
    this.peakSeatsSinceFade = seatsInUse;
    this.host.limitChanged(nowMs);
  }

  stop(): void {
    this.prober.stop();
  }

  private hearProbe(delayMs: number, ownBusyMs: number, sentMs: number): void {
    // Even an overloaded server answers the odd probe quickly.
    this.healthyProbes = delayMs < HEALTHY_DELAY_MS ? this.healthyProbes + 1 : 0;
    if (this.healthyProbes >= HEALTHY_PROBES) this.healthyProbeSentMs = sentMs;
    if (this.isTesting) {
      this.outsideLoadTest.hear({
        delayMs: delayMs - this.host.unpausedDelayMs,
        ownBusyMs,
        wasDrained: this.drainedMs <= sentMs,
      });
      this.concludeOutsideLoadTest(this.clock.nowMs());
    } else {
      this.window.probeDelaysMs.push(delayMs);
      this.closeWindow(this.clock.nowMs());
    }
  }

  private closeWindow(nowMs: number): void {
    const { window, host, seats } = this;
    if (nowMs - window.startMs < WINDOW_MS) return;
    const probeDelayMs = median(window.probeDelaysMs);
    const readDelayMs = this.readDelay.take() ?? 0;
    // Where outside load fills the server's own queues, tenants need their places in them.
    const mustQueueInside = seats.seesOutsideLoad && this.outsideLoadFillsQueues;
    const isProtecting = host.isProtecting(nowMs);
    const sparseTargetMs =
      SPARSE_TARGET_MS + host.costliness * (SPARSE_COSTLY_TARGET_MS - SPARSE_TARGET_MS);
    const reading = {
      delayMs: mustQueueInside ? probeDelayMs : Math.max(probeDelayMs, readDelayMs),
      targetMs: isProtecting ? sparseTargetMs : THROUGHPUT_TARGET_MS,
      peakInFlight: window.peakSeats,
      // With nobody to protect, trying one more heavy request is no step to be wary of.
      step: isProtecting ? host.typicalWidth : 1,
      wasBinding: window.wasShortOfSeats,
    };
    host.windowClosed(probeDelayMs, nowMs);
    seats.update(reading, nowMs);
    if (seats.isStuck && host.isVoter) this.outsideLoadTest.start(reading.delayMs, nowMs);
    this.window = new Window(nowMs);
    this.fade(nowMs);
    host.limitChanged(nowMs);
    this.noteLoad(nowMs);
  }

  private concludeOutsideLoadTest(nowMs: number): void {
    const finding = this.outsideLoadTest.conclude(nowMs);
    if (finding === undefined) return;
    this.prober.addDistance(finding.etcdDistanceMs);
    this.seats.allowForOutsideLoad(finding.delayMs, nowMs);
    this.outsideLoadFillsQueues = finding.fillsQueues;
    this.window = new Window(nowMs);
    this.fadedMs = nowMs;
    this.host.limitChanged(nowMs);
  }
}
