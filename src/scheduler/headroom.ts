import type { Account, Ancestor } from './node.ts';
import type { Claim, Job } from './queued-request.ts';
import { LEAST_HEADROOM_JOBS, type Seats } from './seats.ts';
import { LEAST_WORKERS, type Shares } from './shares.ts';
import { MEMORY_MS } from './usage.ts';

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

  isSparse(account: Account, job: Job, nowMs: number): boolean {
    return this.isUnder(account, SPARSE_PART_OF_SHARE, job, nowMs);
  }

  hasRoomFor({ account: { top }, job }: Claim, nowMs: number): boolean {
    return this.seats.hasHeadroomFor(top, this.isUnder(top, UNDER_PART_OF_SHARE, job, nowMs));
  }

  arrivesSparse(claim: Claim, nowMs: number): boolean {
    if (!claim.job.mayUseHeadroom) return false;
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      if (account.lightQueued > 0) break;
      if (this.isSparse(account, claim.job, nowMs) && this.hasBudget(account.parent, nowMs))
        return true;
    }
    return claim.lane?.length === 0 && this.isFlowSparse(claim, nowMs);
  }

  /**
   * For the job that is first in the fair order, which can take nothing that it is not owed. A sparse
   * caller's burst then drains through headroom, and not behind a heavy or a stalled job.
   */
  mayLeaveQueue(claim: Claim, nowMs: number): boolean {
    if (!claim.job.mayUseHeadroom || !this.hasRoomFor(claim, nowMs)) return false;
    for (let account: Ancestor = claim.account; account; account = account.parent) {
      const isUnderShare = this.isUnder(account, UNDER_PART_OF_SHARE, claim.job, nowMs);
      if (isUnderShare && this.hasBudget(account.parent, nowMs)) return true;
    }
    return this.isFlowSparse(claim, nowMs);
  }

  /** For a job that is not first in the fair order. */
  mayOvertake({ account: { top }, job }: Claim, nowMs: number): boolean {
    return (
      job.mayUseHeadroom && this.isSparse(top, job, nowMs) && this.seats.hasHeadroomFor(top, true)
    );
  }

  private isUnder(account: Account, partOfShare: number, job: Job, nowMs: number): boolean {
    const used = account.lightUsage.seats(nowMs) + seatsFor(job);
    const wanted = used + account.queued * seatsFor(job);
    const part = this.shares.owedPart(account) * partOfShare;
    // However little the others get just now, as under outside load.
    const isSmall = wanted < LEAST_WORKERS * Math.min(part, 1 / 4);
    const mayWait = this.seats.limit > 0 ? account.top.headroomJobs : LEAST_HEADROOM_JOBS;
    if (isSmall && account.queued <= mayWait + 1) return true;
    // Whoever keeps most of the workers busy waits behind itself, and headroom is not for that.
    const bound = Math.min(this.shares.busyWorkers(nowMs) / 2, this.shares.capacitySeats * part);
    // While no seat is open, a flood uses little too. Its backlog tells it apart.
    return (this.seats.limit > 0 ? used : wanted) < bound;
  }

  private isFlowSparse({ account, flowUsage, job }: Claim, nowMs: number): boolean {
    const bound = account.queues.typicalFlowSeats * SPARSE_PART_OF_TYPICAL_FLOW;
    return (
      flowUsage !== undefined &&
      flowUsage.seats(nowMs) + seatsFor(job) < bound &&
      this.hasBudget(account, nowMs)
    );
  }

  private hasBudget(from: Ancestor, nowMs: number): boolean {
    for (let account = from; account; account = account.parent) {
      if (account.headroomUsage.seats(nowMs) >= this.shares.seatsOf(account) * SPARSE_PART_OF_SHARE)
        return false;
    }
    return true;
  }
}

/** What the job will add to a usage. Without it, whoever sends slow jobs rarely would look idle. */
function seatsFor(job: Job): number {
  return job.expectedSeatMs / MEMORY_MS;
}
