import type { Account, Ancestor } from './account.ts';
import type { Claim } from './claim.ts';
import type { Seats } from './seats.ts';
import type { Shares } from './shares.ts';

/** The part of its share below which an account is sparse. */
const SPARSE_PART_OF_SHARE = 0.5;
const UNDER_PART_OF_SHARE = 0.8;
/** The part of a typical flow's usage below which a flow is sparse among its account's others. */
const SPARSE_PART_OF_TYPICAL_FLOW = 1 / 3;

/**
 * Says which light jobs may start at once, above the limit: those of a sparse tenant, and those of a
 * sparse member or flow within a budget of every account above. So a thousand identities gain nothing.
 */
export class Headroom {
  constructor(
    private readonly shares: Shares,
    private readonly seats: Seats,
  ) {}

  isSparse(account: Account, nowMs: number): boolean {
    return account.lightUsage.seats(nowMs) < this.seatsOf(account, SPARSE_PART_OF_SHARE);
  }

  arrivesSparse(claim: Claim, nowMs: number): boolean {
    if (!claim.job.mayUseHeadroom) return false;
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      if (account.lightQueued > 0) break;
      if (this.isSparse(account, nowMs) && this.hasBudget(account.parent, nowMs)) return true;
    }
    return claim.lane?.length === 0 && this.isFlowSparse(claim, nowMs);
  }

  /**
   * For the job that is first in the fair order, which can take nothing that it is not owed. A sparse
   * caller's burst then drains through headroom, and not behind a heavy or a stalled job.
   */
  mayLeaveQueue(claim: Claim, nowMs: number): boolean {
    if (!claim.job.mayUseHeadroom || !this.seats.hasHeadroomFor(claim.account)) return false;
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      const isUnderShare =
        account.lightUsage.seats(nowMs) < this.seatsOf(account, UNDER_PART_OF_SHARE);
      if (isUnderShare && this.hasBudget(account.parent, nowMs)) return true;
    }
    return this.isFlowSparse(claim, nowMs);
  }

  private isFlowSparse({ account, flowUsage }: Claim, nowMs: number): boolean {
    return (
      flowUsage !== undefined &&
      flowUsage.seats(nowMs) < account.queues.typicalFlowSeats * SPARSE_PART_OF_TYPICAL_FLOW &&
      this.hasBudget(account, nowMs)
    );
  }

  private hasBudget(from: Ancestor, nowMs: number): boolean {
    for (let account = from; account; account = account.parent) {
      if (account.headroomUsage.seats(nowMs) >= this.seatsOf(account, SPARSE_PART_OF_SHARE))
        return false;
    }
    return true;
  }

  private seatsOf(account: Account, partOfShare: number): number {
    return this.shares.capacitySeats * this.shares.owedPart(account) * partOfShare;
  }
}
