import type { EventBoundary } from './event-boundary.ts';

/** client-go lists again if a watch ends within a second and has brought no event. */
const YOUNGEST_MS = 1500;
/** A watch that is never quiet may be sending its initial events, which cannot be resumed. */
const BUSY_PATIENCE_MS = 2000;
/** Where the end of an event cannot be seen, this much silence stands for one. */
const SILENCE_MS = 500;

/** Finds the moment at which a long-running response can end so that its client simply resumes. */
export class GracefulClose {
  private readonly startedMs = performance.now();
  private isBetweenEvents = true;
  private hasNewBytes = false;
  private lastBytesMs = 0;
  private firstAskedMs: number | undefined;
  /** Set once waiting for quiet has proved in vain: the response ends with its next whole event. */
  private isOverdue = false;

  constructor(
    private readonly boundary: EventBoundary,
    private readonly isWatch: boolean,
  ) {}

  get isMidEvent(): boolean {
    return this.boundary.isCertain && !this.isBetweenEvents;
  }

  /** Until its client would take an end for an ordinary one. */
  get youthMs(): number {
    return this.isWatch ? Math.max(0, this.startedMs + YOUNGEST_MS - performance.now()) : 0;
  }

  /** Takes each chunk. If the response is to end in this one, gives how many of its bytes still go. */
  finalBytesOf(chunk: Buffer): number | undefined {
    const wholeBytes = this.boundary.advance(chunk);
    this.isBetweenEvents = wholeBytes === chunk.length;
    this.hasNewBytes = true;
    return this.isOverdue ? wholeBytes : undefined;
  }

  /** Ask at intervals, from when the response should end. */
  mayEndNow(): boolean {
    const nowMs = performance.now();
    if (this.youthMs > 0) return false;
    this.firstAskedMs ??= nowMs;
    this.isOverdue = nowMs - this.firstAskedMs >= BUSY_PATIENCE_MS;
    if (this.hasNewBytes) {
      this.hasNewBytes = false;
      this.lastBytesMs = nowMs;
      return false;
    }
    if (this.isBetweenEvents) return true;
    return !this.boundary.isCertain && nowMs - this.lastBytesMs >= SILENCE_MS;
  }
}
