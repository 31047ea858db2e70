import { Account, type Ancestor, type Terms } from './account.ts';
import { HEAVY_WIDTH } from './adaptive-limit.ts';
import type { Ceiling } from './ceiling.ts';
import type { Claim, RunningPlace, ShedReason } from './claim.ts';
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

/** This scheduler's place among the replicas that share the seats. */
export interface GroupPlace {
  /** The seats of the whole group, which shares are measured against. */
  readonly groupLimit: number;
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
  readonly shares = new Shares();
  /** The highest limit at which an account found falling behind could still win its share. */
  private fairLimit: number | undefined;
  private limit = 0;
  private groupLimit = 0;
  private isDispatching = false;
  private readonly seats = new Seats();
  private readonly headroom = new Headroom(this.shares, this.seats);
  private readonly waiting: Waiting;

  constructor(private readonly options: SchedulerOptions) {
    this.waiting = new Waiting(this.shares, options.salt);
    this.setLimits(options.limit, Infinity, 0);
  }

  get seatsInUse(): number {
    return this.seats.inUse;
  }

  get queued(): number {
    return this.waiting.length;
  }

  /** Whether a higher limit would start something. */
  get isShortOfSeats(): boolean {
    return this.shares.order.first !== undefined;
  }

  /** Gives what has been found since the last call: nothing if no account fell behind. */
  takeFairLimit(): number | undefined {
    const { fairLimit } = this;
    this.fairLimit = undefined;
    return fairLimit;
  }

  /** `maxStallingSeats` bounds, for each tenant, the jobs in the server that tend to stall there. */
  setLimits(limit: number, maxStallingSeats: number, nowMs: number): void {
    this.limit = limit;
    this.shares.capacitySeats = Math.max(limit, this.groupLimit, HEAVY_WIDTH);
    this.waiting.setMaxStallingSeats(maxStallingSeats);
    this.dispatch(nowMs);
  }

  /** Call `setLimits` after it. */
  setGroupPlace({ groupLimit, weightElsewhere, headroomPart }: GroupPlace): void {
    this.groupLimit = groupLimit;
    this.shares.weightElsewhere = weightElsewhere;
    this.seats.headroomPart = headroomPart;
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

  submit(claim: Claim, nowMs: number): void {
    this.waiting.route(claim);
    const place = this.placeOnArrival(claim, nowMs);
    if (place !== undefined) this.start(claim, place, nowMs);
    else this.waiting.add(claim);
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

  /** The one exit, from any place. Without `mayRefund` the estimate stays charged in full. */
  finish(claim: Claim, mayRefund: boolean, nowMs: number): void {
    if (claim.place === 'done') return;
    if (claim.place === 'waiting') this.waiting.remove(claim);
    else if (claim.place !== 'new') {
      this.shares.chargeOverrun(claim, nowMs);
      if (mayRefund) this.shares.refund(claim, nowMs);
      this.seats.vacate(claim);
      this.waiting.setStallingSeats(claim, 0);
    }
    claim.place = 'done';
    this.waiting.unblock(claim.account.ceiling);
    this.dispatch(nowMs);
  }

  /** A running job has turned out bigger than its estimate: it takes seats under the limit. */
  widen(claim: Claim, seats: number, nowMs: number): void {
    if (seats <= claim.seats || (claim.place !== 'seated' && claim.place !== 'headroom')) return;
    this.shares.chargeOverrun(claim, nowMs);
    claim.maxSeatMs = Infinity;
    this.seats.vacate(claim);
    this.seats.occupy(claim, 'seated', seats);
  }

  /** Frees the seats of a job that waits in the server without working, if the caps allow. */
  park(claim: Claim, keepsPaying: boolean, nowMs: number): boolean {
    if (claim.place !== 'seated' && claim.place !== 'headroom') return false;
    if (!this.seats.hasParkingFor(claim)) return false;
    this.shares.chargeOverrun(claim, nowMs);
    claim.isPaying = keepsPaying;
    this.seats.park(claim);
    this.waiting.setStallingSeats(claim, claim.seats);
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

  private placeInTurn(claim: Claim, nowMs: number): RunningPlace | undefined {
    if (claim.account.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.limit) return 'seated';
    return this.headroom.mayLeaveQueue(claim, nowMs) ? 'headroom' : undefined;
  }

  private placeOnArrival(claim: Claim, nowMs: number): RunningPlace | undefined {
    const { account, job } = claim;
    if (this.waiting.mustStandAside(claim) || account.ceiling.inTheWayOf(job.width))
      return undefined;
    if (account.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.limit && !this.isShortOfSeats) return 'seated';
    if (job.kind !== 'heavy') this.noteIfFallingBehind(account, nowMs);
    if (!this.headroom.arrivesSparse(claim, nowMs)) return undefined;
    this.sparseSeenMs = nowMs;
    return this.seats.hasHeadroomFor(account) ? 'headroom' : undefined;
  }

  /** An account with few clients wins its share only under a limit low enough to make them queue. */
  private noteIfFallingBehind(from: Account, nowMs: number): void {
    for (let account: Ancestor = from; account?.queued === 0; account = account.parent) {
      // Headroom serves one that uses less; one that has just begun is behind for having idled.
      if (account.seats <= HEAVY_WIDTH || account.lightUsage.seats(nowMs) <= HEAVY_WIDTH) continue;
      if (!this.shares.isBehind(account)) continue;
      this.fairLimit = Math.max(this.fairLimit ?? 0, account.seats / this.shares.owedPart(account));
    }
  }

  private start(claim: Claim, place: RunningPlace, nowMs: number): void {
    const { job, flowUsage } = claim;
    if (place === 'headroom') this.shares.takeUncontestedTurns(claim, this.queued);
    else {
      this.shares.takeTurn(claim);
      if (flowUsage !== undefined) claim.account.queues.noteFlowServed(flowUsage.seats(nowMs));
    }
    claim.startedOnHeadroom = place === 'headroom';
    claim.usedUntilMs = nowMs;
    this.seats.occupy(claim, place, job.width);
    this.shares.chargeEstimate(claim, nowMs);
    if (job.tendsToStall) this.waiting.setStallingSeats(claim, claim.seats);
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
