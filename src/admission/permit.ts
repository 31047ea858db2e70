import type { Roll } from '../util/roll.ts';
import { Claim, type Job, type JobKind, type ShedReason } from '../scheduler/queued-request.ts';
import type { Clock } from '../util/clock.ts';
import { Execution, type ExecutionParts } from './cost/execution.ts';
import type { Ledger } from './tenant-state.ts';
import { openLimitMet, queueVerdict, withFullQueue } from './quotas.ts';
import type { Draw, RateLimiter } from './rate-limit/rate-limiter.ts';
import { throttled, type Breach, type RefusalReason } from './rejections.ts';
import { isCollection, widthOfBytes, type RequestClass } from './cost/cost-estimate.ts';
import type { Applicant, Demand, Outcome, Ticket } from './ticket.ts';

/** A megabyte of events or of a stream costs about a fifth of what a megabyte of LIST does. */
const SEAT_MS_PER_STREAMED_BYTE = 50 / 1e6;
/** So many LISTs of an unknown size may be in the server for one tenant, until the first has ended. */
const UNKNOWN_LISTS_AT_ONCE = 32;
const READ_VERBS = new Set(['get', 'list', 'watch', 'head', 'options']);

/** The parts that all passages share. */
export interface Surroundings extends ExecutionParts {
  readonly rateLimiter: RateLimiter;
  readonly clock: Clock;
  readonly random: () => number;
  /** The requests that have started and still hold, or have parked, their seats. */
  readonly running: Roll<Execution>;
}

/** One request's way through admission: a job to the scheduler and a ticket to the server. */
export class Passage implements Job, Ticket {
  readonly flow: string;
  readonly kind: JobKind;
  readonly deadlineMs: number;
  waitedMs = 0;
  costSeatMs = 0;
  heldSeatMs = 0;
  wouldRefuse: RefusalReason | undefined;
  private readonly claim: Claim;
  private readonly isWrite: boolean;
  private readonly maxWaitMs: number;
  /** The mode in which it arrived. */
  private readonly isObserved: boolean;
  private draws: readonly Draw[] | undefined;
  /** From its start until it gives up its seats. */
  private execution: Execution | undefined;
  private isWaiting = false;
  private isSettled = false;

  constructor(
    private readonly around: Surroundings,
    private readonly payer: Ledger,
    private readonly limitedBy: Ledger,
    private readonly demand: Demand,
    private readonly requestClass: RequestClass,
    private readonly applicant: Applicant,
    private readonly arrivedMs: number,
  ) {
    const { lifetime, verb, timeoutMs = Infinity } = demand.request;
    this.flow = demand.payer.flow;
    this.isWrite = lifetime === 'short' && !READ_VERBS.has(verb);
    this.isObserved = limitedBy.isObserved;
    const mayBeLarge = this.ownWidth > 1 || (requestClass.isCollection && !requestClass.isKnown);
    this.kind = mayBeLarge ? 'heavy' : this.isWrite ? 'write' : 'read';
    this.maxWaitMs = Math.min(limitedBy.tenant.queuing.maxWaitMs, timeoutMs / 4);
    this.deadlineMs = arrivedMs + this.maxWaitMs;
    this.claim = new Claim(limitedBy.accountFor(payer, this.flow), this);
  }

  get width(): number {
    const { groupLimit, writeWidth } = this.around.controller;
    const ofReply = this.requestClass.widthUnder(groupLimit);
    return Math.max(this.ownWidth, ofReply, this.isWrite ? writeWidth : 1);
  }

  get expectedSeatMs(): number {
    return this.ownWidth * this.requestClass.workMs;
  }

  get mayUseHeadroom(): boolean {
    return this.demand.payer.mayUseHeadroom && this.kind !== 'heavy' && this.ownWidth === 1;
  }

  /** An untried write may meet a slow webhook, and an untried LIST may be huge. */
  get stallingSeats(): number {
    const { isStalling, hasEnded, isCollection } = this.requestClass;
    if (isStalling || (this.isWrite && !hasEnded)) return this.ownWidth;
    const isUntriedList = isCollection && !hasEnded && this.demand.request.lifetime === 'short';
    return isUntriedList
      ? Math.ceil(this.around.controller.stallingSeats / UNKNOWN_LISTS_AT_ONCE)
      : 0;
  }

  private get ownWidth(): number {
    return Math.max(this.requestClass.width, widthOfBytes(this.demand.bodyBytes));
  }

  begin(): void {
    const { claim, limitedBy, flow, arrivedMs } = this;
    const breach = openLimitMet(limitedBy, this.demand.request.lifetime, flow) ?? this.takeTokens();
    if (this.isObserved) this.wouldRefuse = breach?.reason ?? this.observeQueue();
    this.countOpen(1);
    if (breach !== undefined && !this.isObserved) {
      this.refuse(breach);
      return;
    }
    this.around.scheduler.submit(claim, arrivedMs);
    if (claim.place !== 'waiting') return;
    const full = this.isObserved ? undefined : withFullQueue(limitedBy, flow);
    const { limits, limitsPerFlow } = limitedBy.tenant;
    const isFlowFull = limitsPerFlow && full?.waiting.boundMet(flow, limits.queued) === 'limit';
    this.setWaiting(true);
    if (isFlowFull) this.shed('queue-full');
    else if (full) this.around.scheduler.shedOverflow(claim, full.fullestAccount, arrivedMs);
  }

  started(nowMs: number): void {
    const { around, claim, requestClass, ownWidth } = this;
    const { lifetime } = this.demand.request;
    const kind = lifetime !== 'short' ? lifetime : this.isWrite ? 'write' : 'read';
    this.setWaiting(false);
    this.waitedMs = nowMs - this.arrivedMs;
    this.execution = new Execution(around, claim, requestClass, kind, ownWidth, nowMs, this);
    this.countObserved(1);
    around.running.add(this.execution);
    this.applicant.seated(this);
  }

  held(seatMs: number): void {
    if (this.claim.isParked && !this.requestClass.isCollection) return;
    this.heldSeatMs += seatMs;
    this.payer.heldSeatMs += seatMs;
  }

  replayed(nowMs: number): void {
    this.leaveSeats('completed', nowMs);
  }

  shed(reason: ShedReason): void {
    const { limitedBy, maxWaitMs } = this;
    // It must not count itself as what fills the queue.
    this.setWaiting(false);
    this.waitedMs = this.around.clock.nowMs() - this.arrivedMs;
    const owner = (withFullQueue(limitedBy, this.flow) ?? limitedBy).tenant;
    this.refuse(reason === 'time-out' ? { reason, maxWaitMs } : { reason, owner });
  }

  replyStarted(status: number, isCompressed: boolean): void {
    const { request } = this.demand;
    const nowMs = this.around.clock.nowMs();
    this.execution?.progress.replyStarted(status, isCompressed, nowMs);
    this.settleTokens(status, nowMs);
    const isReplay = status < 300 && isCollection(request);
    if (request.lifetime !== 'short' && !isReplay) this.leaveSeats('completed', nowMs);
  }

  carried(bytes: number): void {
    const { scheduler, clock } = this.around;
    if (this.execution !== undefined) {
      this.execution.carried(bytes, clock.nowMs());
      return;
    }
    const seatMs = bytes * SEAT_MS_PER_STREAMED_BYTE;
    scheduler.shares.chargeUnseated(this.claim, seatMs);
    this.held(seatMs);
    this.noteCost(seatMs);
  }

  readerBlocked(isBlocked: boolean): void {
    this.execution?.progress.readerBlocked(isBlocked, this.around.clock.nowMs());
  }

  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    const nowMs = this.around.clock.nowMs();
    if (this.isWaiting) this.waitedMs = nowMs - this.arrivedMs;
    this.setWaiting(false);
    this.countOpen(-1);
    this.settleTokens(0, nowMs);
    this.leaveSeats(outcome, nowMs);
  }

  private leaveSeats(outcome: Outcome, nowMs: number): void {
    const { claim, execution } = this;
    const costSeatMs = execution?.end(outcome, nowMs) ?? 0;
    if (execution !== undefined) {
      this.execution = undefined;
      this.around.running.delete(execution);
      this.countObserved(-1);
      this.noteCost(costSeatMs);
    }
    // The server may work on after its client has left, so an abort gets no refund.
    const leastSeatMs = outcome === 'aborted' ? claim.chargedSeatMs : 0;
    this.around.scheduler.finish(claim, Math.max(costSeatMs, leastSeatMs), nowMs);
  }

  private noteCost(seatMs: number): void {
    this.costSeatMs += seatMs;
    this.payer.workSeatMs += seatMs;
  }

  private takeTokens(): Breach | undefined {
    const { rateLimiter } = this.around;
    const { tenant, parent } = this.limitedBy;
    const draws = rateLimiter.drawsOf(this.demand, tenant, parent?.tenant, this.arrivedMs);
    const breach = draws && rateLimiter.take(draws, this.arrivedMs);
    if (breach === undefined) this.draws = draws;
    return breach;
  }

  private settleTokens(status: number, nowMs: number): void {
    if (this.draws) this.around.rateLimiter.noteAnswer(this.draws, status, nowMs);
    this.draws = undefined;
  }

  private observeQueue(): RefusalReason | undefined {
    const { flow, ownWidth: width, maxWaitMs, requestClass, limitedBy, claim, arrivedMs } = this;
    const { controller, scheduler } = this.around;
    const { slowdown, transitMs } = controller.workClock;
    const { targetSlowdown, bearableSeats } = controller;
    // A victim has many requests in the server only because others slow it, which enforcing would end.
    const isVictim = slowdown > targetSlowdown && scheduler.isSparse(claim, arrivedMs);
    if (isVictim) return undefined;
    const partUnderLimit = Math.min(1, Math.max(width, bearableSeats) / (scheduler.allSeats + 1));
    const slowdownUnderLimit = Math.max(1, scheduler.seats.slowdownOf(width) * partUnderLimit);
    const latencyMs = transitMs + requestClass.workMs * slowdownUnderLimit;
    return queueVerdict(limitedBy, { flow, width, latencyMs, maxWaitMs, seatLimit: bearableSeats });
  }

  private countOpen(change: 1 | -1): void {
    const { limitedBy } = this;
    const { lifetime } = this.demand.request;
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

  private refuse(breach: Breach): void {
    this.settle('failed');
    this.applicant.refused(throttled(breach, this.limitedBy.tenant, this.around.random));
  }
}
