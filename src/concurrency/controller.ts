import type { Scheduler } from '../scheduler/scheduler.ts';
import { HEAVY_WIDTH, LEAST_HEADROOM_REQUESTS } from '../scheduler/seats.ts';
import { LEAST_WORKERS } from '../scheduler/shares.ts';
import type { Clock } from '../util/clock.ts';
import { ContentionTracker } from './contention-tracker.ts';
import { NO_GROUP, type GroupPart } from './group-part.ts';
import type { Goal } from './law/law.ts';
import { WriteLimit } from './law/write-limit.ts';
import { Pacer } from './pacer.ts';
import type { ResponseTime } from './sampling/response-slowdown.ts';
import {
  ServerLimiter,
  type LimitedServer,
  type LimiterHost,
  type Load,
} from './server-limiter.ts';
import { WorkClock } from './work-clock.ts';

export const DEFAULT_TARGET_SLOWDOWN = 4;
/** With nobody to protect, a longer queue inside keeps the cores busy, and lets server and etcd batch. */
const LONE_TARGET_MULTIPLE = 8;
/** For this long after it asked, a neighbour's latency is protected. */
const PROTECTED_MS = 2000;
/** Even someone who calls rarely must find room in the server. */
const ROOM_KEPT_MS = 60_000;
/** Stalled requests hold seats of the server's own, of which people share 49 as it is shipped. */
const SHARED_STALLING_SEATS = 32;
const STALLING_PART_OF_LIMIT = 1 / 16;
const ALONE_STALLING_MULTIPLE = 8;
/** By then the other replicas have heard of a drain. */
const GROUP_HEARS_MS = 500;

export interface Settings {
  readonly seats: { readonly min: number; readonly max: number };
  readonly targetSlowdown?: number | undefined;
}

/** What this replica has in flight, at the requests' own widths. */
export interface InFlight extends Omit<Load, 'unseenSeats'> {
  readonly writes: number;
}

/**
 * Sets the scheduler's limits by what the API servers are found to bear together. In a replica
 * group the limiters reckon in the group's seats, and the scheduler gets a part of them.
 */
export class ConcurrencyController implements LimiterHost {
  readonly leastInitialSeats = HEAVY_WIDTH;
  readonly workClock = new WorkClock();
  /** What all servers bear together, from all replicas. */
  groupLimit = 0;
  /** For each tenant, the bound on requests that wait in the server without working. */
  stallingSeats = SHARED_STALLING_SEATS;
  /** So far over the target that whatever is slow in the server is taken to be working, and not stalled. */
  isOverloaded = false;
  isDraining = false;
  /** Called when a drain begins or ends, and when a server is lost. */
  onUrgentChange: (() => void) | undefined;
  private group = NO_GROUP;
  /** Only while others wait for the seats that this replica would overdraw. */
  private pacer: Pacer | undefined;
  private openSeats = 0;
  private width = 1;
  private limiters: readonly ServerLimiter[] = [];
  private readonly writeLimit = new WriteLimit();
  private readonly contention = new ContentionTracker();

  constructor(
    private readonly scheduler: Scheduler,
    private settings: Settings,
    private readonly clock: Clock,
    private readonly inFlight: () => InFlight,
  ) {
    this.apply();
  }

  /** This replica's part. */
  get seatLimit(): number {
    return this.groupLimit * this.group.part;
  }

  /** The limit that this replica would set for its group. */
  get estimate(): number {
    return this.bounded(this.sumOfLimits);
  }

  get hasFoundOutsideLoad(): boolean {
    return this.isVoter && this.limiters.some(({ seesOutsideLoad }) => seesOutsideLoad);
  }

  get seesOutsideLoad(): boolean {
    return this.group.seesOutsideLoad || this.hasFoundOutsideLoad;
  }

  get isIdle(): boolean {
    return this.isIdleBeside(0);
  }

  get allSeats(): number {
    return this.scheduler.allSeats;
  }

  /** What the group holds under the limit, and this replica on headroom. */
  get ownSeats(): number {
    const { inUse, headroomRequests } = this.scheduler.seats;
    return inUse + headroomRequests + this.groupLimit * this.group.partHeldElsewhere;
  }

  get seatsInUse(): number {
    return this.scheduler.seatsInUse;
  }

  get isBinding(): boolean {
    return this.scheduler.isShortOfSeats || this.group.weightElsewhere > 0;
  }

  get isVoter(): boolean {
    return this.group.isVoter;
  }

  get targetSlowdown(): number {
    return this.settings.targetSlowdown ?? DEFAULT_TARGET_SLOWDOWN;
  }

  get writeWidth(): number {
    return this.writeLimit.widthUnder(this.groupLimit);
  }

  private get sumOfLimits(): number {
    return this.limiters.reduce((sum, { state }) => sum + state.limit, 0);
  }

  /** The seats that the servers would bear, if all that is in flight were under the limit. */
  get bearableSeats(): number {
    const { scheduler, workClock, targetSlowdown } = this;
    return this.bounded(((scheduler.allSeats + 1) * targetSlowdown) / workClock.slowdown);
  }

  isIdleBeside(seats: number): boolean {
    const seatsElsewhere = this.groupLimit * this.group.partHeldElsewhere;
    const { all, parked } = this.scheduler.seats;
    return all + parked + seatsElsewhere - seats <= LEAST_WORKERS;
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.apply();
  }

  /** Load that was beyond the limit has come under it, so the floor may have gone. */
  remeasure(): void {
    for (const limiter of this.limiters) if (limiter.state.floor.slowdown > 1) limiter.drainSoon();
  }

  setGroupPart(group: GroupPart): void {
    // All replicas are drained anyway, so this one takes its own look.
    if (group.isPaused && !this.group.isPaused && !this.isDraining) this.remeasure();
    this.group = group;
    this.pacer = group.weightElsewhere > 0 ? (this.pacer ?? new Pacer()) : undefined;
    this.apply();
    if (!group.isVoter) this.adoptGroupLimit();
  }

  /** The server's limit starts low, whatever it was before it left. */
  addServer(server: LimitedServer): void {
    this.limiters = [...this.limiters, new ServerLimiter(server, this.clock, this)];
    this.apply();
  }

  removeServer(server: LimitedServer): void {
    this.limiters.find((limiter) => limiter.server === server)?.stop();
    this.limiters = this.limiters.filter((limiter) => limiter.server !== server);
    this.apply();
    // Or the next sample would adopt the group's old limit, all of it for the servers that are left.
    this.onUrgentChange?.();
  }

  /** `caller` is the tenant, or the flow if the tenant's flows are strangers to each other. */
  noteDemand(caller: string, doOthersWait: boolean, nowMs: number): void {
    this.contention.noteDemand(caller, doOthersWait, nowMs);
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(nowMs: number): void {
    const { pacer, scheduler } = this;
    if (pacer !== undefined) {
      scheduler.setLimit(pacer.limitFor(this.openSeats), nowMs);
      pacer.note(this.seatLimit, scheduler.seatsInUse, this.width, nowMs);
    }
    for (const limiter of this.limiters) limiter.noteLoad();
  }

  /** Called every few milliseconds while anything runs or waits. */
  tick(nowMs: number): void {
    this.workClock.follow(this.limiters, nowMs);
    this.isOverloaded = this.limiters.every(({ isOverloaded }) => isOverloaded);
    this.noteLoad(nowMs);
  }

  /** For a tenant that meets no queue here, while other replicas fill the server. */
  noteSparse(nowMs: number): void {
    this.scheduler.sparseSeenMs = nowMs;
  }

  /** `time` is missing if the server was too busy to serve the request. */
  noteResponse(tenant: object, isWrite: boolean, time: ResponseTime | undefined): void {
    if (!isWrite) for (const { reads } of this.limiters) reads.add(tenant, time);
    // A write fails for reasons of its own, such as a broken webhook or a disruption budget.
    else if (time) this.writeLimit.responses.add(tenant, time);
  }

  hasNeighbour(nowMs: number): boolean {
    return nowMs - Math.max(this.scheduler.sparseSeenMs, this.contention.sharedMs) < PROTECTED_MS;
  }

  stop(): void {
    for (const limiter of this.limiters) limiter.stop();
  }

  goal(): Omit<Goal, 'initialSeats'> {
    const { group, settings, limiters } = this;
    const { min, max } = settings.seats;
    const isProtecting = group.isProtecting || this.hasNeighbour(this.clock.nowMs());
    const targetSlowdown = this.targetSlowdown * (isProtecting ? 1 : LONE_TARGET_MULTIPLE);
    return {
      targetSlowdown,
      hasFasterServer:
        limiters.length > 1 && limiters.some(({ state }) => state.floor.slowdown <= targetSlowdown),
      minSeats: min / limiters.length,
      maxSeats: max / limiters.length,
      // Replicas that cannot be seen to pause would be taken for outside load.
      mayDrain:
        min < max && group.isVoter && !group.isCutOff && group.seatsInUseElsewhere !== undefined,
    };
  }

  loadAt(server: LimitedServer): Load {
    const { limiters, groupLimit, group } = this;
    const here = this.inFlight();
    const reported = this.isDraining ? group.seatsInUseElsewhere : undefined;
    const elsewhere = reported ?? groupLimit * group.partHeldElsewhere;
    const allLoad = limiters.reduce((sum, limiter) => sum + limiter.server.load, 0);
    const part =
      limiters.length === 1 ? 1 : allLoad === 0 ? 1 / limiters.length : server.load / allLoad;
    if (here.seats > 0) this.width = here.width;
    return {
      seats: (here.seats + elsewhere) * part,
      allSeats: (here.allSeats + elsewhere) * part,
      unlimitedSeats: here.unlimitedSeats * part,
      unseenSeats: elsewhere > 0 ? LEAST_HEADROOM_REQUESTS : 0,
      width: this.width,
      latencyMs: here.latencyMs + (group.partHeldElsewhere > 0 ? GROUP_HEARS_MS : 0),
    };
  }

  /** A sample shows the limit in force, so the next estimate is one step from that. */
  beforeSample(): void {
    if (this.group.agreedLimit !== undefined) this.adoptGroupLimit();
  }

  afterSample(probeSlowdown: number): void {
    const { group, groupLimit: seatLimit } = this;
    // The others are taken to write as much for their seats.
    const writes = this.inFlight().writes / Math.max(group.part, 1 - group.partHeldElsewhere);
    const atMs = this.clock.nowMs();
    // Only the slowest writes are left in a drain, and they say nothing of the rest.
    if (this.isDraining || group.isPaused) this.writeLimit.responses.clear();
    else this.writeLimit.update({ atMs, writes, probeSlowdown, seatLimit }, this.goal());
    this.apply();
  }

  private apply(): void {
    const { limiters, group, scheduler, workClock } = this;
    const nowMs = this.clock.nowMs();
    workClock.follow(limiters, nowMs);
    // With no server known to be ready, a few requests still find out.
    const borneSeats = limiters.length === 0 ? HEAVY_WIDTH : this.sumOfLimits;
    this.groupLimit = Math.round(this.bounded(group.agreedLimit ?? borneSeats));
    let withheldSeats = 0;
    for (const { state, server, isDraining } of limiters) {
      server.seatLimit = isDraining ? 0 : Math.max(1, Math.round(state.limit));
      if (isDraining) withheldSeats += state.limit;
    }
    this.openSeats = group.isPaused ? 0 : this.seatLimit * (1 - withheldSeats / borneSeats);
    const isAlone =
      group.partHeldElsewhere === 0 && nowMs - this.contention.sharedMs > ROOM_KEPT_MS;
    // Under outside load a tight bound would leave tenants worse off than direct.
    this.stallingSeats =
      Math.max(SHARED_STALLING_SEATS, this.groupLimit * STALLING_PART_OF_LIMIT) *
      (isAlone || this.seesOutsideLoad ? ALONE_STALLING_MULTIPLE : 1);
    // More in flight helps a quiet tenant at a slow server, but not at one that has stopped.
    const answered = Math.max(1, ...limiters.map(({ probeSlowdown }) => probeSlowdown));
    scheduler.setCapacity({
      groupLimit: this.groupLimit,
      stallingSeats: this.stallingSeats,
      slowdown: workClock.slowdown,
      transitMs: workClock.transitMs,
      latencyMultiple: (workClock.transitMs / workClock.serviceMs + answered) / this.targetSlowdown,
      weightElsewhere: group.weightElsewhere,
      headroomPart: group.headroomPart,
    });
    scheduler.setLimit(this.pacer?.limitFor(this.openSeats) ?? this.openSeats, nowMs);
    if (withheldSeats > 0 === this.isDraining) return;
    this.isDraining = withheldSeats > 0;
    this.onUrgentChange?.();
  }

  private adoptGroupLimit(): void {
    const scale = this.groupLimit / this.sumOfLimits;
    for (const limiter of this.limiters)
      limiter.state = { ...limiter.state, limit: limiter.state.limit * scale };
  }

  private bounded(seats: number): number {
    const { min, max } = this.settings.seats;
    return Math.min(max, Math.max(min, seats));
  }
}
