import { Claim, type Job, type JobKind, type ShedReason } from '../scheduler/claim.ts';
import type { Clock } from '../scheduler/clock.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Governor } from './governor.ts';
import type { Ledger } from './ledger.ts';
import { throttled, type RefusalReason } from './refusals.ts';
import { isCollection, widthOfBytes, type RequestClass } from './request-class.ts';
import type { Applicant, Demand, Outcome, Ticket } from './ticket.ts';

/** What the server does for a compressed reply goes by its plain size, about this much larger. */
const COMPRESSION_RATIO = 10;
/** A megabyte of events or of a stream costs about a fifth of what a megabyte of LIST does. */
const SEAT_MS_PER_STREAMED_BYTE = 50 / 1e6;
const PARK_BLOCKED_AFTER_MS = 50;
const PARK_AFTER_MS = 200;
/** A collection is silent while the server works on it, so it gets much longer. */
const PARK_COLLECTION_AFTER_MS = 1000;
/** The silence that ends a watch's replay: short once about all that was expected has come. */
const REPLAY_SILENCE_MS = 15;
const EARLY_REPLAY_SILENCE_MS = 150;
const MAX_REPLAY_MS_PER_SEAT = 600;

const READ_VERBS = new Set(['get', 'list', 'watch', 'head', 'options']);

/** The parts that all passages share. */
export interface Surroundings {
  readonly scheduler: Scheduler;
  readonly governor: Governor;
  readonly clock: Clock;
  readonly random: () => number;
  /** The passages that have started and still hold, or have parked, their seats. */
  readonly running: Set<Passage>;
}

/** One request's way through admission: a job to the scheduler and a ticket to the server. */
export class Passage implements Job, Ticket {
  readonly claim: Claim;
  readonly flow: string;
  readonly kind: JobKind;
  readonly deadlineMs: number;
  waitedMs = 0;
  private readonly isWrite: boolean;
  private readonly maxWaitMs: number;
  private isWaiting = false;
  private isSettled = false;
  private startedMs = 0;
  private startedNearIdle = false;
  private status = 0;
  private firstByteMs = 0;
  private lastHeardMs = 0;
  private byteWeight = 1;
  private bytes = 0;
  private blockedSinceMs = Infinity;

  constructor(
    private readonly around: Surroundings,
    private readonly ledger: Ledger,
    private readonly demand: Demand,
    private readonly requestClass: RequestClass,
    private readonly applicant: Applicant,
    private readonly arrivedMs: number,
  ) {
    const { payer, request } = demand;
    this.flow = payer.flow;
    this.isWrite = request.lifetime === 'short' && !READ_VERBS.has(request.verb);
    this.kind = this.ownWidth > 1 ? 'heavy' : this.isWrite ? 'write' : 'read';
    this.maxWaitMs = Math.min(ledger.tenant.queuing.maxWaitMs, (request.timeoutMs ?? Infinity) / 4);
    this.deadlineMs = arrivedMs + this.maxWaitMs;
    this.claim = new Claim(ledger.account, this);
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

  get tendsToStall(): boolean {
    return this.requestClass.parked > 0 || this.requestClass.lastOneStalled;
  }

  private get ownWidth(): number {
    return Math.max(this.requestClass.width, widthOfBytes(this.demand.bodyBytes));
  }

  begin(): void {
    const { ledger, flow } = this;
    const reason = this.limitMet();
    this.countOpen(1);
    if (reason !== undefined) {
      this.refuse(reason);
      return;
    }
    this.around.scheduler.submit(this.claim, this.arrivedMs);
    if (this.claim.place !== 'waiting') return;
    const { limits, limitsPerFlow } = ledger.tenant;
    // The scheduler bounds the whole tenant, and chooses better what to shed from it.
    const isOver = limitsPerFlow && ledger.waiting.boundMet(flow, limits.queued, true) === 'limit';
    this.setWaiting(true);
    if (isOver) this.refuse('queue-full');
  }

  started(nowMs: number): void {
    const { governor, running } = this.around;
    this.setWaiting(false);
    this.waitedMs = nowMs - this.arrivedMs;
    this.startedMs = this.lastHeardMs = nowMs;
    this.startedNearIdle = governor.isNearIdle;
    if (this.isWrite) governor.writesInFlight++;
    if (this.claim.place === 'seated') governor.noteSeated(this.claim.seats);
    running.add(this);
    this.applicant.seated(this);
  }

  shed(reason: ShedReason): void {
    this.refuse(reason);
  }

  replyStarted(status: number, isCompressed: boolean): void {
    this.status = status;
    this.byteWeight = isCompressed ? COMPRESSION_RATIO : 1;
    this.lastHeardMs = this.around.clock.nowMs();
    this.firstByteMs = this.lastHeardMs - this.startedMs;
    const { request } = this.demand;
    const isReplay = isCollection(request) && status < 300;
    if (request.lifetime !== 'short' && !isReplay) this.leaveSeats('completed', this.lastHeardMs);
  }

  carried(bytes: number): void {
    const { scheduler, clock } = this.around;
    if (this.claim.place === 'done') {
      scheduler.chargeUnseated(this.claim, bytes * SEAT_MS_PER_STREAMED_BYTE);
      return;
    }
    this.bytes += bytes * this.byteWeight;
    this.lastHeardMs = clock.nowMs();
    scheduler.widen(this.claim, widthOfBytes(this.bytes), this.lastHeardMs);
  }

  readerBlocked(isBlocked: boolean): void {
    const nowMs = this.around.clock.nowMs();
    this.blockedSinceMs = isBlocked ? Math.min(this.blockedSinceMs, nowMs) : Infinity;
    this.lastHeardMs = nowMs;
  }

  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    const nowMs = this.around.clock.nowMs();
    if (this.isWaiting) this.waitedMs = nowMs - this.arrivedMs;
    this.setWaiting(false);
    this.countOpen(-1);
    this.leaveSeats(outcome, nowMs);
  }

  /** Runs every few milliseconds from the start until the seats are given up. */
  tick(nowMs: number): void {
    this.around.scheduler.chargeOverrun(this.claim, nowMs);
    if (this.status !== 0 && this.demand.request.lifetime === 'watch' && this.hasReplayed(nowMs)) {
      this.leaveSeats('completed', nowMs);
    } else if (!this.claim.isParked && this.hasStalled(nowMs)) {
      this.requestClass.lastOneStalled = true;
      // A silent collection may be hard at work for all that we know, so it goes on paying.
      const keepsPaying = isCollection(this.demand.request);
      if (this.around.scheduler.park(this.claim, keepsPaying, nowMs)) this.requestClass.parked++;
    }
  }

  private hasReplayed(nowMs: number): boolean {
    if (nowMs - this.startedMs > this.claim.seats * MAX_REPLAY_MS_PER_SEAT) return true;
    if (this.blockedSinceMs !== Infinity) return false;
    const { isKnown, bytes } = this.requestClass;
    const hasAll = isKnown && this.bytes >= 0.9 * bytes;
    const silenceMs = hasAll ? REPLAY_SILENCE_MS : EARLY_REPLAY_SILENCE_MS;
    return nowMs - this.lastHeardMs >= silenceMs + 2 * this.around.governor.probeMs;
  }

  private hasStalled(nowMs: number): boolean {
    if (nowMs - this.blockedSinceMs >= PARK_BLOCKED_AFTER_MS) return true;
    const patienceMs = isCollection(this.demand.request)
      ? PARK_COLLECTION_AFTER_MS + 2 * (this.tendsToStall ? 0 : this.expectedMs)
      : PARK_AFTER_MS;
    return (
      nowMs - this.lastHeardMs >= patienceMs &&
      this.around.governor.healthyProbeSentMs >= this.lastHeardMs + patienceMs / 2
    );
  }

  private leaveSeats(outcome: Outcome, nowMs: number): void {
    const { scheduler, governor, running } = this.around;
    if (running.delete(this)) {
      if (this.isWrite) governor.writesInFlight--;
      this.teach(outcome, nowMs);
    }
    scheduler.finish(this.claim, outcome !== 'aborted', nowMs);
  }

  private teach(outcome: Outcome, nowMs: number): void {
    const { requestClass, claim, firstByteMs, bytes, startedNearIdle } = this;
    const { governor, scheduler } = this.around;
    if (claim.isParked) requestClass.parked--;
    if (outcome === 'completed') requestClass.lastOneStalled = claim.isParked;
    const silentMs = this.status === 0 ? nowMs - this.startedMs : firstByteMs;
    const workMs = Math.max(0, silentMs - 3 * governor.probeMs);
    // A refusal is quick and says nothing.
    if (this.status >= 400 && this.status < 500) return;
    if (outcome !== 'completed' || this.status === 0 || this.status >= 500) {
      requestClass.learnAtLeast(bytes, workMs);
      return;
    }
    if (
      requestClass.isKnown &&
      claim.place === 'seated' &&
      this.demand.request.lifetime === 'short'
    )
      governor.noteReply(claim.account, this.isWrite, firstByteMs, requestClass.calmFirstByteMs);
    scheduler.chargeOverrun(claim, nowMs);
    const heldMs = claim.isParked ? claim.usedSeatMs / claim.seats : nowMs - this.startedMs;
    requestClass.learn({ heldMs, firstByteMs, bytes, workMs, startedNearIdle });
  }

  private limitMet(): RefusalReason | undefined {
    const { lifetime } = this.demand.request;
    if (lifetime === 'short') return undefined;
    const { tenant, watches, streams } = this.ledger;
    const bound =
      lifetime === 'watch'
        ? watches.boundMet(this.flow, tenant.limits.watches, tenant.limitsPerFlow)
        : streams.boundMet(this.flow, tenant.limits.streams, tenant.limitsPerFlow);
    if (bound === undefined) return undefined;
    return bound === 'ceiling' ? 'proxy-full' : `${lifetime}-limit`;
  }

  private countOpen(change: 1 | -1): void {
    const { ledger } = this;
    const { lifetime } = this.demand.request;
    ledger.open += change;
    if (lifetime === 'short') return;
    const tally = lifetime === 'watch' ? ledger.watches : ledger.streams;
    tally.add(this.flow, change, ledger.tenant.limitsPerFlow);
  }

  private setWaiting(isWaiting: boolean): void {
    if (isWaiting === this.isWaiting) return;
    this.isWaiting = isWaiting;
    this.ledger.waiting.add(this.flow, isWaiting ? 1 : -1, this.ledger.tenant.limitsPerFlow);
  }

  private refuse(reason: RefusalReason): void {
    this.settle('failed');
    this.applicant.refused(
      throttled(reason, this.ledger.tenant, this.maxWaitMs, this.around.random),
    );
  }
}
