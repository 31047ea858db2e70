import type { Account, Ancestor } from './account.ts';
import type { Claim, Job } from './claim.ts';
import type { Seats } from './seats.ts';
import type { Shares } from './shares.ts';
import { MEMORY_MS } from './usage.ts';

/** The part of its share below which an account is sparse. */
const SPARSE_PART_OF_SHARE = 0.5;
const UNDER_PART_OF_SHARE = 0.8;
const NEGLIGIBLE_SEATS = 0.5;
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

  isSparse(account: Account, job: Job, nowMs: number): boolean {
    return this.isUnder(account, SPARSE_PART_OF_SHARE, job, nowMs);
  }

  arrivesSparse(claim: Claim, nowMs: number): boolean {
    if (!claim.job.mayUseHeadroom) return false;
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      if (account.lightQueued > 0) break;
      if (this.isSparse(account, claim.job, nowMs) && this.hasBudget(account.parent, nowMs)) return true;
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
      const isUnderShare = this.isUnder(account, UNDER_PART_OF_SHARE, claim.job, nowMs);
      if (isUnderShare && this.hasBudget(account.parent, nowMs)) return true;
    }
    return this.isFlowSparse(claim, nowMs);
  }

  /** For a job that is not first in the fair order. */
  mayOvertake(claim: Claim, nowMs: number): boolean {
    const { account, job } = claim;
    return (
      job.mayUseHeadroom &&
      this.seats.hasHeadroomFor(account) &&
      this.isUnder(account.top, SPARSE_PART_OF_SHARE, job, nowMs)
    );
  }

  /** A tenant that did most of the work lately waits behind itself, and headroom is not for that. */
  private isUnder(account: Account, partOfShare: number, job: Job, nowMs: number): boolean {
    // While no seat is open, a flood uses little too. Its backlog tells it apart.
    const jobs = this.seats.limit > 0 ? 1 : Math.max(1, account.queued);
    const used = account.lightUsage.seats(nowMs) + jobs * seatsFor(job);
    const most = Math.max(NEGLIGIBLE_SEATS, this.shares.workSeats(nowMs) / 2);
    return used < Math.min(most, this.seatsOf(account, partOfShare));
  }

  private isFlowSparse({ account, flowUsage, job }: Claim, nowMs: number): boolean {
    return (
      flowUsage !== undefined &&
      flowUsage.seats(nowMs) + seatsFor(job) < account.queues.typicalFlowSeats * SPARSE_PART_OF_TYPICAL_FLOW &&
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

/** What the job will add to a usage. Without it, whoever sends slow jobs rarely would look idle. */
function seatsFor(job: Job): number {
  return job.expectedSeatMs / MEMORY_MS;
}
