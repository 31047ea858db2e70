import type { WorkClock } from '../../concurrency/work-clock.ts';
import { BYTES_PER_SEAT, type CostEstimate } from './cost-estimate.ts';

/** What the server does for a compressed response goes by its plain size, about this much larger. */
const COMPRESSION_RATIO = 10;
const BLOCKED_STALLS_AFTER_MS = 50;
/**
 * The silences below are on the work clock, so a busy server stretches them. Kubernetes aims to
 * answer for one object within a second, and one that takes most of that waits for something else.
 */
const STALLS_AFTER_MS = 750;
/** A request between the two says nothing of its class, or a class near the line would flap. */
const PROMPT_WITHIN_MS = 600;
/** Where its like have lately stalled, or none has ever been answered. */
const PARK_STALLING_AFTER_MS = 200;
/** A collection is silent while the server works on it, so it gets longer. */
const COLLECTION_STALLS_AFTER_MS = 1000;
/** The lull that ends a watch's replay: short once about all that was expected has come. */
const REPLAY_LULL_MS = 15;
const EARLY_REPLAY_LULL_MS = 150;
const MAX_REPLAY_MS_PER_SEAT = 600;

/** What has come of a request since it was sent, and what its silences mean. */
export class ResponseProgress {
  /** 0 until the response's headers have come. */
  status = 0;
  /** Of the response, as if it were not compressed. */
  bytes = 0;
  firstByteMs: number | undefined;
  /** When the headers came, or the latest seat's worth of bytes. Events that trickle in do not count. */
  flowedMs: number;
  private readonly sentWorkMs: number;
  private lastByteWorkMs: number;
  private flowedWorkMs: number;
  private byteWeight = 1;
  private blockedSinceMs = Infinity;
  private blockedMs = 0;

  constructor(
    private readonly estimate: CostEstimate,
    private readonly workClock: WorkClock,
    readonly sentMs: number,
  ) {
    this.flowedMs = sentMs;
    this.sentWorkMs = this.lastByteWorkMs = this.flowedWorkMs = workClock.at(sentMs);
  }

  responseStarted(status: number, isCompressed: boolean, nowMs: number): void {
    this.status = status;
    this.byteWeight = isCompressed ? COMPRESSION_RATIO : 1;
    this.firstByteMs = nowMs - this.sentMs;
    this.noteFlow(nowMs);
  }

  carried(bytes: number, nowMs: number): void {
    const seatsBefore = Math.floor(this.bytes / BYTES_PER_SEAT);
    this.bytes += bytes * this.byteWeight;
    if (Math.floor(this.bytes / BYTES_PER_SEAT) > seatsBefore) this.noteFlow(nowMs);
    else this.lastByteWorkMs = this.workClock.at(nowMs);
  }

  readerBlocked(isBlocked: boolean, nowMs: number): void {
    this.blockedMs += Math.max(0, nowMs - this.blockedSinceMs);
    this.blockedSinceMs = isBlocked ? nowMs : Infinity;
    this.noteFlow(nowMs);
  }

  /** Its time in the server until `endMs`: without the way there and back, or waiting for its reader. */
  serverMs(endMs: number): number {
    const { transitMs, serviceMs } = this.workClock;
    const blockedMs = this.blockedMs + Math.max(0, endMs - this.blockedSinceMs);
    return Math.max(serviceMs / 2, endMs - this.sentMs - blockedMs - transitMs);
  }

  /** The server's mean slowdown since it was sent, or more if a stall has only just been noticed. */
  slowdown(nowMs: number): number {
    const workMs = this.workClock.at(nowMs) - this.sentWorkMs;
    return Math.max(
      1,
      workMs > 0 ? (nowMs - this.sentMs) / workMs : 1,
      this.workClock.slowdown / 4,
    );
  }

  hasReplayed(seats: number, nowMs: number): boolean {
    if (this.status === 0) return false;
    const { transitMs, slowdown } = this.workClock;
    const workMs = this.workClock.at(nowMs);
    if (workMs - this.sentWorkMs > seats * MAX_REPLAY_MS_PER_SEAT) return true;
    if (this.blockedSinceMs !== Infinity) return false;
    const { isKnown, bytes } = this.estimate;
    const lullMs = isKnown && this.bytes >= 0.9 * bytes ? REPLAY_LULL_MS : EARLY_REPLAY_LULL_MS;
    // TCP may pause for a round trip at any point.
    return workMs - this.flowedWorkMs >= lullMs + transitMs / slowdown;
  }

  /** It waits for something other than the server's workers. */
  hasStalled(nowMs: number, isServerOverloaded: boolean): boolean {
    const { isCollection, isStalling, workMs } = this.estimate;
    const patienceMs = isCollection
      ? COLLECTION_STALLS_AFTER_MS + 2 * (isStalling ? 0 : workMs)
      : STALLS_AFTER_MS;
    return (
      nowMs - this.blockedSinceMs >= BLOCKED_STALLS_AFTER_MS ||
      (!isServerOverloaded && this.silentMs(nowMs) >= patienceMs)
    );
  }

  wasPrompt(nowMs: number): boolean {
    const workMs = this.serverMs(nowMs) / this.slowdown(nowMs);
    return this.estimate.isCollection || workMs < PROMPT_WITHIN_MS;
  }

  isLikelyToStall(nowMs: number): boolean {
    const { isCollection, isStalling, hasEnded } = this.estimate;
    return (
      (isStalling || !hasEnded) && !isCollection && this.silentMs(nowMs) >= PARK_STALLING_AFTER_MS
    );
  }

  /** The least that it can be, as jitter may hide some of the slowdown. */
  private silentMs(nowMs: number): number {
    const { slowdown, transitMs, jitterMs, serviceMs } = this.workClock;
    const workMs = this.workClock.at(nowMs) - this.lastByteWorkMs - transitMs / slowdown;
    return workMs / (1 + jitterMs / (3 * serviceMs * slowdown));
  }

  private noteFlow(nowMs: number): void {
    this.flowedMs = nowMs;
    this.lastByteWorkMs = this.flowedWorkMs = this.workClock.at(nowMs);
  }
}
