import type { SeatRange } from '../policy/tenant.ts';
import type { Account } from '../scheduler/account.ts';
import { AdaptiveLimit, HEAVY_WIDTH } from '../scheduler/adaptive-limit.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { CommonDelay, median } from './common-delay.ts';
import { OutsideLoadTest } from './outside-load-test.ts';
import { Prober, type Activity, type Probe } from './prober.ts';

const WINDOW_MS = 250;
/** The delay to aim for while there is someone sparse to protect. */
const SPARSE_TARGET_MS = 8;
/** Otherwise a queue inside the server keeps its cores busy, and lets it and etcd batch. */
const THROUGHPUT_TARGET_MS = 60;
const WRITE_TARGET_MS = 35;
const SPARSE_MEMORY_MS = 2000;
/** Even someone who calls rarely must find room in the server. */
const COMPANY_MEMORY_MS = 60_000;
/** A probe that is delayed by less shows a server that has time for whatever it is asked. */
const HEALTHY_DELAY_MS = 25;
const HEALTHY_PROBES = 4;
/** Stalled requests hold seats of the server's own, of which people share 49 as it is shipped. */
const SHARED_STALLING_SEATS = 32;
const ALONE_STALLING_SEATS = 256;
const FADE_INTERVAL_MS = 1000;

/** What has been seen since the limits were last set. */
class Window {
  readonly probeDelaysMs: number[] = [];
  peakSeats = 0;
  peakWrites = 0;
  wasShortOfSeats = false;

  constructor(readonly startMs: number) {}
}

/** Watches the server's health and sets the scheduler's limits by it. */
export class Governor {
  /** Requests sent before this time have since been overtaken by a quick probe. */
  healthyProbeSentMs = -Infinity;
  writesInFlight = 0;
  private readonly seats: AdaptiveLimit;
  private readonly writes: AdaptiveLimit;
  private readonly prober: Prober;
  private readonly readDelay = new CommonDelay();
  private readonly writeDelay = new CommonDelay();
  private readonly outsideLoadTest = new OutsideLoadTest();
  /** Since when no seat has been in use. */
  private drainedMs = Infinity;
  private window = new Window(0);
  private outsideLoadFillsQueues = false;
  private healthyProbes = 0;
  private typicalWidth = 1;
  private isStorageSlow = false;
  private fadedMs = 0;
  private peakSeatsSinceFade = 0;
  private lastAccount: Account | undefined;
  private lastStranger = '';
  private lastDemandMs = -Infinity;
  /** When someone other than the latest caller's tenant last asked. */
  private companyMs = -Infinity;

  constructor(
    private readonly scheduler: Scheduler,
    range: SeatRange,
    probe: Probe,
    private readonly clock: Clock,
  ) {
    this.seats = new AdaptiveLimit(range);
    this.writes = new AdaptiveLimit(range);
    this.prober = new Prober(probe, clock, {
      activity: () => this.activity,
      answered: (delayMs, ownBusyMs, sentMs) => {
        // Even an overloaded server answers the odd probe quickly.
        this.healthyProbes = delayMs < HEALTHY_DELAY_MS ? this.healthyProbes + 1 : 0;
        if (this.healthyProbes >= HEALTHY_PROBES) this.healthyProbeSentMs = sentMs;
        if (!this.outsideLoadTest.isRunning) {
          this.window.probeDelaysMs.push(delayMs);
          this.closeWindow(clock.nowMs());
        } else {
          this.outsideLoadTest.hear(delayMs - ownBusyMs, this.drainedMs <= sentMs);
          this.concludeOutsideLoadTest(clock.nowMs());
        }
      },
      unanswered: () => {
        this.seats.startLow();
        this.apply(clock.nowMs());
      },
    });
    this.apply(clock.nowMs());
  }

  get seatLimit(): number {
    return this.seats.value;
  }

  get seesOutsideLoad(): boolean {
    return this.seats.seesOutsideLoad;
  }

  get isNearIdle(): boolean {
    return this.scheduler.seatsInUse <= HEAVY_WIDTH;
  }

  /** How long the cheapest of requests takes just now. */
  get probeMs(): number {
    return this.prober.latestMs;
  }

  /** While storage is the bottleneck a write is wider, so that fewer fit and reads still do. */
  get writeWidth(): number {
    return this.isStorageSlow ? Math.max(1, Math.round(this.seats.value / this.writes.value)) : 1;
  }

  private get activity(): Activity {
    if (this.scheduler.queued > 0) return 'queuing';
    return this.isNearIdle ? 'idle' : 'loaded';
  }

  setRange(range: SeatRange): void {
    this.seats.bounds = this.writes.bounds = range;
    this.apply(this.clock.nowMs());
  }

  /** Called before each submission. `stranger` is the flow, if the tenant's flows are strangers. */
  noteDemand(account: Account, stranger: string, nowMs: number): void {
    const isSame = account === this.lastAccount && stranger === this.lastStranger;
    if (!isSame) this.companyMs = this.lastDemandMs;
    this.lastAccount = account;
    this.lastStranger = stranger;
    this.lastDemandMs = nowMs;
    this.fade(nowMs);
  }

  /** Called as each request takes seats under the limit. */
  noteSeated(width: number): void {
    this.typicalWidth += (width - this.typicalWidth) / 4;
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(nowMs: number): void {
    this.concludeOutsideLoadTest(nowMs);
    const { window, scheduler } = this;
    this.drainedMs = scheduler.seatsInUse > 0 ? Infinity : Math.min(this.drainedMs, nowMs);
    window.peakSeats = Math.max(window.peakSeats, scheduler.seatsInUse);
    window.peakWrites = Math.max(window.peakWrites, this.writesInFlight);
    window.wasShortOfSeats ||= scheduler.isShortOfSeats;
    this.peakSeatsSinceFade = Math.max(this.peakSeatsSinceFade, scheduler.seatsInUse);
    this.prober.hurry();
  }

  /** The probe may be in another priority level than the tenants, and it never writes to etcd. */
  noteReply(account: Account, isWrite: boolean, firstByteMs: number, calmMs: number): void {
    if (isWrite) this.writeDelay.add(account, firstByteMs - 2 * calmMs);
    else this.readDelay.add(account, firstByteMs - 3 * calmMs);
  }

  stop(): void {
    this.prober.stop();
  }

  private closeWindow(nowMs: number): void {
    const { window } = this;
    if (nowMs - window.startMs < WINDOW_MS) return;
    const probeDelayMs = median(window.probeDelaysMs);
    const readDelayMs = this.readDelay.take() ?? 0;
    // Where outside load fills the server's own queues, tenants need their places in them.
    const mustQueueInside = this.seesOutsideLoad && this.outsideLoadFillsQueues;
    const isProtecting = nowMs - this.scheduler.sparseSeenMs < SPARSE_MEMORY_MS;
    const reading = {
      delayMs: mustQueueInside ? probeDelayMs : Math.max(probeDelayMs, readDelayMs),
      targetMs: isProtecting ? SPARSE_TARGET_MS : THROUGHPUT_TARGET_MS,
      peakInFlight: window.peakSeats,
      // With nobody to protect, trying one more heavy request is no step to be wary of.
      step: isProtecting ? this.typicalWidth : 1,
      wasBinding: window.wasShortOfSeats,
    };
    this.seats.holdUnder(this.scheduler.takeFairLimit(), nowMs);
    this.seats.update(reading, nowMs);
    if (this.seats.isStuck) this.outsideLoadTest.start(reading.delayMs, nowMs);
    this.governWrites(probeDelayMs, nowMs);
    this.window = new Window(nowMs);
    this.fade(nowMs);
    this.apply(nowMs);
    this.noteLoad(nowMs);
  }

  private concludeOutsideLoadTest(nowMs: number): void {
    const finding = this.outsideLoadTest.conclude(nowMs);
    if (finding === undefined) return;
    this.seats.allowForOutsideLoad(finding.delayMs, nowMs);
    this.outsideLoadFillsQueues = finding.fillsQueues;
    this.window = new Window(nowMs);
    this.fadedMs = nowMs;
    this.apply(nowMs);
  }

  private governWrites(probeDelayMs: number, nowMs: number): void {
    const commonMs = this.writeDelay.take();
    if (commonMs === undefined) return;
    const delayMs = Math.max(0, commonMs - probeDelayMs);
    const reading = {
      delayMs,
      targetMs: WRITE_TARGET_MS,
      peakInFlight: this.window.peakWrites,
      step: 1,
      wasBinding: true,
    };
    this.writes.update(reading, nowMs);
    if (this.writes.isStuck) this.writes.allowForOutsideLoad(delayMs, nowMs);
    this.isStorageSlow =
      delayMs > WRITE_TARGET_MS || (this.isStorageSlow && this.writes.value < this.seats.value);
  }

  private fade(nowMs: number): void {
    const spanMs = nowMs - this.fadedMs;
    if (spanMs < FADE_INTERVAL_MS || this.outsideLoadTest.isRunning) return;
    // Any request brings this call about, so a much longer span was silent but for its start.
    const wasSilent = spanMs > 2 * FADE_INTERVAL_MS;
    const { seatsInUse } = this.scheduler;
    this.seats.fade(wasSilent ? seatsInUse : this.peakSeatsSinceFade, spanMs);
    this.fadedMs = nowMs;
    this.peakSeatsSinceFade = seatsInUse;
    this.apply(nowMs);
  }

  private apply(nowMs: number): void {
    const othersWait = this.scheduler.queued > (this.lastAccount?.queued ?? 0);
    const isAlone = !othersWait && nowMs - this.companyMs >= COMPANY_MEMORY_MS;
    // Under outside load everything stalls, and a bound would leave tenants worse off than direct.
    const stallingSeats =
      isAlone || this.seesOutsideLoad ? ALONE_STALLING_SEATS : SHARED_STALLING_SEATS;
    const limit = this.outsideLoadTest.isRunning ? 0 : this.seats.value;
    this.scheduler.setLimits(limit, stallingSeats, nowMs);
  }
}
