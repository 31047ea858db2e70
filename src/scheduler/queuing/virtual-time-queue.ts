import { Heap } from './heap.ts';

/** Tags are shifted back to zero here, long before a small charge would vanish in rounding. */
const REBASE_AT_TAG = 1e9;

/** One entry in a {@link VirtualTimeQueue}. */
export class VirtualTimeEntry {
  /** The seat-milliseconds served so far, divided by the weight. The lowest goes next. */
  tag = 0;
  weight = 1;
  /** Its place in the heap, or -1 while it has nothing to start. */
  position = -1;
  /** How much had been subtracted from all tags when this one was last brought up to date. */
  rebasedBy = 0;
}

/**
 * Start-time fair queuing: of the entries that wait, the one that has been served least for
 * its weight goes first. Each step costs O(log waiting), however many entries are idle.
 */
export class VirtualTimeQueue<T extends VirtualTimeEntry> {
  first: T | undefined;
  waitingWeight = 0;
  /** Empty while only one waits, as in most orders, where reaching into it would be the main cost. */
  private heap: Heap<T> | undefined;
  private waiting = 0;
  /** The largest tag that has been served. */
  private virtualNow = 0;
  private rebasedBy = 0;

  /** Idleness earns at most `creditSeatMs`. Debt survives it, or a pause would erase a huge LIST. */
  clampToVirtualTime(entry: T, creditSeatMs: number): void {
    if (entry.position >= 0) return;
    const earliestTag = this.virtualNow - creditSeatMs / entry.weight;
    entry.tag = Math.max(this.tagOf(entry), earliestTag);
  }

  join(entry: T, creditSeatMs: number): void {
    if (entry.position >= 0) return;
    this.clampToVirtualTime(entry, creditSeatMs);
    this.waitingWeight += entry.weight;
    if (this.first === undefined) {
      this.first = entry;
      entry.position = 0;
    } else {
      const heap = (this.heap ??= new Heap());
      if (this.waiting === 1) heap.add(this.first, this.tagOf(this.first));
      heap.add(entry, entry.tag);
      this.first = heap.first;
    }
    this.waiting++;
  }

  leave(entry: T): void {
    if (entry.position < 0) return;
    const { heap } = this;
    if (--this.waiting === 0 || heap === undefined) {
      entry.position = -1;
      this.first = undefined;
      // Weights may be fractions, whose rounding errors would add up.
      this.waitingWeight = 0;
      return;
    }
    heap.remove(entry);
    this.first = heap.first;
    if (this.waiting === 1) heap.clear();
    this.waitingWeight -= entry.weight;
  }

  /** Takes over an entry that has left another order, with neither debt nor credit. */
  adopt(entry: T): void {
    entry.tag = this.virtualNow;
    entry.rebasedBy = this.rebasedBy;
  }

  /** The entry is served in its turn, which moves virtual time up to it. */
  advance(entry: T): void {
    this.virtualNow = Math.max(this.virtualNow, this.tagOf(entry));
    if (this.virtualNow < REBASE_AT_TAG) return;
    this.rebasedBy += this.virtualNow;
    this.heap?.shiftKeys(this.virtualNow);
    this.virtualNow = 0;
  }

  /** A negative amount is a refund. */
  charge(entry: T, seatMs: number): void {
    entry.tag = this.tagOf(entry) + seatMs / entry.weight;
    if (entry.position < 0 || this.waiting === 1) return;
    this.heap?.rekey(entry, entry.tag);
    this.first = this.heap?.first;
  }

  debtSeatMs(entry: T): number {
    return (this.tagOf(entry) - this.virtualNow) * entry.weight;
  }

  /** Keeps the entry's debt or credit, in seat-milliseconds. */
  reweigh(entry: T, weight: number): void {
    if (weight === entry.weight) return;
    const wasWaiting = entry.position >= 0;
    this.leave(entry);
    entry.tag = this.virtualNow + this.debtSeatMs(entry) / weight;
    entry.weight = weight;
    if (wasWaiting) this.join(entry, Infinity);
  }

  private tagOf(entry: T): number {
    if (entry.rebasedBy !== this.rebasedBy) {
      entry.tag -= this.rebasedBy - entry.rebasedBy;
      entry.rebasedBy = this.rebasedBy;
    }
    return entry.tag;
  }
}
