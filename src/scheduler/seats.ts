import type { Account, Ancestor } from './account.ts';
import type { Claim, RunningPlace } from './claim.ts';

/** A sparse tenant needs several seats, or its own requests queue behind each other. */
const MAX_HEADROOM_JOBS_PER_TENANT = 8;
export const MAX_HEADROOM_JOBS = 64;
const MAX_PARKED_SEATS_PER_TENANT = 256;
const MAX_PARKED_SEATS = 2048;

/** Counts the seats that running jobs hold: under the limit, on headroom, and parked. */
export class Seats {
  /** Those that count against the limit. */
  inUse = 0;
  headroomPart = 1;
  private headroomJobs = 0;
  private parked = 0;

  hasHeadroomFor({ top }: Account): boolean {
    return (
      this.headroomJobs < MAX_HEADROOM_JOBS * this.headroomPart &&
      top.headroomJobs < MAX_HEADROOM_JOBS_PER_TENANT
    );
  }

  hasParkingFor({ account, seats }: Claim): boolean {
    return (
      this.parked + seats <= MAX_PARKED_SEATS &&
      account.top.parkedSeats + seats <= MAX_PARKED_SEATS_PER_TENANT
    );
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
    else if (place === 'seated') this.inUse += seats;
    else if (place === 'headroom') {
      this.headroomJobs += change;
      from.top.headroomJobs += change;
    }
  }
}
