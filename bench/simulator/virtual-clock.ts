import type { Clock } from '../../src/scheduler/clock.ts';
import { Competitor, FairOrder } from '../../src/scheduler/fair-order.ts';

class Timer extends Competitor {
  constructor(
    dueMs: number,
    readonly run: () => void,
  ) {
    super();
    this.tag = dueMs;
  }
}

/** A clock that jumps from one event to the next. */
export class VirtualClock implements Clock {
  /** A fair order in which nobody takes turns is a priority queue. */
  private readonly agenda = new FairOrder<Timer>();
  private currentMs = 0;

  nowMs(): number {
    return this.currentMs;
  }

  after(delayMs: number, run: () => void): () => void {
    const due = new Timer(this.currentMs + delayMs, run);
    this.agenda.join(due, Infinity);
    return () => this.agenda.leave(due);
  }

  advance(spanMs: number): void {
    const endMs = this.currentMs + spanMs;
    for (let due = this.agenda.first; due && due.tag <= endMs; due = this.agenda.first) {
      this.agenda.leave(due);
      this.currentMs = due.tag;
      due.run();
    }
    this.currentMs = endMs;
  }
}
