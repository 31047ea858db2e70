import type { Roll } from '../relay/roll.ts';
import { Claim, type Job, type JobKind, type ShedReason } from '../scheduler/claim.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Governor } from './governor.ts';
import type { Ledger } from './ledger.ts';
import { openLimitMet, queueVerdict, withFullQueue } from './limits.ts';
import { Progress } from './progress.ts';
import type { Draw, RateLimiter } from './rate-limiter.ts';
import { throttled, type Breach, type RefusalReason } from './refusals.ts';
import { isCollection, widthOfBytes, type RequestClass } from './request-class.ts';
import type { Applicant, Demand, Outcome, Ticket } from './ticket.ts';

/** A megabyte of events or of a stream costs about a fifth of what a megabyte of LIST does. */
const SEAT_MS_PER_STREAMED_BYTE = 50 / 1e6;
const READ_VERBS = new Set(['get', 'list', 'watch', 'head', 'options']);

/** The parts that all passages share. */
export interface Surroundings {
  readonly scheduler: Scheduler;
  readonly governor: Governor;
  readonly rateLimiter: RateLimiter;
  readonly clock: Clock;
  readonly random: () => number;
  /** The passages that have started and still hold, or have parked, their seats. */
  readonly running: Roll<Passage>;
}

/** One request's way through admission: a job to the scheduler and a ticket to the server. */
export class Passage implements Job, Ticket {
  readonly flow: string;
  readonly kind: JobKind;
  readonly deadlineMs: number;
  waitedMs = 0;
  rollPosition = -1;
  wouldRefuse: RefusalReason | undefined;
  private readonly claim: Claim;
  private readonly isWrite: boolean;
  private readonly maxWaitMs: number;
  /** The mode in which it arrived. */
  private readonly isObserved: boolean;
  private draws: readonly Draw[] | undefined;
  /** From its start until it gives up its seats. */
  private progress: Progress | undefined;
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
    this.kind = this.ownWidth > 1 ? 'heavy' : this.isWrite ? 'write' : 'read';
    this.maxWaitMs = Math.min(limitedBy.tenant.queuing.maxWaitMs, timeoutMs / 4);
    this.deadlineMs = arrivedMs + this.maxWaitMs;
    this.claim = new Claim(limitedBy.accountFor(payer, this.flow), this);
  }

  get width(): number {
    return Math.max(this.ownWidth, this.isWrite ? this.around.governor.writeWidth : 1);
  }

  get expectedMs(): number {
    return this.requestClass.heldMs;
  }

  get mayUseHeadroom(): boolean {
    return this.demand.payer.mayUseHeadroom && this.kind !== 'heavy' && this.ownWidth === 1;
  }

  get isSmall(): boolean {
    const { isCollection, isKnown } = this.requestClass;
    // With no estimate to go by, a tenant's only request pays for all of its time.
    return !isCollection && this.ownWidth === 1 && (isKnown || this.claim.account.seats > 1);
  }

  get tendsToStall(): boolean {
    return this.requestClass.tendsToStall;
  }

  get costSeatMs(): number {
    return this.claim.usedSeatMs;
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
    const { governor, running } = this.around;
    this.setWaiting(false);
    this.waitedMs = nowMs - this.arrivedMs;
    this.progress = new Progress(this.requestClass, nowMs, governor.isNearIdle);
    this.countRunning(1);
    if (this.claim.place === 'seated') governor.noteSeated(this.claim.seats, this.isWrite);
    running.add(this);
    this.applicant.seated(this);
  }

  used(seatMs: number): void {
    this.payer.usedSeatMs += seatMs;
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
    this.progress?.replyStarted(status, isCompressed, nowMs);
    this.settleTokens(status, nowMs);
    const isReplay = status < 300 && isCollection(request);
    if (request.lifetime !== 'short' && !isReplay) this.leaveSeats('completed', nowMs);
  }

  carried(bytes: number): void {
    const { progress, claim } = this;
    const { scheduler, clock } = this.around;
    if (progress === undefined) {
      scheduler.shares.chargeUnseated(claim, bytes * SEAT_MS_PER_STREAMED_BYTE);
      return;
    }
    const nowMs = clock.nowMs();
    progress.carried(bytes, nowMs);
    scheduler.widen(claim, widthOfBytes(progress.bytes), nowMs);
  }

  readerBlocked(isBlocked: boolean): void {
    this.progress?.readerBlocked(isBlocked, this.around.clock.nowMs());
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

  /** Runs every few milliseconds from the start until the seats are given up. */
  tick(nowMs: number): void {
    const { claim, progress, requestClass } = this;
    const { scheduler, governor } = this.around;
    scheduler.shares.chargeOverrun(claim, nowMs);
    const isWatch = this.demand.request.lifetime === 'watch';
    if (isWatch && progress?.hasReplayed(claim.seats, governor.probeMs, nowMs)) {
      this.leaveSeats('completed', nowMs);
    } else if (!claim.isParked && progress?.hasStalled(governor, nowMs)) {
      requestClass.lastOneStalled = true;
      // A silent collection may be hard at work for all that we know, so it goes on paying.
      if (scheduler.park(claim, requestClass.isCollection, nowMs)) requestClass.parked++;
    }
  }

  private leaveSeats(outcome: Outcome, nowMs: number): void {
    const { claim, progress, requestClass } = this;
    if (progress !== undefined) {
      this.progress = undefined;
      this.around.running.delete(this);
      this.countRunning(-1);
      if (claim.isParked) requestClass.parked--;
      if (outcome === 'completed') requestClass.lastOneStalled = claim.isParked;
      this.teach(progress, outcome, nowMs);
    }
    this.around.scheduler.finish(claim, outcome !== 'aborted', nowMs);
  }

  private teach(progress: Progress, outcome: Outcome, nowMs: number): void {
    const { requestClass, claim } = this;
    const { governor } = this.around;
    const { status, bytes, sentMs, wasSentNearIdle: startedNearIdle } = progress;
    // A refusal is quick and says nothing.
    if (status >= 400 && status < 500) return;
    const firstByteMs = progress.silentMs(nowMs);
    const workMs = Math.max(0, firstByteMs - 3 * governor.probeMs);
    if (outcome !== 'completed' || status === 0 || status >= 500) {
      requestClass.learnAtLeast(bytes, workMs);
      return;
    }
    if (
      requestClass.isKnown &&
      claim.place === 'seated' &&
      this.demand.request.lifetime === 'short'
    )
      governor.noteReply(
        claim.account.top,
        this.isWrite,
        firstByteMs,
        requestClass.calmFirstByteMs,
      );
    const heldMs = claim.isParked ? claim.usedSeatMs / claim.seats : nowMs - sentMs;
    requestClass.learn({ heldMs, firstByteMs, bytes, workMs, startedNearIdle });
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
    const { flow, width, maxWaitMs, requestClass, limitedBy } = this;
    const calmMs = Math.min(requestClass.calmFirstByteMs, requestClass.heldMs);
    const { seatLimit } = this.around.governor;
    return queueVerdict(limitedBy, { flow, width, calmMs, maxWaitMs, seatLimit });
  }

  private countOpen(change: 1 | -1): void {
    const { limitedBy } = this;
    const { lifetime } = this.demand.request;
    this.payer.countOpen(change);
    limitedBy.countOpen(change);
    if (lifetime === 'watch') limitedBy.watches.add(this.flow, change);
    else if (lifetime === 'stream') limitedBy.streams.add(this.flow, change);
  }

  private countRunning(change: 1 | -1): void {
    if (this.isWrite) this.around.governor.writesInFlight += change;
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
