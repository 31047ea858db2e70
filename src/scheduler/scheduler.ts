import type { Account, Terms } from './account.ts';
import { HEAVY_WIDTH } from './adaptive-limit.ts';
import { Backlog } from './backlog.ts';
import type { Claim, ShedReason } from './claim.ts';
import { FairOrder } from './fair-order.ts';
import { Headroom } from './headroom.ts';
import type { Lane } from './lane.ts';

/** A tenant that was idle is ahead by this long a use of its share, so that many add up to little. */
const CREDIT_MS = 400;
/** Charges that hold no seat leave a tenant behind by at most this long a use of all seats. */
const MAX_UNSEATED_DEBT_MS = 2000;
const MAX_PARKED_SEATS_PER_TENANT = 256;
const MAX_PARKED_SEATS = 2048;

export interface SchedulerOptions {
  readonly limit: number;
  readonly maxQueued: number;
  /** Random and secret: see `dealHand`. */
  readonly salt: number;
}

/**
 * Decides which job starts when. A job starts while any seat is free, however wide it is, so a
 * wide job neither starves nor leaves seats idle; the limit is overdrawn by less than one width.
 */
export class Scheduler {
  seatsInUse = 0;
  /** When a sparse tenant or flow last met a full server. */
  sparseSeenMs = -Infinity;
  /** The highest limit at which a tenant found falling behind could still win its share. */
  private fairLimit: number | undefined;
  private limit: number;
  private maxStallingSeats = Infinity;
  private parkedSeats = 0;
  private isDispatching = false;
  private readonly order = new FairOrder<Account>();
  private readonly backlog = new Backlog();
  private readonly headroom = new Headroom();

  constructor(private readonly options: SchedulerOptions) {
    this.limit = options.limit;
  }

  get queued(): number {
    return this.backlog.length;
  }

  /** Whether a higher limit would start something. */
  get isShortOfSeats(): boolean {
    return this.order.first !== undefined;
  }

  /** What credit, debt and shares are measured against: they must not vanish with a low limit. */
  private get capacitySeats(): number {
    return Math.max(this.limit, HEAVY_WIDTH);
  }

  /** Gives what has been found since the last call: nothing if no tenant fell behind. */
  takeFairLimit(): number | undefined {
    const { fairLimit } = this;
    this.fairLimit = undefined;
    return fairLimit;
  }

  /** `maxStallingSeats` bounds, for each tenant, the jobs in the server that tend to stall there. */
  setLimits(limit: number, maxStallingSeats: number, nowMs: number): void {
    this.limit = limit;
    if (maxStallingSeats !== this.maxStallingSeats) {
      this.maxStallingSeats = maxStallingSeats;
      for (const account of this.backlog.waitingAccounts) this.refresh(account);
    }
    this.dispatch(nowMs);
  }

  /** What waits keeps its place, even if it is more than the new terms would let in. */
  setTerms(account: Account, terms: Terms, nowMs: number): void {
    account.terms = terms;
    this.order.reweigh(account, terms.shares);
    if (!terms.exempt) return;
    for (const claim of account.waitingClaims()) {
      if (claim.place !== 'waiting') continue;
      this.withdraw(claim);
      this.start(claim, 'unseated', nowMs);
    }
  }

  submit(claim: Claim, nowMs: number): void {
    const { account, job } = claim;
    if (account.terms.exempt) {
      this.start(claim, 'unseated', nowMs);
      return;
    }
    const lane = (claim.lane = account.laneFor(job.flow, job.kind, this.options.salt));
    if (job.kind !== 'heavy') claim.flowUsage = account.usageOf(job.flow, job.kind);
    this.order.catchUp(account, this.creditSeatMs(account));
    if (!this.mustStandAside(claim)) {
      if (this.seatsInUse < this.limit && !this.isShortOfSeats) {
        this.start(claim, 'seated', nowMs);
        return;
      }
      if (job.kind !== 'heavy') this.noteIfFallingBehind(account, nowMs);
      if (this.arrivesSparse(claim, nowMs)) {
        this.sparseSeenMs = nowMs;
        if (this.headroom.hasRoomFor(account)) {
          this.start(claim, 'headroom', nowMs);
          return;
        }
      }
    }
    claim.place = 'waiting';
    claim.waitingSeatMs = job.width * job.expectedMs;
    this.backlog.add(claim, this.mustStandAside(claim) ? this.sidingFor(claim) : lane);
    this.refresh(account);
    if (account.queued > account.terms.maxQueued) this.overflow(account, claim, 'queue-full');
    else if (this.queued > this.options.maxQueued)
      this.overflow(this.backlog.accountToShed(account), claim, 'proxy-full');
    this.dispatch(nowMs);
  }

  /** The one exit, from any place. Without `mayRefund` the estimate stays charged in full. */
  finish(claim: Claim, mayRefund: boolean, nowMs: number): void {
    if (claim.place === 'done') return;
    if (claim.place === 'waiting') this.withdraw(claim);
    else if (claim.place !== 'new') {
      this.chargeOverrun(claim, nowMs);
      if (mayRefund) this.charge(claim, claim.usedSeatMs - claim.chargedSeatMs, nowMs);
      this.vacate(claim);
      if (claim.isParked) this.addParkedSeats(claim.account, -claim.seats);
      this.setStallingSeats(claim, 0);
    }
    claim.place = 'done';
    this.dispatch(nowMs);
  }

  /** Charges a running job for what it has used beyond its estimate. */
  chargeOverrun(claim: Claim, nowMs: number): void {
    const seatMs = claim.isPaying ? claim.seats * (nowMs - claim.usedUntilMs) : 0;
    claim.usedUntilMs = nowMs;
    claim.usedSeatMs += seatMs;
    claim.account.usedSeatMs += seatMs;
    if (claim.usedSeatMs > claim.chargedSeatMs)
      this.charge(claim, claim.usedSeatMs - claim.chargedSeatMs, nowMs);
  }

  /** Charges for work that holds no seat, such as the events of a watch. */
  chargeUnseated({ account, lane }: Claim, seatMs: number): void {
    account.usedSeatMs += seatMs;
    if (lane === undefined) return;
    const maxDebtSeatMs = this.capacitySeats * MAX_UNSEATED_DEBT_MS;
    if (this.order.debtSeatMs(account) < maxDebtSeatMs) this.order.charge(account, seatMs);
    if (account.order.debtSeatMs(lane) < maxDebtSeatMs) account.order.charge(lane, seatMs);
  }

  /** A running job has turned out bigger than its estimate: it takes seats under the limit. */
  widen(claim: Claim, seats: number, nowMs: number): void {
    if (seats <= claim.seats || (claim.place !== 'seated' && claim.place !== 'headroom')) return;
    this.chargeOverrun(claim, nowMs);
    this.vacate(claim);
    this.occupy(claim, 'seated', seats);
  }

  /** Frees the seats of a job that waits in the server without working, if the caps allow. */
  park(claim: Claim, keepsPaying: boolean, nowMs: number): boolean {
    const { account, seats, place } = claim;
    if (place !== 'seated' && place !== 'headroom') return false;
    if (account.parkedSeats + seats > MAX_PARKED_SEATS_PER_TENANT) return false;
    if (this.parkedSeats + seats > MAX_PARKED_SEATS) return false;
    this.chargeOverrun(claim, nowMs);
    this.vacate(claim);
    claim.place = 'unseated';
    claim.isParked = true;
    claim.isPaying = keepsPaying;
    this.addParkedSeats(account, seats);
    this.setStallingSeats(claim, seats);
    this.dispatch(nowMs);
    return true;
  }

  shedExpired(nowMs: number): void {
    for (const claim of this.backlog.expired(nowMs)) this.shed(claim, 'time-out');
    this.dispatch(nowMs);
  }

  private dispatch(nowMs: number): void {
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
    const claim = this.order.first?.order.first?.head;
    if (claim === undefined) return false;
    const { account } = claim;
    if (this.mustStandAside(claim)) {
      this.backlog.remove(claim);
      this.backlog.add(claim, this.sidingFor(claim));
      this.refresh(account);
      return true;
    }
    const hasSeat = this.seatsInUse < this.limit;
    if (!hasSeat && !this.mayLeaveQueueOnHeadroom(claim, nowMs)) return false;
    this.withdraw(claim);
    this.start(claim, hasSeat ? 'seated' : 'headroom', nowMs);
    return true;
  }

  private start(claim: Claim, place: 'seated' | 'headroom' | 'unseated', nowMs: number): void {
    const { account, lane, job, flowUsage } = claim;
    if (place === 'seated' && lane !== undefined) {
      this.order.takeTurn(account);
      account.order.takeTurn(lane);
      if (flowUsage !== undefined)
        account.typicalFlowSeats += (flowUsage.seats(nowMs) - account.typicalFlowSeats) / 16;
    }
    // Headroom that no other tenant waited for is no debt to anyone.
    if (place === 'headroom' && this.queued === account.queued) this.order.takeTurn(account);
    claim.startedOnHeadroom = place === 'headroom';
    claim.usedUntilMs = nowMs;
    this.occupy(claim, place, job.width);
    this.charge(claim, claim.seats * job.expectedMs, nowMs);
    if (job.tendsToStall) this.setStallingSeats(claim, claim.seats);
    job.started(nowMs);
  }

  private occupy(claim: Claim, place: 'seated' | 'headroom' | 'unseated', seats: number): void {
    claim.place = place;
    claim.seats = seats;
    claim.account.seats += seats;
    if (place === 'seated') this.seatsInUse += seats;
    else if (place === 'headroom') this.headroom.take(claim.account);
  }

  private vacate({ account, place, seats, isParked }: Claim): void {
    if (!isParked) account.seats -= seats;
    if (place === 'seated') this.seatsInUse -= seats;
    else if (place === 'headroom') this.headroom.free(account);
  }

  private charge(claim: Claim, seatMs: number, nowMs: number): void {
    const { account, lane } = claim;
    claim.chargedSeatMs += seatMs;
    if (lane === undefined || seatMs === 0) return;
    this.order.charge(account, seatMs);
    account.order.charge(lane, seatMs);
    if (claim.flowUsage === undefined) return;
    account.lightUsage.add(seatMs, nowMs);
    claim.flowUsage.add(seatMs, nowMs);
    if (claim.startedOnHeadroom) account.headroomUsage.add(seatMs, nowMs);
  }

  private arrivesSparse(claim: Claim, nowMs: number): boolean {
    const { account, job } = claim;
    if (!job.mayUseHeadroom) return false;
    const shareSeats = this.shareSeats(account);
    return (
      (account.lightQueued === 0 && this.headroom.isTenantSparse(account, shareSeats, nowMs)) ||
      (claim.lane?.length === 0 && this.headroom.isFlowSparse(claim, shareSeats, nowMs))
    );
  }

  /** A tenant with few clients wins its share only under a limit low enough to make them queue. */
  private noteIfFallingBehind(account: Account, nowMs: number): void {
    if (account.queued > 0 || !this.isShortOfSeats) return;
    // Headroom serves a tenant that uses less; one that has just begun is behind for having idled.
    if (Math.min(account.seats, account.lightUsage.seats(nowMs)) <= HEAVY_WIDTH) return;
    if (this.order.debtSeatMs(account) > -this.creditSeatMs(account) / 2) return;
    const limit = account.seats / this.owedPart(account);
    this.fairLimit = Math.max(this.fairLimit ?? 0, limit);
  }

  /** A sparse caller's burst drains through headroom, not behind a heavy or a stalled job. */
  private mayLeaveQueueOnHeadroom(claim: Claim, nowMs: number): boolean {
    const { account, job } = claim;
    if (!job.mayUseHeadroom || !this.headroom.hasRoomFor(account)) return false;
    const shareSeats = this.shareSeats(account);
    return (
      this.headroom.isUnderShare(account, shareSeats, nowMs) ||
      this.headroom.isFlowSparse(claim, shareSeats, nowMs)
    );
  }

  private creditSeatMs(account: Account): number {
    return this.capacitySeats * this.owedPart(account) * CREDIT_MS;
  }

  private shareSeats(account: Account): number {
    return Math.max(this.capacitySeats, this.seatsInUse) * this.owedPart(account);
  }

  /** What the tenant would get if it competed with those that wait. */
  private owedPart({ weight, position }: Account): number {
    return weight / (this.order.waitingWeight + (position < 0 ? weight : 0));
  }

  private mustStandAside({ account, job, lane }: Claim): boolean {
    return (
      account.stallingSeats >= this.maxStallingSeats && lane?.isSiding !== true && job.tendsToStall
    );
  }

  private sidingFor({ account, job }: Claim): Lane {
    return account.laneFor(job.flow, 'siding', this.options.salt);
  }

  private setStallingSeats(claim: Claim, seats: number): void {
    if (seats === claim.stallingSeats) return;
    claim.account.stallingSeats += seats - claim.stallingSeats;
    claim.stallingSeats = seats;
    this.refresh(claim.account);
  }

  private addParkedSeats(account: Account, seats: number): void {
    account.parkedSeats += seats;
    this.parkedSeats += seats;
  }

  /** Keeps the invariant: a tenant is in the fair order exactly while it has a job that could start. */
  private refresh(account: Account): void {
    account.openSidings(account.stallingSeats < this.maxStallingSeats);
    if (account.order.first === undefined) this.order.leave(account);
    else if (account.position < 0) this.order.join(account, this.creditSeatMs(account));
  }

  private withdraw(claim: Claim): void {
    this.backlog.remove(claim);
    this.refresh(claim.account);
  }

  /** Sheds the newest job of the tenant's fullest lane, which is `arriving` if its lane is as full. */
  private overflow(account: Account, arriving: Claim, reason: ShedReason): void {
    const fullest = account.fullestLane();
    const isAsFull = arriving.account === account && arriving.lane?.length === fullest?.length;
    this.shed(isAsFull ? arriving : (fullest?.tail ?? arriving), reason);
  }

  private shed(claim: Claim, reason: ShedReason): void {
    if (claim.place !== 'waiting') return;
    this.withdraw(claim);
    claim.place = 'done';
    claim.job.shed(reason);
  }
}
