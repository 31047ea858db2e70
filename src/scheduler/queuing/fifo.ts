import type { WorkKind } from '../work.ts';
import { VirtualTimeEntry } from './virtual-time-queue.ts';

/** A stalled FIFO holds requests that tend to stall, and competes only while their tenant has room for them. */
export type FifoKind = WorkKind | 'stalled';

export class FifoEntry {
  fifo: Fifo<this> | undefined;
  previous: this | undefined;
  next: this | undefined;
  /** What it adds to its FIFO's waiting work. */
  waitingSeatMs = 0;
}

/** A first-in, first-out list of requests that any of them can leave in constant time. */
export class Fifo<T extends FifoEntry> extends VirtualTimeEntry {
  head: T | undefined;
  tail: T | undefined;
  length = 0;
  waitingSeatMs = 0;

  constructor(readonly kind: FifoKind) {
    super();
  }

  append(request: T): void {
    request.fifo = this;
    request.previous = this.tail;
    if (this.tail === undefined) this.head = request;
    else this.tail.next = request;
    this.tail = request;
    this.length++;
    this.waitingSeatMs += request.waitingSeatMs;
  }

  unlink(request: T): void {
    if (request.previous === undefined) this.head = request.next;
    else request.previous.next = request.next;
    if (request.next === undefined) this.tail = request.previous;
    else request.next.previous = request.previous;
    request.previous = request.next = undefined;
    this.length--;
    this.waitingSeatMs = this.length === 0 ? 0 : this.waitingSeatMs - request.waitingSeatMs;
  }
}
