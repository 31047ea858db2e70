import type { Account, Ancestor } from './node.ts';
import type { Claim, RunningPlace } from './queued-request.ts';

/** The width of a large LIST. This much in flight is about the least that a flood has. */
export const HEAVY_WIDTH = 8;
/** These bounds hold under a low limit, and grow with a higher one. */
export const LEAST_HEADROOM_JOBS = 64;
const LEAST_PARKED_SEATS = 2048;
/** One tenant may have this part of the headroom, and of the parked seats. */
const TENANT_PART = 1 / 8;

/** Counts the seats that running jobs hold: under the limit, on headroom, and parked. */
export class Seats {
  /** Those that count against the limit. */
  inUse = 0;
  /** With those on headroom and the exempt ones, but not the parked. */
  all = 0;
  parked = 0;
  limit = 0;
  groupLimit = 0;
  headroomPart = 1;
  /** Where requests take longer, a sparse tenant has more of them in flight at the same rate. */
  latencyMultiple = 1;
  slowdown = 1;
  transitMs = 0;
  headroomJobs = 0;

  /** A light job waits for whole time slices, but a wide one is slowed only by the number of its like. */
  slowdownOf(width: number, slowdown = this.slowdown): number {
    const seats = Math.max(width, this.all);
    return Math.min(slowdown, seats / width + Math.max(0, slowdown - 2 * seats));
  }

  hasHeadroomFor(top: Account, isUnderShare: boolean): boolean {
    const jobs = Math.max(LEAST_HEADROOM_JOBS, this.groupLimit, this.inUse);
    const multiple = isUnderShare ? this.latencyMultiple : 1;
    const tenantPart = Math.min(1 / 2, TENANT_PART * Math.max(1, multiple));
    return this.headroomJobs < jobs * this.headroomPart && top.headroomJobs < jobs * tenantPart;
  }

  hasParkingFor({ account, seats }: Claim): boolean {
    const most = Math.max(LEAST_PARKED_SEATS, this.groupLimit / TENANT_PART);
    return this.parked + seats <= most && account.top.parkedSeats + seats <= most * TENANT_PART;
  }

  occupy(claim: Claim, place: RunningPlace, seats: number): void {
    claim.place = place;
    claim.seats = seats;
    this.count(claim, 1);
  }

  vacate(claim: Claim): void {
    this.count(claim, -1);
  }

  park(claim: Claim): void {
    this.vacate(claim);
    claim.isParked = true;
    this.occupy(claim, 'unseated', claim.seats);
  }

  private count(claim: Claim, change: 1 | -1): void {
    const { account: from, place, isParked } = claim;
    const seats = change * claim.seats;
    from.ceiling.add(seats);
    for (let account: Ancestor = from; account; account = account.parent) {
      if (isParked) account.parkedSeats += seats;
      else account.seats += seats;
    }
    if (isParked) this.parked += seats;
    else this.all += seats;
    if (place === 'seated') this.inUse += seats;
    else if (place === 'headroom') {
      this.headroomJobs += change;
      from.top.headroomJobs += change;
    }
  }
}
