import type { SeatRange } from '../policy/tenant.ts';
import type { Account } from '../scheduler/account.ts';
import { AdaptiveLimit, NEAR_IDLE_SEATS } from '../scheduler/adaptive-limit.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { CommonDelay, median } from './common-delay.ts';
import { Prober, type Probe } from './prober.ts';

const WINDOW_MS = 250;
/** The delay to aim for while there is someone to protect, and while one tenant is alone. */
const SHARED_TARGET_MS = 8;
const ALONE_TARGET_MS = 25;
const WRITE_TARGET_MS = 25;
/** How long a second tenant or a sparse flow counts as present. */
const COMPANY_MS = 2000;
/** A probe that is delayed by less shows a server that has time for whatever it is asked. */
const HEALTHY_DELAY_MS = 25;
/** Stalled requests hold seats of the server's own, of which people share 49 as it is shipped. */
const SHARED_STALLING_SEATS = 32;
const ALONE_STALLING_SEATS = 256;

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
  private probeDelaysMs: number[] = [];
  private windowStartMs = 0;
  private peakSeats = 0;
  private peakWrites = 0;
  private wasShortOfSeats = false;
  private isStorageSlow = false;
  private lastAccount: Account | undefined;
  private lastAccountMs = -Infinity;
  private otherAccountMs = -Infinity;

  constructor(
    private readonly scheduler: Scheduler,
    range: SeatRange,
    probe: Probe,
    private readonly clock: Clock,
  ) {
    this.seats = new AdaptiveLimit(range);
    this.writes = new AdaptiveLimit(range);
    this.prober = new Prober(probe, clock, {
      isBusy: () => scheduler.queued > 0,
      isNearIdle: () => this.isNearIdle,
      answered: (delayMs, sentMs) => {
        this.probeDelaysMs.push(delayMs);
        if (delayMs < HEALTHY_DELAY_MS) this.healthyProbeSentMs = sentMs;
        this.closeWindow(clock.nowMs());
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
    return this.scheduler.seatsInUse <= NEAR_IDLE_SEATS;
  }

  /** How long the cheapest of requests takes just now. */
  get probeMs(): number {
    return this.prober.latestMs;
  }

  /** While storage is the bottleneck a write is wider, so that fewer fit and reads still do. */
  get writeWidth(): number {
    return this.isStorageSlow ? Math.max(1, Math.round(this.seats.value / this.writes.value)) : 1;
  }

  setRange(range: SeatRange): void {
    this.seats.bounds = this.writes.bounds = range;
    this.apply(this.clock.nowMs());
  }

  /** Called after each submission to the scheduler. */
  noteDemand(account: Account, nowMs: number): void {
    if (account !== this.lastAccount) this.otherAccountMs = this.lastAccountMs;
    this.lastAccount = account;
    this.lastAccountMs = nowMs;
    this.noteLoad();
    if (this.scheduler.queued > 0) this.prober.hurry();
  }

  noteLoad(): void {
    this.peakSeats = Math.max(this.peakSeats, this.scheduler.seatsInUse);
    this.peakWrites = Math.max(this.peakWrites, this.writesInFlight);
    this.wasShortOfSeats ||= this.scheduler.isShortOfSeats;
  }

  /** The probe may be in another priority level than the tenants, and it never writes to etcd. */
  noteReply(
    account: Account,
    isWrite: boolean,
    firstByteMs: number,
    calmFirstByteMs: number,
  ): void {
    if (isWrite) this.writeDelay.add(account, firstByteMs - 2 * calmFirstByteMs);
    else this.readDelay.add(account, firstByteMs - 3 * calmFirstByteMs);
  }

  stop(): void {
    this.prober.stop();
  }

  private closeWindow(nowMs: number): void {
    if (nowMs - this.windowStartMs < WINDOW_MS) return;
    const probeDelayMs = median(this.probeDelaysMs);
    const wasBinding = this.wasShortOfSeats;
    this.seats.update(
      {
        delayMs: Math.max(probeDelayMs, this.readDelay.take() ?? 0),
        targetMs: this.hasCompany(nowMs) ? SHARED_TARGET_MS : ALONE_TARGET_MS,
        peakInFlight: this.peakSeats,
        wasBinding,
      },
      nowMs,
    );
    this.governWrites(probeDelayMs, nowMs);
    this.probeDelaysMs = [];
    this.windowStartMs = nowMs;
    this.peakSeats = this.peakWrites = 0;
    this.wasShortOfSeats = false;
    this.apply(nowMs);
    this.noteLoad();
  }

  private governWrites(probeDelayMs: number, nowMs: number): void {
    const commonMs = this.writeDelay.take();
    if (commonMs === undefined) return;
    const delayMs = Math.max(0, commonMs - probeDelayMs);
    const peakInFlight = this.peakWrites;
    this.writes.update(
      { delayMs, targetMs: WRITE_TARGET_MS, peakInFlight, wasBinding: true },
      nowMs,
    );
    this.isStorageSlow =
      delayMs > WRITE_TARGET_MS || (this.isStorageSlow && this.writes.value < this.seats.value);
  }

  private hasCompany(nowMs: number): boolean {
    return nowMs - Math.max(this.otherAccountMs, this.scheduler.sparseSeenMs) < COMPANY_MS;
  }

  private apply(nowMs: number): void {
    const stallingSeats = this.hasCompany(nowMs) ? SHARED_STALLING_SEATS : ALONE_STALLING_SEATS;
    this.scheduler.setLimits(this.seats.value, stallingSeats, nowMs);
  }
}
