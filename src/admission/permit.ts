import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Rejection } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import { QueuedRequest } from '../scheduler/tree.ts';
import type { ShedReason, Work, WorkKind } from '../scheduler/work.ts';
import type { Clock } from '../util/clock.ts';
import type { AdmissionRequest, Outcome } from './admission-request.ts';
import { isCollection, widthOfBytes, type CostEstimate } from './cost/cost-estimate.ts';
import { Execution, type ExecutionParts } from './cost/execution.ts';
import { openLimitMet, queueVerdict, withFullQueue } from './quotas.ts';
import type { RateLimiter, Reservation } from './rate-limit/rate-limiter.ts';
import { throttled, type ExceededLimit, type ThrottleReason } from './rejections.ts';
import type { TenantState } from './tenant-state.ts';

/** A megabyte of events or of a stream costs about a fifth of what a megabyte of LIST does. */
const SEAT_MS_PER_STREAMED_BYTE = 50 / 1e6;
/** So many LISTs of an unknown size may be in the server for one tenant, until the first has ended. */
const UNKNOWN_LISTS_AT_ONCE = 32;
const READ_VERBS = new Set(['get', 'list', 'watch', 'head', 'options']);

/** The parts that all permits share. */
export interface AdmissionParts extends ExecutionParts {
  readonly rateLimiter: RateLimiter;
  readonly clock: Clock;
  readonly random: () => number;
  /** The requests that have started and still hold, or have parked, their seats. */
  readonly running: Set<Execution>;
}

/** Hears the verdict exactly once, possibly before `admit` returns, unless the permit is released first. */
export interface AdmissionListener {
  seated(permit: Permit): void;
  refused(rejection: Rejection): void;
  /** The permit's cost has grown. */
  charged?(): void;
}

/** One request's hold on the API server, from the queue to the last byte of its response. */
export class Permit implements Work {
  flow: string;
  readonly kind: WorkKind;
  readonly deadlineMs: number;
  waitedMs = 0;
  /** The work that it has caused, once it has given up its seats, and that of bytes streamed since. */
  workSeatMs = 0;
  /** The same, but with the time that its seats spent waiting. */
  heldSeatMs = 0;
  /** Why it would have been refused, had its tenant not been in observe mode. */
  wouldRefuse: ThrottleReason | undefined;
  private readonly scheduled: QueuedRequest;
  /** Where its work is charged: `scheduled`, unless its caller became known only after its start. */
  private billed: QueuedRequest;
  /** Of the response; 0 until there is one. */
  private status = 0;
  private readonly isWrite: boolean;
  private readonly maxWaitMs: number;
  /** The mode in which it arrived. */
  private isObserved: boolean;
  private reservations: readonly Reservation[] | undefined;
  /** From its start until it gives up its seats. */
  private execution: Execution | undefined;
  private isWaiting = false;
  private isReleased = false;

  constructor(
    private readonly parts: AdmissionParts,
    private payer: TenantState,
    private limitedBy: TenantState,
    private attributes: AdmissionRequest,
    private readonly estimate: CostEstimate,
    private readonly listener: AdmissionListener,
    private readonly arrivedMs: number,
  ) {
    const { lifetime, verb, timeoutMs = Infinity } = attributes.request;
    this.flow = attributes.payer.flow;
    this.isWrite = lifetime === 'short' && !READ_VERBS.has(verb);
    this.isObserved = limitedBy.isObserved;
    const mayBeLarge = this.ownWidth > 1 || (estimate.isCollection && !estimate.isKnown);
    this.kind = mayBeLarge ? 'heavy' : this.isWrite ? 'write' : 'read';
    this.maxWaitMs = Math.min(limitedBy.tenant.queuing.maxWaitMs, timeoutMs / 4);
    this.deadlineMs = arrivedMs + this.maxWaitMs;
    this.billed = this.scheduled = new QueuedRequest(limitedBy.nodeFor(payer, this.flow), this);
  }

  get width(): number {
    const { groupLimit, writeWidth } = this.parts.controller;
    const ofResponse = this.estimate.widthUnder(groupLimit);
    return Math.max(this.ownWidth, ofResponse, this.isWrite ? writeWidth : 1);
  }

  get expectedSeatMs(): number {
    return this.ownWidth * this.estimate.workMs;
  }

  get mayUseHeadroom(): boolean {
    return this.attributes.payer.mayUseHeadroom && this.kind !== 'heavy' && this.ownWidth === 1;
  }

  /** An untried write may meet a slow webhook, and an untried LIST may be huge. */
  get stallingSeats(): number {
    const { isStalling, hasEnded, isCollection } = this.estimate;
    if (isStalling || (this.isWrite && !hasEnded)) return this.ownWidth;
    const isUntriedList = isCollection && !hasEnded && this.attributes.request.lifetime === 'short';
    return isUntriedList
      ? Math.ceil(this.parts.controller.stallingSeats / UNKNOWN_LISTS_AT_ONCE)
      : 0;
  }

  private get openAs(): RequestInfo['lifetime'] {
    const { request, asksToUpgrade } = this.attributes;
    return request.lifetime === 'short' && asksToUpgrade ? 'stream' : request.lifetime;
  }

  private get ownWidth(): number {
    return Math.max(this.estimate.width, widthOfBytes(this.attributes.bodyBytes));
  }

  begin(): void {
    const { scheduled, limitedBy, flow, arrivedMs } = this;
    const exceeded = this.limitMet(arrivedMs);
    if (this.isObserved) this.wouldRefuse = exceeded?.reason ?? this.observeQueue();
    this.countOpen(1);
    if (exceeded !== undefined && !this.isObserved) {
      this.refuse(exceeded);
      return;
    }
    this.parts.scheduler.submit(scheduled, arrivedMs);
    if (scheduled.place !== 'waiting') return;
    const full = this.isObserved ? undefined : withFullQueue(limitedBy, flow);
    const { limits, limitsPerFlow } = limitedBy.tenant;
    const isFlowFull = limitsPerFlow && full?.waiting.boundMet(flow, limits.queued) === 'limit';
    this.setWaiting(true);
    if (isFlowFull) this.shed('queue-full');
    else if (full) this.parts.scheduler.shedOverflow(scheduled, full.fullestNode, arrivedMs);
  }

  started(nowMs: number): void {
    const { parts, scheduled, estimate, ownWidth } = this;
    const { lifetime } = this.attributes.request;
    const kind = lifetime !== 'short' ? lifetime : this.isWrite ? 'write' : 'read';
    this.setWaiting(false);
    this.waitedMs = nowMs - this.arrivedMs;
    this.execution = new Execution(parts, scheduled, estimate, kind, ownWidth, nowMs, this);
    this.countObserved(1);
    parts.running.add(this.execution);
    this.listener.seated(this);
  }

  held(seatMs: number): void {
    if (this.scheduled.isParked && !this.estimate.isCollection) return;
    this.heldSeatMs += seatMs;
    this.payer.heldSeatMs += seatMs;
  }

  replayed(nowMs: number): void {
    this.leaveSeats('completed', nowMs);
    this.listener.charged?.();
  }

  shed(reason: ShedReason): void {
    const { limitedBy, maxWaitMs } = this;
    // It must not count itself as what fills the queue.
    this.setWaiting(false);
    this.waitedMs = this.parts.clock.nowMs() - this.arrivedMs;
    const owner = (withFullQueue(limitedBy, this.flow) ?? limitedBy).tenant;
    this.refuse(reason === 'time-out' ? { reason, maxWaitMs } : { reason, owner });
  }

  responseStarted(status: number, isCompressed: boolean): void {
    const { request } = this.attributes;
    const nowMs = this.parts.clock.nowMs();
    this.execution?.progress.responseStarted(status, isCompressed, nowMs);
    this.status = status;
    this.settleTokens(nowMs);
    const isReplay = status < 300 && isCollection(request);
    const isDone = request.lifetime === 'short' ? status === 101 : !isReplay;
    if (isDone) this.leaveSeats('completed', nowMs);
  }

  /** Bytes of the response came from the server, or crossed a tunnel either way. */
  carried(bytes: number): void {
    const { scheduler, clock } = this.parts;
    if (this.execution !== undefined) {
      this.execution.carried(bytes, clock.nowMs());
      return;
    }
    const seatMs = bytes * SEAT_MS_PER_STREAMED_BYTE;
    scheduler.shares.chargeUnseated(this.billed, seatMs);
    this.held(seatMs);
    this.noteCost(seatMs);
    this.listener.charged?.();
  }

  readerBlocked(isBlocked: boolean): void {
    this.execution?.progress.readerBlocked(isBlocked, this.parts.clock.nowMs());
  }

  /** Its seats stay where they are. All its work, past and to come, is charged to the new payer. */
  reassign(payer: Payer, paying: TenantState, limitedBy: TenantState): boolean {
    const { scheduler, clock } = this.parts;
    const count = (change: 1 | -1): void => {
      if (!this.isReleased) this.countOpen(change);
      if (this.execution) this.countObserved(change);
    };
    count(-1);
    this.attributes = { ...this.attributes, payer };
    [this.payer, this.limitedBy, this.flow] = [paying, limitedBy, payer.flow];
    this.isObserved = limitedBy.isObserved;
    const exceeded = this.limitMet(clock.nowMs());
    if (this.status !== 0 || this.isReleased) this.settleTokens(clock.nowMs());
    count(1);
    this.billed = scheduler.standIn(limitedBy.nodeFor(paying, this.flow), this);
    scheduler.shares.chargeUnseated(this.billed, this.workSeatMs);
    paying.workSeatMs += this.workSeatMs;
    paying.heldSeatMs += this.heldSeatMs;
    return exceeded === undefined || this.isObserved;
  }

  /** The one exit, in any phase. Releasing twice is harmless. */
  release(outcome: Outcome): void {
    if (this.isReleased) return;
    this.isReleased = true;
    const nowMs = this.parts.clock.nowMs();
    if (this.isWaiting) this.waitedMs = nowMs - this.arrivedMs;
    this.setWaiting(false);
    this.countOpen(-1);
    this.settleTokens(nowMs);
    this.leaveSeats(outcome, nowMs);
  }

  private leaveSeats(outcome: Outcome, nowMs: number): void {
    const { scheduled, execution } = this;
    const costSeatMs = execution?.end(outcome, nowMs) ?? 0;
    if (execution !== undefined) {
      this.execution = undefined;
      this.parts.running.delete(execution);
      this.countObserved(-1);
      this.noteCost(costSeatMs);
      if (this.billed !== scheduled)
        this.parts.scheduler.shares.chargeUnseated(this.billed, costSeatMs);
    }
    // The server may work on after its client has left, so an abort gets no refund.
    const leastSeatMs = outcome === 'aborted' ? scheduled.chargedSeatMs : 0;
    this.parts.scheduler.finish(scheduled, Math.max(costSeatMs, leastSeatMs), nowMs);
  }

  private noteCost(seatMs: number): void {
    this.workSeatMs += seatMs;
    this.payer.workSeatMs += seatMs;
  }

  private limitMet(nowMs: number): ExceededLimit | undefined {
    return openLimitMet(this.limitedBy, this.openAs, this.flow) ?? this.takeTokens(nowMs);
  }

  private takeTokens(nowMs: number): ExceededLimit | undefined {
    const { rateLimiter } = this.parts;
    const { tenant, parent } = this.limitedBy;
    const reservations = rateLimiter.reservationsOf(this.attributes, tenant, parent?.tenant, nowMs);
    const exceeded = reservations && rateLimiter.take(reservations, nowMs);
    if (exceeded === undefined) this.reservations = reservations;
    return exceeded;
  }

  private settleTokens(nowMs: number): void {
    if (this.reservations) this.parts.rateLimiter.noteAnswer(this.reservations, this.status, nowMs);
    this.reservations = undefined;
  }

  private observeQueue(): ThrottleReason | undefined {
    const { flow, ownWidth: width, maxWaitMs, estimate, limitedBy, scheduled, arrivedMs } = this;
    const { controller, scheduler } = this.parts;
    const { slowdown, transitMs } = controller.workClock;
    const { targetSlowdown, bearableSeats } = controller;
    // A victim has many requests in the server only because others slow it, which enforcing would end.
    const isVictim = slowdown > targetSlowdown && scheduler.isSparse(scheduled, arrivedMs);
    if (isVictim) return undefined;
    const partUnderLimit = Math.min(1, Math.max(width, bearableSeats) / (scheduler.allSeats + 1));
    const slowdownUnderLimit = Math.max(1, scheduler.seats.slowdownOf(width) * partUnderLimit);
    const latencyMs = transitMs + estimate.workMs * slowdownUnderLimit;
    return queueVerdict(limitedBy, { flow, width, latencyMs, maxWaitMs, seatLimit: bearableSeats });
  }

  private countOpen(change: 1 | -1): void {
    const { limitedBy } = this;
    const lifetime = this.openAs;
    this.payer.countOpen(change);
    limitedBy.countOpen(change);
    if (lifetime === 'watch') limitedBy.watches.add(this.flow, change);
    else if (lifetime === 'stream') limitedBy.streams.add(this.flow, change);
  }

  private countObserved(change: 1 | -1): void {
    if (this.isObserved && !this.wouldRefuse) this.limitedBy.observed.add(this.flow, change);
  }

  private setWaiting(isWaiting: boolean): void {
    if (isWaiting === this.isWaiting) return;
    this.isWaiting = isWaiting;
    this.limitedBy.waiting.add(this.flow, isWaiting ? 1 : -1);
  }

  private refuse(exceeded: ExceededLimit): void {
    this.release('failed');
    this.listener.refused(throttled(exceeded, this.limitedBy.tenant, this.parts.random));
  }
}
