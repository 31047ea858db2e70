/** Knows its place in the one heap that may hold it: -1 while it is not there. */
export interface HeapItem {
  position: number;
}

const ARITY = 4;

/**
 * A priority queue whose items can leave or change their key. It is shallow, and its keys lie side
 * by side apart from the items, because with thousands of items cache misses are its main cost.
 */
export class Heap<T extends HeapItem> {
  readonly items: T[] = [];
  private readonly keys: number[] = [];

  add(item: T, key: number): void {
    this.siftUp(item, key, this.items.length);
  }

  remove(item: T): void {
    const { position } = item;
    item.position = -1;
    const last = this.items.pop();
    const lastKey = this.keys.pop();
    if (last === undefined || lastKey === undefined || last === item) return;
    last.position = position;
    this.rekey(last, lastKey);
  }

  rekey(item: T, key: number): void {
    const { position } = item;
    if (key < this.keyAt(position)) this.siftUp(item, key, position);
    else this.siftDown(item, key, position);
  }

  /** Lowers every key by the same amount, which keeps their order. */
  shiftKeys(amount: number): void {
    this.keys.forEach((key, position) => (this.keys[position] = key - amount));
  }

  private siftUp(item: T, key: number, from: number): void {
    let position = from;
    while (position > 0) {
      const parent = Math.floor((position - 1) / ARITY);
      if (this.keyAt(parent) <= key) break;
      this.move(parent, position);
      position = parent;
    }
    this.place(item, key, position);
  }

  private siftDown(item: T, key: number, from: number): void {
    const { length } = this.items;
    let position = from;
    for (let first = ARITY * position + 1; first < length; first = ARITY * position + 1) {
      let least = first;
      for (let child = first + 1; child < Math.min(first + ARITY, length); child++) {
        if (this.keyAt(child) < this.keyAt(least)) least = child;
      }
      // An equal key goes behind, so that equals take turns.
      if (this.keyAt(least) > key) break;
      this.move(least, position);
      position = least;
    }
    this.place(item, key, position);
  }

  private keyAt(position: number): number {
    return this.keys[position] ?? Infinity;
  }

  private move(from: number, to: number): void {
    const item = this.items[from];
    if (item !== undefined) this.place(item, this.keyAt(from), to);
  }

  private place(item: T, key: number, position: number): void {
    this.items[position] = item;
    this.keys[position] = key;
    item.position = position;
  }
}
