import { Heap, type HeapItem } from '../../../src/scheduler/queuing/heap.ts';
import type { Clock } from '../../../src/util/clock.ts';

/** How a server's workers treat more jobs than they are. */
export const DISCIPLINES = ['shared', 'first-come', 'time-sliced'] as const;
export type Discipline = (typeof DISCIPLINES)[number];

/** How long Go lets one goroutine run while others wait. */
const SLICE_MS = 10;
/** A job with less than this left is done, whatever the rounding. */
const ROUNDING_MS = 1e-6;

export interface Workers {
  /** The result drops what is left of the job, which then ends at its next turn. */
  run(workMs: number, done: () => void): () => void;
  /** 0 stalls every job. */
  setCount(count: number): void;
}

export function createWorkers(clock: Clock, count: number, discipline: Discipline): Workers {
  if (discipline === 'shared') return new SharedWorkers(clock, count);
  return new QueuedWorkers(clock, count, discipline === 'first-come' ? Infinity : SLICE_MS);
}

interface SharedJob extends HeapItem {
  readonly doneAtServedMs: number;
  readonly done: () => void;
}

/** Processor sharing: every job inside advances at the same pace, that of one worker at most. */
class SharedWorkers implements Workers {
  private readonly jobs = new Heap<SharedJob>();
  private inside = 0;
  /** The work that a job would have had if it had been inside from the start. */
  private servedMs = 0;
  private updatedMs = 0;
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private count: number,
  ) {}

  run(workMs: number, done: () => void): () => void {
    this.catchUp();
    const job = { position: -1, doneAtServedMs: this.servedMs + workMs, done };
    this.jobs.add(job, job.doneAtServedMs);
    this.inside++;
    this.schedule();
    return () => {
      if (job.position < 0) return;
      this.jobs.remove(job);
      this.jobs.add(job, (job.doneAtServedMs = 0));
      this.schedule();
    };
  }

  setCount(count: number): void {
    this.catchUp();
    this.count = count;
    this.schedule();
  }

  private get pace(): number {
    return Math.min(1, this.count / Math.max(1, this.inside));
  }

  private catchUp(): void {
    const nowMs = this.clock.nowMs();
    this.servedMs += (nowMs - this.updatedMs) * this.pace;
    this.updatedMs = nowMs;
  }

  private schedule(): void {
    this.cancelTimer?.();
    const next = this.jobs.first;
    if (next === undefined || this.count === 0) return;
    const leftMs = Math.max(0, next.doneAtServedMs - this.servedMs);
    this.cancelTimer = this.clock.after(leftMs / this.pace, this.finish);
  }

  /** A real timer may come early or late, so it finishes what is due, be that none or many. */
  private readonly finish = (): void => {
    const { jobs } = this;
    this.catchUp();
    const finished: SharedJob[] = [];
    while (jobs.first && jobs.first.doneAtServedMs <= this.servedMs + ROUNDING_MS) {
      finished.push(jobs.first);
      jobs.remove(jobs.first);
    }
    this.inside -= finished.length;
    this.schedule();
    for (const { done } of finished) done();
  };
}

/** Jobs take turns in one queue, each for a slice at most. */
class QueuedWorkers implements Workers {
  private readonly runnable: { leftMs: number; readonly done: () => void }[] = [];
  private busy = 0;

  constructor(
    private readonly clock: Clock,
    private count: number,
    private readonly sliceMs: number,
  ) {}

  run(workMs: number, done: () => void): () => void {
    const job = { leftMs: workMs, done };
    this.runnable.push(job);
    this.fill();
    return () => (job.leftMs = 0);
  }

  setCount(count: number): void {
    this.count = count;
    this.fill();
  }

  private fill(): void {
    while (this.busy < this.count) {
      const job = this.runnable.shift();
      if (job === undefined) return;
      const sliceMs = Math.min(job.leftMs, this.sliceMs);
      job.leftMs -= sliceMs;
      this.busy++;
      this.clock.after(sliceMs, () => {
        this.busy--;
        const isDone = job.leftMs === 0;
        if (!isDone) this.runnable.push(job);
        this.fill();
        if (isDone) job.done();
      });
    }
  }
}
