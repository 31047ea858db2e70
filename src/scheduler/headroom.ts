import type { Account } from './account.ts';
import type { Claim } from './claim.ts';

/** A sparse tenant needs several seats, or its own requests queue behind each other. */
const MAX_JOBS_PER_TENANT = 8;
const MAX_JOBS = 64;
/** The part of its share below which a tenant is sparse. */
const SPARSE_PART_OF_SHARE = 0.5;
const UNDER_PART_OF_SHARE = 0.8;
/** The part of a typical flow's usage below which a flow is sparse among its tenant's others. */
const SPARSE_PART_OF_TYPICAL_FLOW = 1 / 3;

/** The seats above the limit, on which the light jobs of sparse tenants and flows start at once. */
export class Headroom {
  private jobs = 0;

  /** `shareSeats` is what the tenant would get if it competed with those that wait. */
  isTenantSparse(account: Account, shareSeats: number, nowMs: number): boolean {
    return account.lightUsage.seats(nowMs) < shareSeats * SPARSE_PART_OF_SHARE;
  }

  /** For the tenant that is first in the fair order, which can take nothing that it is not owed. */
  isUnderShare(account: Account, shareSeats: number, nowMs: number): boolean {
    const isUnderLately = account.lightUsage.seats(nowMs) < shareSeats * UNDER_PART_OF_SHARE;
    return isUnderLately && account.seats < shareSeats + 1;
  }

  /** Sparse flows draw on one budget, their tenant's, so a thousand identities gain nothing. */
  isFlowSparse({ account, flowUsage }: Claim, shareSeats: number, nowMs: number): boolean {
    return (
      flowUsage !== undefined &&
      flowUsage.seats(nowMs) < account.typicalFlowSeats * SPARSE_PART_OF_TYPICAL_FLOW &&
      account.headroomUsage.seats(nowMs) < shareSeats * SPARSE_PART_OF_SHARE
    );
  }

  hasRoomFor(account: Account): boolean {
    return this.jobs < MAX_JOBS && account.headroomJobs < MAX_JOBS_PER_TENANT;
  }

  take(account: Account): void {
    this.jobs++;
    account.headroomJobs++;
  }

  free(account: Account): void {
    this.jobs--;
    account.headroomJobs--;
  }
}
