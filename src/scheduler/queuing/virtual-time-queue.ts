import { Heap } from './heap.ts';

/** Tags are shifted back to zero here, long before a small charge would vanish in rounding. */
const REBASE_AT_TAG = 1e9;

/** One competitor in a {@link FairOrder}. */
export class Competitor {
  /** The seat-milliseconds served so far, divided by the weight. The lowest goes next. */
  tag = 0;
  weight = 1;
  /** Its place in the heap, or -1 while it has nothing to start. */
  position = -1;
  /** How much had been subtracted from all tags when this one was last brought up to date. */
  rebasedBy = 0;
}

/**
 * Start-time fair queuing: of the competitors that wait, the one that has been served least for
 * its weight goes first. Each step costs O(log waiting), however many competitors are idle.
 */
export class FairOrder<T extends Competitor> {
  first: T | undefined;
  waitingWeight = 0;
  /** Empty while only one waits, as in most orders, where reaching into it would be the main cost. */
  private heap: Heap<T> | undefined;
  private waiting = 0;
  /** The largest tag that has been served. */
  private virtualNow = 0;
  private rebasedBy = 0;

  /** Idleness earns at most `creditSeatMs`. Debt survives it, or a pause would erase a huge LIST. */
  catchUp(competitor: T, creditSeatMs: number): void {
    if (competitor.position >= 0) return;
    const earliestTag = this.virtualNow - creditSeatMs / competitor.weight;
    competitor.tag = Math.max(this.tagOf(competitor), earliestTag);
  }

  join(competitor: T, creditSeatMs: number): void {
    if (competitor.position >= 0) return;
    this.catchUp(competitor, creditSeatMs);
    this.waitingWeight += competitor.weight;
    if (this.first === undefined) {
      this.first = competitor;
      competitor.position = 0;
    } else {
      const heap = (this.heap ??= new Heap());
      if (this.waiting === 1) heap.add(this.first, this.tagOf(this.first));
      heap.add(competitor, competitor.tag);
      this.first = heap.first;
    }
    this.waiting++;
  }

  leave(competitor: T): void {
    if (competitor.position < 0) return;
    const { heap } = this;
    if (--this.waiting === 0 || heap === undefined) {
      competitor.position = -1;
      this.first = undefined;
      // Weights may be fractions, whose rounding errors would add up.
      this.waitingWeight = 0;
      return;
    }
    heap.remove(competitor);
    this.first = heap.first;
    if (this.waiting === 1) heap.clear();
    this.waitingWeight -= competitor.weight;
  }

  /** Takes over a competitor that has left another order, with neither debt nor credit. */
  adopt(competitor: T): void {
    competitor.tag = this.virtualNow;
    competitor.rebasedBy = this.rebasedBy;
  }

  /** The competitor is served in its turn, which moves virtual time up to it. */
  takeTurn(competitor: T): void {
    this.virtualNow = Math.max(this.virtualNow, this.tagOf(competitor));
    if (this.virtualNow < REBASE_AT_TAG) return;
    this.rebasedBy += this.virtualNow;
    this.heap?.shiftKeys(this.virtualNow);
    this.virtualNow = 0;
  }

  /** A negative amount is a refund. */
  charge(competitor: T, seatMs: number): void {
    competitor.tag = this.tagOf(competitor) + seatMs / competitor.weight;
    if (competitor.position < 0 || this.waiting === 1) return;
    this.heap?.rekey(competitor, competitor.tag);
    this.first = this.heap?.first;
  }

  debtSeatMs(competitor: T): number {
    return (this.tagOf(competitor) - this.virtualNow) * competitor.weight;
  }

  /** Keeps the competitor's debt or credit, in seat-milliseconds. */
  reweigh(competitor: T, weight: number): void {
    if (weight === competitor.weight) return;
    const wasWaiting = competitor.position >= 0;
    this.leave(competitor);
    competitor.tag = this.virtualNow + this.debtSeatMs(competitor) / weight;
    competitor.weight = weight;
    if (wasWaiting) this.join(competitor, Infinity);
  }

  private tagOf(competitor: T): number {
    if (competitor.rebasedBy !== this.rebasedBy) {
      competitor.tag -= this.rebasedBy - competitor.rebasedBy;
      competitor.rebasedBy = this.rebasedBy;
    }
    return competitor.tag;
  }
}
