import { Account, type Ancestor, type Terms } from './node.ts';
import type { Ceiling } from './seat-quota.ts';
import type { Claim, RunningPlace, ShedReason } from './queued-request.ts';
import { Headroom } from './headroom.ts';
import { Seats } from './seats.ts';
import { Shares } from './shares.ts';
import { Waiting } from './waiting.ts';

export interface SchedulerOptions {
  readonly limit: number;
  readonly maxQueued: number;
  /** The weight of a divided account's own jobs beside its members. */
  readonly remainderShares: number;
  /** Random and secret: see `dealHand`. */
  readonly salt: number;
}

/** What the servers bear, and this scheduler's place among the replicas that share it. */
export interface Capacity {
  /** The seats of the whole group, which shares are measured against. */
  readonly groupLimit: number;
  /** Bounds, for each tenant, the jobs in the server that tend to stall there. */
  readonly stallingSeats: number;
  /** Of a light job inside the server, and its time on the way there and back. */
  readonly slowdown: number;
  readonly transitMs: number;
  /** How many times longer a light job takes than it would in a server next door, under the limit. */
  readonly latencyMultiple: number;
  /** The shares of the top accounts that wait at other replicas. */
  readonly weightElsewhere: number;
  /** The part of the group's headroom that is used here. */
  readonly headroomPart: number;
}

/**
 * Decides which job starts when. A job starts while any seat is free, however wide it is, so a
 * wide job neither starves nor leaves seats idle; the limit is overdrawn by less than one width.
 */
export class Scheduler {
  /** When a sparse tenant or flow last met a full server. */
  sparseSeenMs = -Infinity;
  readonly seats = new Seats();
  readonly shares = new Shares(this.seats);
  private isDispatching = false;
  private readonly headroom = new Headroom(this.shares, this.seats);
  private readonly waiting: Waiting;

  constructor(private readonly options: SchedulerOptions) {
    this.waiting = new Waiting(this.shares, options.salt);
    this.setLimit(options.limit, 0);
  }

  get seatsInUse(): number {
    return this.seats.inUse;
  }

  /** With those on headroom and the exempt ones. */
  get allSeats(): number {
    return this.seats.all;
  }

  get queued(): number {
    return this.waiting.length;
  }

  /** Whether a higher limit would start something. */
  get isShortOfSeats(): boolean {
    return this.shares.order.first !== undefined;
  }

  setLimit(limit: number, nowMs: number): void {
    this.seats.limit = limit;
    this.shares.setCapacity(Math.max(limit, this.seats.groupLimit), nowMs);
    this.dispatch(nowMs);
  }

  /** Call `setLimit` after it. */
  setCapacity(capacity: Capacity): void {
    const { seats } = this;
    seats.groupLimit = capacity.groupLimit;
    seats.latencyMultiple = capacity.latencyMultiple;
    seats.slowdown = capacity.slowdown;
    seats.transitMs = capacity.transitMs;
    seats.headroomPart = capacity.headroomPart;
    this.shares.weightElsewhere = capacity.weightElsewhere;
    this.waiting.setMaxStallingSeats(capacity.stallingSeats);
  }

  /** What waits keeps its place. Call `dispatch` after the last change. */
  setTerms(account: Account, terms: Terms, maxSeats: number): void {
    this.shares.setTerms(account, terms);
    account.queues.reshard(terms);
    account.division?.remainder.queues.reshard(terms);
    account.ceiling.limit = maxSeats;
    this.waiting.unblock(account.ceiling);
    this.waiting.refreshSidings(account);
  }

  /** A member has a part of its parent's share. It is forgotten once nothing refers to it. */
  addMember(parent: Account, terms: Terms, ceiling: Ceiling): Account {
    if (parent.division === undefined) this.waiting.divide(parent, this.options.remainderShares);
    for (let above: Ancestor = parent; above; above = above.parent)
      above.hasGuests ||= !ceiling.isWithin(above.ceiling);
    this.waiting.unblock(parent.ceiling);
    return new Account(terms, ceiling, parent);
  }

  /** Whether the job is light, and its tenant's light jobs use well under its share. */
  isSparse({ account, job }: Claim, nowMs: number): boolean {
    return job.kind !== 'heavy' && this.headroom.isSparse(account.top, job, nowMs);
  }

  submit(claim: Claim, nowMs: number): void {
    this.waiting.route(claim);
    const place = this.placeOnArrival(claim, nowMs);
    if (place !== undefined) this.start(claim, place, nowMs);
    else {
      this.waiting.add(claim);
      this.startSparseBacklog(claim.account, nowMs);
    }
    if (this.queued > this.options.maxQueued)
      this.shed(this.waiting.claimToShed(claim, undefined), 'proxy-full');
    this.dispatch(nowMs);
  }

  /** Sheds one job for `arriving`, with which too many wait under its ceiling in `account`. */
  shedOverflow(arriving: Claim, account: Account, nowMs: number): void {
    const chosen = this.waiting.claimToShed(arriving, account);
    const { ceiling } = account;
    this.shed(chosen.account.ceiling.isWithin(ceiling) ? chosen : arriving, 'queue-full');
    this.dispatch(nowMs);
  }

  shedExpired(nowMs: number): void {
    for (const claim of this.waiting.expired(nowMs)) this.shed(claim, 'time-out');
    this.dispatch(nowMs);
  }

  /** The one exit, from any place. A job that has run is charged `costSeatMs` in all. */
  finish(claim: Claim, costSeatMs: number, nowMs: number): void {
    if (claim.place === 'done') return;
    if (claim.place === 'waiting') this.waiting.remove(claim);
    else if (claim.place !== 'new') {
      this.shares.settle(claim, costSeatMs, nowMs);
      this.seats.vacate(claim);
      this.waiting.setStallingSeats(claim, 0);
    }
    claim.place = 'done';
    this.waiting.unblock(claim.account.ceiling);
    this.dispatch(nowMs);
  }

  /** A running job has turned out bigger than its estimate: it takes seats under the limit. */
  widen(claim: Claim, seats: number, nowMs: number): void {
    if (seats <= claim.seats || claim.isParked) return;
    this.shares.noteHeld(claim, nowMs);
    this.seats.vacate(claim);
    this.seats.occupy(claim, claim.place === 'unseated' ? 'unseated' : 'seated', seats);
  }

  /** Frees the seats of a job that waits in the server without working, if the caps allow. */
  park(claim: Claim, nowMs: number): boolean {
    if (claim.place !== 'seated' && claim.place !== 'headroom') return false;
    if (!this.seats.hasParkingFor(claim)) return false;
    this.shares.noteHeld(claim, nowMs);
    this.seats.park(claim);
    this.waiting.setStallingSeats(claim, claim.job.stallingSeats);
    this.dispatch(nowMs);
    return true;
  }

  dispatch(nowMs: number): void {
    // A job may finish inside `started`; the loop that is running then picks up its seats.
    if (this.isDispatching) return;
    this.isDispatching = true;
    try {
      while (this.dispatchNext(nowMs));
    } finally {
      this.isDispatching = false;
    }
  }

  private dispatchNext(nowMs: number): boolean {
    const { shares, waiting } = this;
    const claim = (shares.exemptOrder.first ?? shares.order.first)?.nextClaim;
    if (claim === undefined) return false;
    const { account } = claim;
    if (waiting.mustStandAside(claim)) {
      waiting.remove(claim);
      waiting.add(claim);
      return true;
    }
    const ceiling = account.ceiling.inTheWayOf(claim.job.width);
    if (ceiling !== undefined) {
      waiting.block(account, ceiling);
      return true;
    }
    const place = this.placeInTurn(claim, nowMs);
    if (place === undefined) return false;
    waiting.remove(claim);
    this.start(claim, place, nowMs);
    return true;
  }

  /** A sparse tenant that had to wait once does not stay behind for as long as it keeps sending. */
  private startSparseBacklog(account: Account, nowMs: number): void {
    for (let claim = account.nextClaim; claim; claim = account.nextClaim) {
      const isHeld =
        this.waiting.mustStandAside(claim) || account.ceiling.inTheWayOf(claim.job.width);
      if (isHeld || !this.headroom.mayOvertake(claim, nowMs)) return;
      this.waiting.remove(claim);
      this.start(claim, 'headroom', nowMs);
    }
  }

  private placeInTurn(claim: Claim, nowMs: number): RunningPlace | undefined {
    if (claim.account.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.seats.limit) return 'seated';
    return this.headroom.mayLeaveQueue(claim, nowMs) ? 'headroom' : undefined;
  }

  private placeOnArrival(claim: Claim, nowMs: number): RunningPlace | undefined {
    const { account, job } = claim;
    if (this.waiting.mustStandAside(claim) || account.ceiling.inTheWayOf(job.width))
      return undefined;
    if (account.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.seats.limit && !this.isShortOfSeats) return 'seated';
    if (!this.headroom.arrivesSparse(claim, nowMs)) return undefined;
    // The start of a lone tenant's burst is sparse too, but has nobody to be protected from.
    const { seats, queued, lightQueued } = account.top;
    const isAlone =
      seats === this.seats.all && queued === lightQueued && this.isSparse(claim, nowMs);
    if (!isAlone) this.sparseSeenMs = nowMs;
    return this.headroom.hasRoomFor(claim, nowMs) ? 'headroom' : undefined;
  }

  private start(claim: Claim, place: RunningPlace, nowMs: number): void {
    const { job, flowUsage } = claim;
    if (place === 'headroom') this.shares.takeUncontestedTurns(claim, this.queued);
    else {
      this.shares.takeTurn(claim);
      if (flowUsage !== undefined) claim.account.queues.noteFlowServed(flowUsage.seats(nowMs));
    }
    claim.startedOnHeadroom = place === 'headroom';
    claim.startedMs = claim.heldUntilMs = nowMs;
    this.seats.occupy(claim, place, job.width);
    this.shares.chargeInAll(claim, job.expectedSeatMs);
    this.waiting.setStallingSeats(claim, job.stallingSeats);
    job.started(nowMs);
  }

  private shed(claim: Claim, reason: ShedReason): void {
    if (claim.place !== 'waiting') return;
    this.waiting.remove(claim);
    this.waiting.unblock(claim.account.ceiling);
    claim.place = 'done';
    claim.job.shed(reason);
  }
}
