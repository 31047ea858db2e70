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
  private size = 0;
  /** Neither array ever shrinks: one that is popped empty gives up its store, and the next push makes another. */
  private readonly items: (T | undefined)[] = [];
  private readonly keys: number[] = [];

  get first(): T | undefined {
    return this.items[0];
  }

  add(item: T, key: number): void {
    this.siftUp(item, key, this.size++);
  }

  remove(item: T): void {
    const { position } = item;
    item.position = -1;
    const last = this.items[--this.size];
    this.items[this.size] = undefined;
    if (last === undefined || last === item) return;
    last.position = position;
    this.rekey(last, this.keyAt(this.size));
  }

  /** Unlike `remove`, it leaves the items' positions as they are. */
  clear(): void {
    this.items.fill(undefined, 0, this.size);
    this.size = 0;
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
      const parent = ((position - 1) / ARITY) | 0;
      if (this.keyAt(parent) <= key) break;
      this.move(parent, position);
      position = parent;
    }
    this.place(item, key, position);
  }

  private siftDown(item: T, key: number, from: number): void {
    const { size } = this;
    let position = from;
    for (let first = ARITY * position + 1; first < size; first = ARITY * position + 1) {
      let least = first;
      let leastKey = this.keyAt(first);
      const end = Math.min(first + ARITY, size);
      for (let child = first + 1; child < end; child++) {
        const childKey = this.keyAt(child);
        if (childKey >= leastKey) continue;
        least = child;
        leastKey = childKey;
      }
      // An equal key goes behind, so that equals take turns.
      if (leastKey > key) break;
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
