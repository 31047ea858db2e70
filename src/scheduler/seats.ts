import type { Ancestor, QueuedRequest, RunningPlace, SchedulerNode } from './tree.ts';

/** The width of a large LIST. This much in flight is about the least that a flood has. */
export const HEAVY_WIDTH = 8;
/** These bounds hold under a low limit, and grow with a higher one. */
export const LEAST_HEADROOM_REQUESTS = 64;
const LEAST_PARKED_SEATS = 2048;
/** One tenant may have this part of the headroom, and of the parked seats. */
const TENANT_PART = 1 / 8;

/** Counts the seats that running requests hold: under the limit, on headroom, and parked. */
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
  headroomRequests = 0;

  /** A light request waits for whole time slices, but a wide one is slowed only by the number of its like. */
  slowdownOf(width: number, slowdown = this.slowdown): number {
    const seats = Math.max(width, this.all);
    return Math.min(slowdown, seats / width + Math.max(0, slowdown - 2 * seats));
  }

  hasHeadroomFor(top: SchedulerNode, isUnderShare: boolean): boolean {
    const requests = Math.max(LEAST_HEADROOM_REQUESTS, this.groupLimit, this.inUse);
    const multiple = isUnderShare ? this.latencyMultiple : 1;
    const tenantPart = Math.min(1 / 2, TENANT_PART * Math.max(1, multiple));
    return (
      this.headroomRequests < requests * this.headroomPart &&
      top.headroomRequests < requests * tenantPart
    );
  }

  hasParkingFor({ node, seats }: QueuedRequest): boolean {
    const most = Math.max(LEAST_PARKED_SEATS, this.groupLimit / TENANT_PART);
    return this.parked + seats <= most && node.top.parkedSeats + seats <= most * TENANT_PART;
  }

  occupy(request: QueuedRequest, place: RunningPlace, seats: number): void {
    request.place = place;
    request.seats = seats;
    this.count(request, 1);
  }

  vacate(request: QueuedRequest): void {
    this.count(request, -1);
  }

  park(request: QueuedRequest): void {
    this.vacate(request);
    request.isParked = true;
    this.occupy(request, 'unseated', request.seats);
  }

  private count(request: QueuedRequest, change: 1 | -1): void {
    const { node: from, place, isParked } = request;
    const seats = change * request.seats;
    from.quota.add(seats);
    for (let node: Ancestor = from; node; node = node.parent) {
      if (isParked) node.parkedSeats += seats;
      else node.seats += seats;
    }
    if (isParked) this.parked += seats;
    else this.all += seats;
    if (place === 'seated') this.inUse += seats;
    else if (place === 'headroom') {
      this.headroomRequests += change;
      from.top.headroomRequests += change;
    }
  }
}
