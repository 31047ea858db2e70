import type { Account, Ancestor, Terms } from './account.ts';
import { HEAVY_WIDTH } from './adaptive-limit.ts';
import type { Claim } from './claim.ts';
import { FairOrder } from './fair-order.ts';

/** An account that was idle is ahead by this long a use of its share, so that many add up to little. */
const CREDIT_MS = 400;
/** Charges that hold no seat leave an account behind by at most this long a use of all seats. */
const MAX_UNSEATED_DEBT_MS = 2000;
/**
 * A stall of the whole server is no fault of those who hold seats just then, and among a hundred tenants
 * half a second of it would take them minutes to pay off. Lasting slowness raises the estimate itself.
 */
const MAX_ESTIMATES_FOR_SMALL_JOB = 3;

/**
 * What each account is owed and has been charged. Every level has a fair order of its own, and a job is
 * charged at each, so members only divide what their top account wins.
 */
export class Shares {
  /** What credit, debt and shares are measured against: they must not vanish with a low limit. */
  capacitySeats = HEAVY_WIDTH;
  weightElsewhere = 0;
  readonly order = new FairOrder<Account>();
  /** Exempt accounts wait only at their own ceilings, and never for a turn among the others. */
  readonly exemptOrder = new FairOrder<Account>();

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

  /** Whether others of its level wait, while it has more than half of the credit that it can have. */
  isBehind(account: Account): boolean {
    const order = this.orderOf(account);
    return (
      order.first !== undefined && order.debtSeatMs(account) <= -this.creditSeatMs(account) / 2
    );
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

  chargeEstimate(claim: Claim, nowMs: number): void {
    const seatMs = claim.seats * claim.job.expectedMs;
    if (claim.job.isSmall) claim.maxSeatMs = seatMs * MAX_ESTIMATES_FOR_SMALL_JOB;
    this.charge(claim, seatMs, nowMs);
  }

  refund(claim: Claim, nowMs: number): void {
    this.charge(claim, Math.min(claim.usedSeatMs, claim.maxSeatMs) - claim.chargedSeatMs, nowMs);
  }

  /** Charges a running job for what it has used beyond its estimate. */
  chargeOverrun(claim: Claim, nowMs: number): void {
    if (claim.isPaying) noteUsed(claim, claim.seats * (nowMs - claim.usedUntilMs));
    claim.usedUntilMs = nowMs;
    if (claim.usedSeatMs > claim.chargedSeatMs)
      this.charge(claim, claim.usedSeatMs - claim.chargedSeatMs, nowMs);
  }

  /** Charges a job that has given up its seats, such as a watch for its events. */
  chargeUnseated(claim: Claim, seatMs: number): void {
    const { account: from, lane } = claim;
    const maxDebtSeatMs = this.capacitySeats * MAX_UNSEATED_DEBT_MS;
    noteUsed(claim, seatMs);
    if (lane !== undefined && from.queues.debtSeatMs(lane) < maxDebtSeatMs)
      from.queues.charge(lane, seatMs);
    for (let account: Ancestor = from; account; account = account.parent) {
      const order = this.orderOf(account);
      if (order.debtSeatMs(account) < maxDebtSeatMs) order.charge(account, seatMs);
    }
  }

  /** A negative amount is a refund. */
  private charge(claim: Claim, seatMs: number, nowMs: number): void {
    const { lane, flowUsage, startedOnHeadroom } = claim;
    if (lane === undefined || seatMs === 0) return;
    claim.chargedSeatMs += seatMs;
    claim.account.queues.charge(lane, seatMs);
    flowUsage?.add(seatMs, nowMs);
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      this.orderOf(account).charge(account, seatMs);
      if (flowUsage !== undefined) account.lightUsage.add(seatMs, nowMs);
      if (startedOnHeadroom) account.headroomUsage.add(seatMs, nowMs);
    }
  }

  private creditSeatMs(account: Account): number {
    return this.capacitySeats * this.owedPart(account) * CREDIT_MS;
  }

  private orderOf({ parent, isExempt }: Account): FairOrder<Account> {
    return parent?.division?.order ?? (isExempt ? this.exemptOrder : this.order);
  }
}

function noteUsed(claim: Claim, seatMs: number): void {
  claim.usedSeatMs += seatMs;
  claim.job.used(seatMs);
}
