import type { SeatRange } from '../policy/tenant.ts';
import type { Account } from '../scheduler/account.ts';
import { HEAVY_WIDTH } from '../scheduler/adaptive-limit.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { Company } from './company.ts';
import { NO_GROUP, type GroupPart } from './group-part.ts';
import { Pacer } from './pacer.ts';
import { ServerGauge, type GaugeHost, type GovernedServer } from './server-gauge.ts';
import { WriteLimit } from './write-limit.ts';

const SPARSE_MEMORY_MS = 2000;
/** Stalled requests hold seats of the server's own, of which people share 49 as it is shipped. */
const SHARED_STALLING_SEATS = 32;
const ALONE_STALLING_SEATS = 256;
/** By then the other replicas have heard of a test, and their requests have ended. */
const GROUP_DRAINS_MS = 500;
/** About what a group at its lowest limit can add to a probe. */
const UNPAUSED_DELAY_MS = 100;

/**
 * Sets the scheduler's limits by what the gauges find that the API servers bear together. In a
 * replica group the gauges reckon in the group's seats, and the scheduler gets a part of them.
 */
export class Governor implements GaugeHost {
  writesInFlight = 0;
  typicalWidth = 1;
  costliness = 0;
  /** What all servers bear together, from all replicas. */
  groupLimit = 0;
  /** Called when a test for outside load begins or ends, and when a server is lost. */
  onUrgentNews: (() => void) | undefined;
  private group = NO_GROUP;
  /** Only while others wait for the seats that this replica would overdraw. */
  private pacer: Pacer | undefined;
  private testStartedMs: number | undefined;
  private openSeats = 0;
  private stallingSeats = ALONE_STALLING_SEATS;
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

  /** This replica's part. */
  get seatLimit(): number {
    return this.groupLimit * this.group.part;
  }

  /** The limit that this replica would set for its group. */
  get estimate(): number {
    return this.bounded(this.gauges.reduce((sum, { seats }) => sum + seats.limit, 0));
  }

  get hasFoundOutsideLoad(): boolean {
    return this.gauges.some(({ seats }) => seats.seesOutsideLoad);
  }

  get seesOutsideLoad(): boolean {
    return this.group.seesOutsideLoad || this.hasFoundOutsideLoad;
  }

  get isTesting(): boolean {
    return this.testStartedMs !== undefined;
  }

  get isNearIdle(): boolean {
    return this.scheduler.seatsInUse + this.seatsElsewhere <= HEAVY_WIDTH;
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
    return this.writeLimit.widthUnder(this.groupLimit);
  }

  get hasQueue(): boolean {
    return this.scheduler.queued > 0 || this.group.weightElsewhere > 0;
  }

  get isVoter(): boolean {
    return this.group.isVoter;
  }

  get isShortOfSeats(): boolean {
    return this.scheduler.isShortOfSeats || this.group.weightElsewhere > 0;
  }

  get unpausedDelayMs(): number {
    return this.group.isCutOff ? UNPAUSED_DELAY_MS : 0;
  }

  private get seatsElsewhere(): number {
    const { testStartedMs } = this;
    if (testStartedMs !== undefined && this.clock.nowMs() - testStartedMs > GROUP_DRAINS_MS)
      return 0;
    return this.groupLimit * this.group.partHeldElsewhere;
  }

  setGroupPart(group: GroupPart): void {
    this.group = group;
    this.pacer = group.weightElsewhere > 0 ? (this.pacer ?? new Pacer()) : undefined;
    this.limitChanged(this.clock.nowMs());
    if (!group.isVoter) this.adoptGroupLimit();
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
    // Or the next reading would adopt the group's old limit, all of it for the servers that are left.
    this.onUrgentNews?.();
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
  noteSeated(width: number, isWrite: boolean): void {
    this.typicalWidth += (width - this.typicalWidth) / 4;
    this.costliness += ((width > 1 ? 1 : isWrite ? 0.5 : 0) - this.costliness) / 4;
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(nowMs: number): void {
    const { group, pacer, scheduler } = this;
    // The others are taken to write as much for their seats.
    const partHere = Math.max(group.part, 1 - group.partHeldElsewhere);
    this.writeLimit.noteInFlight(this.writesInFlight / partHere);
    if (pacer !== undefined) {
      scheduler.setLimits(pacer.limitFor(this.openSeats), this.stallingSeats, nowMs);
      pacer.note(this.seatLimit, scheduler.seatsInUse, this.typicalWidth, nowMs);
    }
    for (const gauge of this.gauges) gauge.noteLoad(nowMs);
  }

  /** For a tenant that meets no queue here, while other replicas fill the server. */
  noteSparse(nowMs: number): void {
    this.scheduler.sparseSeenMs = nowMs;
  }

  noteReply(account: Account, isWrite: boolean, firstByteMs: number, calmMs: number): void {
    if (isWrite) this.writeLimit.noteWrite(account, firstByteMs - 2 * calmMs);
    else for (const gauge of this.gauges) gauge.noteRead(account, firstByteMs - 3 * calmMs);
  }

  stop(): void {
    for (const gauge of this.gauges) gauge.stop();
  }

  seatsAt(server: GovernedServer): number {
    const { gauges, seatsElsewhere } = this;
    const { seatsInUse } = this.scheduler;
    if (gauges.length <= 1) return seatsInUse + seatsElsewhere;
    let load = 0;
    let borneSeats = 0;
    let borneThere = 0;
    for (const gauge of gauges) {
      load += gauge.server.load;
      borneSeats += gauge.seats.value;
      if (gauge.server === server) borneThere = gauge.seats.value;
    }
    // The other replicas are taken to load each server by its limit, as this one does.
    const elsewhere = (seatsElsewhere * borneThere) / borneSeats;
    return (load === 0 ? 0 : (seatsInUse * server.load) / load) + elsewhere;
  }

  hasSeenSparse(nowMs: number): boolean {
    return nowMs - this.scheduler.sparseSeenMs < SPARSE_MEMORY_MS;
  }

  isProtecting(nowMs: number): boolean {
    return this.group.isProtecting || this.hasSeenSparse(nowMs);
  }

  windowClosed(probeDelayMs: number, nowMs: number): void {
    const { group, groupLimit } = this;
    // A reading shows the limit in force, so the next estimate is one step from that.
    if (group.agreedLimit !== undefined || groupLimit === group.fairLimit) this.adoptGroupLimit();
    this.writeLimit.update(probeDelayMs, groupLimit, nowMs);
    const fairLimit = this.scheduler.takeFairLimit();
    if (fairLimit === undefined || group.fairLimit < Infinity) return;
    for (const { seats } of this.gauges)
      seats.holdUnder((fairLimit * seats.value) / groupLimit, nowMs);
  }

  limitChanged(nowMs: number): void {
    const { gauges, group, scheduler } = this;
    // With no server known to be ready, a few requests still find out.
    let borneSeats = gauges.length === 0 ? HEAVY_WIDTH : 0;
    let withheldSeats = 0;
    for (const { seats, server, isTesting } of gauges) {
      server.seatLimit = isTesting ? 0 : seats.value;
      borneSeats += seats.value;
      withheldSeats += seats.value - server.seatLimit;
    }
    const fairLimit = this.seesOutsideLoad ? Infinity : group.fairLimit;
    this.groupLimit = this.bounded(Math.min(group.agreedLimit ?? borneSeats, fairLimit));
    this.openSeats = group.isPaused ? 0 : this.seatLimit * (1 - withheldSeats / borneSeats);
    const isAlone = group.partHeldElsewhere === 0 && this.company.isAlone(scheduler.queued, nowMs);
    // Under outside load everything stalls, and a bound would leave tenants worse off than direct.
    this.stallingSeats =
      isAlone || this.seesOutsideLoad ? ALONE_STALLING_SEATS : SHARED_STALLING_SEATS;
    if (group !== NO_GROUP) {
      const { weightElsewhere, headroomPart } = group;
      scheduler.setGroupPlace({ groupLimit: this.groupLimit, weightElsewhere, headroomPart });
    }
    const limit = this.pacer?.limitFor(this.openSeats) ?? this.openSeats;
    scheduler.setLimits(limit, this.stallingSeats, nowMs);
    if (withheldSeats > 0 === this.isTesting) return;
    this.testStartedMs = withheldSeats > 0 ? nowMs : undefined;
    this.onUrgentNews?.();
  }

  private adoptGroupLimit(): void {
    const scale = this.groupLimit / this.gauges.reduce((sum, { seats }) => sum + seats.limit, 0);
    for (const { seats } of this.gauges) seats.limit *= scale;
  }

  private bounded(seats: number): number {
    return Math.min(this.range.max, Math.max(this.range.min, seats));
  }
}
