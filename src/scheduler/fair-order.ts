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
  private readonly heap: T[] = [];
  /** The largest tag that has been served. */
  private virtualNow = 0;
  private rebasedBy = 0;
  waitingWeight = 0;

  get first(): T | undefined {
    return this.heap[0];
  }

  get waiting(): readonly T[] {
    return this.heap;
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
    this.siftUp(competitor, this.heap.length);
  }

  leave(competitor: T): void {
    const { position } = competitor;
    if (position < 0) return;
    competitor.position = -1;
    const last = this.heap.pop();
    this.waitingWeight = this.heap.length === 0 ? 0 : this.waitingWeight - competitor.weight;
    if (last === undefined || last === competitor) return;
    this.siftUp(last, position);
    this.siftDown(last, last.position);
  }

  /** The competitor is served in its turn, which moves virtual time up to it. */
  takeTurn(competitor: T): void {
    this.virtualNow = Math.max(this.virtualNow, competitor.tag);
    if (this.virtualNow < REBASE_AT_TAG) return;
    this.rebasedBy += this.virtualNow;
    this.virtualNow = 0;
    for (const waiting of this.heap) this.update(waiting);
  }

  /** A negative amount is a refund. */
  charge(competitor: T, seatMs: number): void {
    this.update(competitor);
    competitor.tag += seatMs / competitor.weight;
    if (competitor.position < 0) return;
    if (seatMs > 0) this.siftDown(competitor, competitor.position);
    else this.siftUp(competitor, competitor.position);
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

  private siftUp(competitor: T, from: number): void {
    let position = from;
    while (position > 0) {
      const parentPosition = (position - 1) >> 1;
      const parent = this.heap[parentPosition];
      if (parent === undefined || parent.tag <= competitor.tag) break;
      this.place(parent, position);
      position = parentPosition;
    }
    this.place(competitor, position);
  }

  private siftDown(competitor: T, from: number): void {
    const { heap } = this;
    let position = from;
    for (let left = 2 * position + 1; left < heap.length; left = 2 * position + 1) {
      let child = heap[left];
      const right = left + 1 < heap.length ? heap[left + 1] : undefined;
      if (child === undefined) break;
      if (right !== undefined && right.tag < child.tag) child = right;
      if (child.tag > competitor.tag) break;
      const childPosition = child.position;
      this.place(child, position);
      position = childPosition;
    }
    this.place(competitor, position);
  }

  private place(competitor: T, position: number): void {
    this.heap[position] = competitor;
    competitor.position = position;
  }
}
