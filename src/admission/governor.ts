import type { SeatRange } from '../policy/tenant.ts';
import type { Account } from '../scheduler/account.ts';
import { HEAVY_WIDTH } from '../scheduler/adaptive-limit.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { Company } from './company.ts';
import { ServerGauge, type GaugeHost, type GovernedServer } from './server-gauge.ts';
import { WriteLimit } from './write-limit.ts';

const SPARSE_MEMORY_MS = 2000;
/** Stalled requests hold seats of the server's own, of which people share 49 as it is shipped. */
const SHARED_STALLING_SEATS = 32;
const ALONE_STALLING_SEATS = 256;

/** Sets the scheduler's limits by what the gauges find that the API servers bear together. */
export class Governor implements GaugeHost {
  writesInFlight = 0;
  typicalWidth = 1;
  unpausedDelayMs = 0;
  /** What all servers bear together. */
  seatLimit = 0;
  private gauges: readonly ServerGauge[] = [];
  private readonly writeLimit: WriteLimit;
  private readonly company = new Company();

  constructor(
    private readonly scheduler: Scheduler,
    private range: SeatRange,
    private readonly clock: Clock,
  ) {
    this.writeLimit = new WriteLimit(range);
    this.limitChanged(clock.nowMs());
  }

  get seesOutsideLoad(): boolean {
    return this.gauges.some(({ seats }) => seats.seesOutsideLoad);
  }

  get isNearIdle(): boolean {
    return this.scheduler.seatsInUse <= HEAVY_WIDTH;
  }

  /** How long the cheapest of requests takes just now, at the slowest server. */
  get probeMs(): number {
    let slowestMs = 0;
    for (const { probeMs } of this.gauges) slowestMs = Math.max(slowestMs, probeMs);
    return slowestMs;
  }

  /** Requests sent before this time have since been overtaken by a quick probe at every server. */
  get healthyProbeSentMs(): number {
    if (this.gauges.length === 0) return -Infinity;
    return Math.min(...this.gauges.map((gauge) => gauge.healthyProbeSentMs));
  }

  get writeWidth(): number {
    return this.writeLimit.widthUnder(this.seatLimit);
  }

  get hasQueue(): boolean {
    return this.scheduler.queued > 0;
  }

  get isShortOfSeats(): boolean {
    return this.scheduler.isShortOfSeats;
  }

  /** The server's limit starts low, whatever it was before it left. */
  addServer(server: GovernedServer): void {
    this.gauges = [...this.gauges, new ServerGauge(server, this.range, this.clock, this)];
    this.setRange(this.range);
  }

  removeServer(server: GovernedServer): void {
    this.gauges.find((gauge) => gauge.server === server)?.stop();
    this.gauges = this.gauges.filter((gauge) => gauge.server !== server);
    this.setRange(this.range);
  }

  setRange(range: SeatRange): void {
    const { gauges } = this;
    this.range = range;
    this.writeLimit.setBounds(range);
    const forOne = (seats: number): number => Math.ceil(seats / gauges.length);
    for (const { seats } of gauges)
      seats.bounds = { min: forOne(range.min), max: forOne(range.max) };
    this.limitChanged(this.clock.nowMs());
  }

  /** Called before each submission. `stranger` is the flow, if the tenant's flows are strangers. */
  noteDemand(account: Account, stranger: string, nowMs: number): void {
    this.company.noteDemand(account, stranger, nowMs);
    for (const gauge of this.gauges) gauge.fade(nowMs);
  }

  /** Called as each request takes seats under the limit. */
  noteSeated(width: number): void {
    this.typicalWidth += (width - this.typicalWidth) / 4;
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(nowMs: number): void {
    this.writeLimit.noteInFlight(this.writesInFlight);
    for (const gauge of this.gauges) gauge.noteLoad(nowMs);
  }

  noteReply(account: Account, isWrite: boolean, firstByteMs: number, calmMs: number): void {
    if (isWrite) this.writeLimit.noteWrite(account, firstByteMs - 2 * calmMs);
    else for (const gauge of this.gauges) gauge.noteRead(account, firstByteMs - 3 * calmMs);
  }

  stop(): void {
    for (const gauge of this.gauges) gauge.stop();
  }

  seatsAt(server: GovernedServer): number {
    const { seatsInUse } = this.scheduler;
    if (this.gauges.length <= 1) return seatsInUse;
    let load = 0;
    for (const gauge of this.gauges) load += gauge.server.load;
    return load === 0 ? 0 : (seatsInUse * server.load) / load;
  }

  isProtecting(nowMs: number): boolean {
    return nowMs - this.scheduler.sparseSeenMs < SPARSE_MEMORY_MS;
  }

  windowClosed(probeDelayMs: number, nowMs: number): void {
    this.writeLimit.update(probeDelayMs, this.seatLimit, nowMs);
    const fairLimit = this.scheduler.takeFairLimit();
    if (fairLimit === undefined) return;
    for (const { seats } of this.gauges)
      seats.holdUnder((fairLimit * seats.value) / this.seatLimit, nowMs);
  }

  limitChanged(nowMs: number): void {
    const { gauges, range, scheduler } = this;
    // With no server known to be ready, a few requests still find out.
    let borneSeats = gauges.length === 0 ? HEAVY_WIDTH : 0;
    let withheldSeats = 0;
    for (const { seats, server, isTesting } of gauges) {
      server.seatLimit = isTesting ? 0 : seats.value;
      borneSeats += seats.value;
      withheldSeats += seats.value - server.seatLimit;
    }
    this.seatLimit = Math.min(range.max, Math.max(range.min, borneSeats));
    // Under outside load everything stalls, and a bound would leave tenants worse off than direct.
    const mayStallFreely = this.company.isAlone(scheduler.queued, nowMs) || this.seesOutsideLoad;
    const stallingSeats = mayStallFreely ? ALONE_STALLING_SEATS : SHARED_STALLING_SEATS;
    scheduler.setLimits(Math.max(0, this.seatLimit - withheldSeats), stallingSeats, nowMs);
  }
}
