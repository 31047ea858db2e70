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
  private readonly heap = new Heap<T>();
  /** The largest tag that has been served. */
  private virtualNow = 0;
  private rebasedBy = 0;
  waitingWeight = 0;

  get first(): T | undefined {
    return this.heap.first;
  }

  /** Idleness earns at most `creditSeatMs`. Debt survives it, or a pause would erase a huge LIST. */
  catchUp(competitor: T, creditSeatMs: number): void {
    if (competitor.position >= 0) return;
    this.update(competitor);
    competitor.tag = Math.max(competitor.tag, this.virtualNow - creditSeatMs / competitor.weight);
  }

  join(competitor: T, creditSeatMs: number): void {
    if (competitor.position >= 0) return;
    this.catchUp(competitor, creditSeatMs);
    this.waitingWeight += competitor.weight;
    this.heap.add(competitor, competitor.tag);
  }

  leave(competitor: T): void {
    if (competitor.position < 0) return;
    this.heap.remove(competitor);
    // Weights may be fractions, whose rounding errors would add up.
    this.waitingWeight = this.heap.size === 0 ? 0 : this.waitingWeight - competitor.weight;
  }

  /** Takes over a competitor that has left another order, with neither debt nor credit. */
  adopt(competitor: T): void {
    competitor.tag = this.virtualNow;
    competitor.rebasedBy = this.rebasedBy;
  }

  /** The competitor is served in its turn, which moves virtual time up to it. */
  takeTurn(competitor: T): void {
    this.update(competitor);
    this.virtualNow = Math.max(this.virtualNow, competitor.tag);
    if (this.virtualNow < REBASE_AT_TAG) return;
    this.rebasedBy += this.virtualNow;
    this.heap.shiftKeys(this.virtualNow);
    this.virtualNow = 0;
  }

  /** A negative amount is a refund. */
  charge(competitor: T, seatMs: number): void {
    this.update(competitor);
    competitor.tag += seatMs / competitor.weight;
    if (competitor.position >= 0) this.heap.rekey(competitor, competitor.tag);
  }

  debtSeatMs(competitor: T): number {
    this.update(competitor);
    return (competitor.tag - this.virtualNow) * competitor.weight;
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

  private update(competitor: T): void {
    if (competitor.rebasedBy === this.rebasedBy) return;
    competitor.tag -= this.rebasedBy - competitor.rebasedBy;
    competitor.rebasedBy = this.rebasedBy;
  }
}
