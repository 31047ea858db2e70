import type { Account } from './node.ts';

/**
 * A hard bound on the seats, parked ones included, that some accounts hold together. It stands apart
 * from them because a job may spend one tenant's share under another's limits.
 */
export class Ceiling {
  seats = 0;
  /** The accounts that have left the fair order until seats come free here. */
  blocked: Account[] | undefined;

  /** What counts here counts against `outer` too. */
  constructor(
    public limit = Infinity,
    readonly outer?: Ceiling,
  ) {}

  /**
   * This ceiling or an outer one, if it has no room for the job. One that is wider than a ceiling runs
   * alone. Nothing passes a job that is blocked, or narrow jobs would starve a wide one.
   */
  inTheWayOf(width: number): Ceiling | undefined {
    const isFull = this.seats > 0 && this.seats + width > this.limit;
    return isFull || this.blocked !== undefined ? this : this.outer?.inTheWayOf(width);
  }

  isWithin(other: Ceiling): boolean {
    return this === other || (this.outer?.isWithin(other) ?? false);
  }

  add(seats: number): void {
    this.seats += seats;
    this.outer?.add(seats);
  }
}
