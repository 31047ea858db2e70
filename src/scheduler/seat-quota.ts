import type { SchedulerNode } from './node.ts';

/**
 * A hard bound on the seats, parked ones included, that some nodes hold together. It stands apart
 * from them because a request may spend one tenant's share under another's limits.
 */
export class SeatQuota {
  seats = 0;
  /** The nodes that have left the fair order until seats come free here. */
  blocked: SchedulerNode[] | undefined;

  /** What counts here counts against `outer` too. */
  constructor(
    public limit = Infinity,
    readonly outer?: SeatQuota,
  ) {}

  /**
   * This quota or an outer one, if it has no room for the request. One that is wider than a quota runs
   * alone. Nothing passes a request that is blocked, or narrow requests would starve a wide one.
   */
  inTheWayOf(width: number): SeatQuota | undefined {
    const isFull = this.seats > 0 && this.seats + width > this.limit;
    return isFull || this.blocked !== undefined ? this : this.outer?.inTheWayOf(width);
  }

  isWithin(other: SeatQuota): boolean {
    return this === other || (this.outer?.isWithin(other) ?? false);
  }

  add(seats: number): void {
    this.seats += seats;
    this.outer?.add(seats);
  }
}
