import type { Account, Ancestor, Terms } from './node.ts';
import type { Claim } from './queued-request.ts';
import { FairOrder } from './queuing/virtual-time-queue.ts';
import type { Seats } from './seats.ts';
import { MEMORY_MS, Usage } from './usage.ts';

/** An account that was idle is ahead by this long a use of its share, so that many add up to little. */
const CREDIT_MS = 400;
/** Charges that hold no seat leave an account behind by at most this long a use of all seats. */
const MAX_UNSEATED_DEBT_MS = 2000;
/** What light jobs take beyond their estimate leaves a tenant behind by so long a use of its share. */
const MAX_OVERRUN_DEBT = { ms: 1000, leastSeatMs: 50 };
/** Any server has this many. */
export const LEAST_WORKERS = 2;

/**
 * What each account is owed and has been charged. Every level has a fair order of its own, and a job is
 * charged at each, so members only divide what their top account wins.
 */
export class Shares {
  /** The work that a full server does, which credit, debt and shares are measured against. */
  capacitySeats = 0;
  weightElsewhere = 0;
  readonly order = new FairOrder<Account>();
  /** Exempt accounts wait only at their own ceilings, and never for a turn among the others. */
  readonly exemptOrder = new FairOrder<Account>();
  private readonly work = new Usage();
  private readonly workers = new Usage();
  private readonly held = new Usage();

  constructor(private readonly seats: Seats) {}

  /** Seats also wait, on the wire and in a busy server, so a limit is worth less than its number. */
  setCapacity(limit: number, nowMs: number): void {
    const heldSeats = this.held.seats(nowMs);
    const workPerSeat = heldSeats > 0 ? Math.min(1, this.work.seats(nowMs) / heldSeats) : 1;
    this.capacitySeats = Math.max(limit, heldSeats) * workPerSeat;
  }

  /** The work of all accounts lately, with each job as one seat. */
  busyWorkers(nowMs: number): number {
    return this.workers.seats(nowMs);
  }

  /** The part of all seats that the account would get if it competed with those that wait. */
  owedPart(from: Account): number {
    let part = 1;
    for (let account: Ancestor = from; account; account = account.parent) {
      const { weight, position, parent } = account;
      const absentWeight = (position < 0 ? weight : 0) + (parent ? 0 : this.weightElsewhere);
      part *= weight / (this.orderOf(account).waitingWeight + absentWeight);
    }
    return part;
  }

  /** The work that the account is owed. */
  seatsOf(account: Account): number {
    return Math.max(LEAST_WORKERS, this.capacitySeats) * this.owedPart(account);
  }

  setTerms(account: Account, { shares, isExempt }: Terms): void {
    if (isExempt !== account.isExempt && account.parent === undefined) {
      this.orderOf(account).leave(account);
      account.isExempt = isExempt;
      this.orderOf(account).adopt(account);
    }
    this.orderOf(account).reweigh(account, shares);
    this.refresh(account);
  }

  /** Keeps the invariant: an account is in the fair order of its level exactly while it is ready. */
  refresh(from: Account): void {
    for (let account: Ancestor = from; account; account = account.parent) {
      if (!account.isReady) this.orderOf(account).leave(account);
      else if (account.position < 0)
        this.orderOf(account).join(account, this.creditSeatMs(account));
    }
  }

  catchUp(from: Account): void {
    for (let account: Ancestor = from; account; account = account.parent) {
      if (account.position < 0) this.orderOf(account).catchUp(account, this.creditSeatMs(account));
    }
  }

  takeTurn({ account: from, lane }: Claim): void {
    if (lane !== undefined) from.queues.takeTurn(lane);
    for (let account: Ancestor = from; account; account = account.parent)
      this.orderOf(account).takeTurn(account);
  }

  /** A job that starts out of turn runs up a debt only at the levels where someone else waits. */
  takeUncontestedTurns({ account: from, lane }: Claim, queuedOverall: number): void {
    if (lane !== undefined && from.queued === 0) from.queues.takeTurn(lane);
    for (let account: Ancestor = from; account; account = account.parent) {
      if (account.queued === (account.parent?.queued ?? queuedOverall))
        this.orderOf(account).takeTurn(account);
    }
  }

  /** Makes this what the job has been charged in all, which may be a refund. */
  chargeInAll(claim: Claim, seatMs: number): void {
    this.charge(claim, seatMs - claim.chargedSeatMs);
  }

  /** Charges a running job for the work that it has caused beyond its estimate. */
  chargeOverrun(claim: Claim, workSeatMs: number, nowMs: number): void {
    this.noteHeld(claim, nowMs);
    if (workSeatMs > claim.chargedSeatMs) this.revise(claim, workSeatMs);
  }

  /** Usage grows as work is done. Charges come in lumps, ahead of the work, and are refunded. */
  noteHeld(claim: Claim, nowMs: number): void {
    const { seats, heldUntilMs } = claim;
    claim.heldUntilMs = nowMs;
    claim.job.held(seats * (nowMs - heldUntilMs));
    if (claim.isParked) return;
    this.held.add(seats * (nowMs - heldUntilMs), nowMs);
    const insideMs = nowMs - Math.max(heldUntilMs, claim.startedMs + this.seats.transitMs);
    if (insideMs > 0) this.use(claim, (seats * insideMs) / this.seats.slowdownOf(seats), nowMs);
  }

  /** The job has ended, at this cost in all. */
  settle(claim: Claim, costSeatMs: number, nowMs: number): void {
    this.noteHeld(claim, nowMs);
    this.revise(claim, costSeatMs);
    // What a slow job added has mostly faded, and cannot be taken back.
    if (nowMs - claim.startedMs < MEMORY_MS) this.use(claim, costSeatMs - claim.usedSeatMs, nowMs);
  }

  /** A light job that is suddenly slow has more likely waited than worked. If its like stay so, their estimate follows. */
  private revise(claim: Claim, seatMs: number): void {
    const { top } = claim.account;
    let changeSeatMs = seatMs - claim.chargedSeatMs;
    if (changeSeatMs > 0 && claim.seats === 1) {
      const maxDebtSeatMs = Math.max(
        this.seatsOf(top) * MAX_OVERRUN_DEBT.ms,
        MAX_OVERRUN_DEBT.leastSeatMs,
      );
      const roomSeatMs = maxDebtSeatMs - this.orderOf(top).debtSeatMs(top);
      changeSeatMs = Math.min(changeSeatMs, Math.max(0, roomSeatMs));
    }
    this.charge(claim, changeSeatMs);
  }

  private use(claim: Claim, seatMs: number, nowMs: number): void {
    const { seats, flowUsage, startedOnHeadroom } = claim;
    claim.usedSeatMs += seatMs;
    this.work.add(seatMs, nowMs);
    this.workers.add(seatMs / seats, nowMs);
    flowUsage?.add(seatMs, nowMs);
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      if (flowUsage !== undefined) account.lightUsage.add(seatMs, nowMs);
      if (startedOnHeadroom) account.headroomUsage.add(seatMs, nowMs);
    }
  }

  /** Charges a job that has given up its seats, such as a watch for its events. */
  chargeUnseated(claim: Claim, seatMs: number): void {
    const { account: from, lane } = claim;
    const maxDebtSeatMs = Math.max(LEAST_WORKERS, this.capacitySeats) * MAX_UNSEATED_DEBT_MS;
    if (lane !== undefined && from.queues.debtSeatMs(lane) < maxDebtSeatMs)
      from.queues.charge(lane, seatMs);
    for (let account: Ancestor = from; account; account = account.parent) {
      const order = this.orderOf(account);
      if (order.debtSeatMs(account) < maxDebtSeatMs) order.charge(account, seatMs);
    }
  }

  /** A negative amount is a refund. */
  private charge(claim: Claim, seatMs: number): void {
    const { lane } = claim;
    if (lane === undefined || seatMs === 0) return;
    claim.chargedSeatMs += seatMs;
    claim.account.queues.charge(lane, seatMs);
    for (let account: Ancestor = claim.account; account; account = account.parent)
      this.orderOf(account).charge(account, seatMs);
  }

  private creditSeatMs(account: Account): number {
    return this.seatsOf(account) * CREDIT_MS;
  }

  private orderOf({ parent, isExempt }: Account): FairOrder<Account> {
    return parent?.division?.order ?? (isExempt ? this.exemptOrder : this.order);
  }
}
