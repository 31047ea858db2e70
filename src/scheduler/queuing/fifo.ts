import type { Claim, JobKind } from '../queued-request.ts';
import { Competitor } from './virtual-time-queue.ts';

/** A siding holds jobs that tend to stall, and competes only while their tenant has room for them. */
export type LaneKind = JobKind | 'siding';

/** A first-in, first-out list of claims that any of them can leave in constant time. */
export class Lane extends Competitor {
  head: Claim | undefined;
  tail: Claim | undefined;
  length = 0;
  waitingSeatMs = 0;

  constructor(readonly kind: LaneKind) {
    super();
  }

  append(claim: Claim): void {
    claim.lane = this;
    claim.previous = this.tail;
    if (this.tail === undefined) this.head = claim;
    else this.tail.next = claim;
    this.tail = claim;
    this.length++;
    this.waitingSeatMs += claim.waitingSeatMs;
  }

  unlink(claim: Claim): void {
    if (claim.previous === undefined) this.head = claim.next;
    else claim.previous.next = claim.next;
    if (claim.next === undefined) this.tail = claim.previous;
    else claim.next.previous = claim.previous;
    claim.previous = claim.next = undefined;
    this.length--;
    this.waitingSeatMs = this.length === 0 ? 0 : this.waitingSeatMs - claim.waitingSeatMs;
  }
}
