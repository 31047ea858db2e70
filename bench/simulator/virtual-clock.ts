import { Heap, type HeapItem } from '../../src/scheduler/queuing/heap.ts';
import type { Clock } from '../../src/util/clock.ts';

interface Timer extends HeapItem {
  readonly dueMs: number;
  readonly run: () => void;
}

/** A clock that jumps from one event to the next. */
export class VirtualClock implements Clock {
  private readonly timers = new Heap<Timer>();
  private currentMs = 0;

  nowMs(): number {
    return this.currentMs;
  }

  after(delayMs: number, run: () => void): () => void {
    const timer = { position: -1, dueMs: this.currentMs + delayMs, run };
    this.timers.add(timer, timer.dueMs);
    return () => {
      if (timer.position >= 0) this.timers.remove(timer);
    };
  }

  advance(spanMs: number): void {
    const endMs = this.currentMs + spanMs;
    const { timers } = this;
    for (let timer = timers.first; timer && timer.dueMs <= endMs; timer = timers.first) {
      timers.remove(timer);
      this.currentMs = timer.dueMs;
      timer.run();
    }
    this.currentMs = endMs;
  }
}
