import type { ConcurrencyController, InFlight } from '../../concurrency/controller.ts';
import type { ResponseTime } from '../../concurrency/sampling/response-slowdown.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { QueuedRequest } from '../../scheduler/tree.ts';
import type { Outcome } from '../admission-request.ts';
import { widthOfBytes, type CostEstimate } from './cost-estimate.ts';
import { ResponseProgress } from './response-progress.ts';

export interface ExecutionParts {
  readonly scheduler: Scheduler;
  readonly controller: ConcurrencyController;
}

/** A request from its start until it gives up its seats: the work that it causes, and what that teaches. */
export class Execution {
  readonly progress: ResponseProgress;
  /** The seats that its own size calls for, whatever the limit. */
  width: number;
  private readonly seatsAtStart: number;
  private readonly startedAlone: boolean;
  private hasStalled = false;
  /** Set once it is known to wait and not to work. */
  private finalWorkMs: number | undefined;

  constructor(
    private readonly parts: ExecutionParts,
    readonly scheduled: QueuedRequest,
    private readonly estimate: CostEstimate,
    readonly kind: 'read' | 'write' | 'watch' | 'stream',
    width: number,
    nowMs: number,
    /** Hears when a watch has sent the objects that were there. */
    private readonly owner: { replayed(nowMs: number): void },
  ) {
    const { controller } = parts;
    this.width = width;
    this.seatsAtStart = controller.ownSeats;
    this.startedAlone = this.isAlone;
    this.progress = new ResponseProgress(estimate, controller.workClock, nowMs);
  }

  /** However wide, it takes one worker. */
  private get isAlone(): boolean {
    return this.parts.controller.isIdleBeside(this.scheduled.seats - 1);
  }

  carried(bytes: number, nowMs: number): void {
    this.progress.carried(bytes, nowMs);
    this.width = Math.max(this.width, widthOfBytes(this.progress.bytes));
    this.parts.scheduler.widen(this.scheduled, this.width, nowMs);
  }

  /** Runs every few milliseconds. */
  tick(nowMs: number): void {
    const { scheduled, progress, estimate } = this;
    const { scheduler, controller } = this.parts;
    const workMs = this.workMs(nowMs);
    scheduler.shares.chargeOverrun(scheduled, this.width * workMs, nowMs);
    if (this.kind === 'watch' && progress.hasReplayed(this.width, nowMs)) {
      this.owner.replayed(nowMs);
      return;
    }
    if (!this.hasStalled && progress.hasStalled(nowMs, controller.isOverloaded)) {
      this.hasStalled = true;
      estimate.noteStall(true);
    }
    const isLikelyToStall = progress.isLikelyToStall(nowMs) && !controller.isOverloaded;
    if (scheduled.isParked || !(this.hasStalled || isLikelyToStall)) return;
    // A silent collection may be hard at work for all that we know, so it goes on paying.
    if (scheduler.park(scheduled, nowMs) && !estimate.isCollection) this.finalWorkMs = workMs;
  }

  /** Gives its cost in seat-milliseconds. */
  end(outcome: Outcome, nowMs: number): number {
    const { progress, estimate, scheduled } = this;
    const { controller } = this.parts;
    const { status, bytes, sentMs, firstByteMs: respondedAfterMs } = progress;
    const workMs = this.workMs(nowMs);
    const isShort = this.kind === 'read' || this.kind === 'write';
    const isSampled = isShort && (scheduled.place === 'seated' || scheduled.place === 'headroom');
    const isOverloaded = status === 429 || status >= 500 || outcome === 'failed';
    const tell = (time?: ResponseTime): void =>
      controller.noteResponse(scheduled.node.top, this.kind === 'write', time);
    estimate.hasEnded ||= status !== 0;
    if (outcome === 'completed' && !this.hasStalled && progress.wasPrompt(nowMs))
      estimate.noteStall(false);
    if (isOverloaded && isSampled) tell();
    // A rejection is quick and says nothing.
    if (status >= 400 && status < 500) return this.width * workMs;
    if (outcome !== 'completed' || respondedAfterMs === undefined || isOverloaded) {
      estimate.learnAtLeast(bytes, workMs);
      return this.width * workMs;
    }
    const { serviceMs, jitterMs } = controller.workClock;
    const firstByteMs = Math.max(
      serviceMs + jitterMs,
      progress.serverMs(sentMs + respondedAfterMs),
    );
    const rivals = Math.max(this.seatsAtStart, controller.ownSeats, this.width) / this.width;
    if (estimate.isKnown && isSampled)
      tell({
        serverMs: firstByteMs,
        slowdown: estimate.leastSlowdownOf(firstByteMs, bytes),
        rivals,
      });
    const slowdown = progress.slowdown(nowMs);
    const measuredMs = this.finalWorkMs ?? this.measuredWorkMs(nowMs);
    const wasAlone = this.startedAlone && this.isAlone;
    estimate.learn({ workMs: measuredMs, slowdown, bytes, firstByteMs, wasAlone });
    return Math.max(widthOfBytes(bytes), Math.min(this.width, estimate.width)) * workMs;
  }

  /** How long it would have taken so far on an idle server next door. */
  private workMs(nowMs: number): number {
    if (this.finalWorkMs !== undefined) return this.finalWorkMs;
    const measuredMs = this.measuredWorkMs(nowMs);
    return this.estimate.asIfIdle(measuredMs, this.progress.slowdown(nowMs));
  }

  private measuredWorkMs(nowMs: number): number {
    const { progress } = this;
    const isReplaying = this.kind === 'watch' && progress.status !== 0;
    const serverMs = progress.serverMs(isReplaying ? progress.flowedMs : nowMs);
    return serverMs / this.parts.scheduler.seats.slowdownOf(this.width, progress.slowdown(nowMs));
  }
}

/** Requests of a tenant that has just been enforced count as under the limit, and parked ones not at all. */
export function inFlightOf(running: Iterable<Execution>, nowMs: number, ownCalls = 0): InFlight {
  let [requests, seats, allSeats, unlimitedSeats, writes, agesMs] = [0, 0, 0, ownCalls, 0, 0];
  for (const { scheduled, width, kind, progress } of running) {
    if (scheduled.isParked || scheduled.place === 'headroom') unlimitedSeats += width;
    if (scheduled.isParked) continue;
    allSeats += width;
    if (scheduled.place === 'headroom' || scheduled.node.top.isExempt) continue;
    requests++;
    seats += width;
    agesMs += nowMs - progress.sentMs;
    if (kind === 'write') writes++;
  }
  requests ||= 1;
  // On average a request is half way.
  return {
    seats,
    allSeats,
    unlimitedSeats,
    writes,
    width: seats / requests,
    latencyMs: (2 * agesMs) / requests,
  };
}
