import type { Admission } from '../admission/admission.ts';
import type { Sender } from '../admission/brakes/brake.ts';
import { isCollection } from '../admission/cost/cost-estimate.ts';
import type { Outcome, Ticket } from '../admission/ticket.ts';
import { firstHeader } from '../auth/credential-headers.ts';
import type { Question } from '../auth/authenticator.ts';
import type { AnswerPacer } from '../auth/answer-pacer.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Refusal } from '../kube/status.ts';
import { refuse, type Exchange, type HeaderLines } from '../http/exchange.ts';
import type { RelayListener } from './forward.ts';
import type { Uploads } from './buffering/request-bodies.ts';
import type { AccessLog } from '../telemetry/access-log.ts';
import type { Activity } from '../telemetry/activity/activity.ts';
import type { Tally } from '../telemetry/tenant-metrics.ts';
import type { Cost } from '../telemetry/activity/tenant-activity.ts';

const REASON_BY_CODE: Readonly<Record<number, string>> = {
  400: 'bad-request',
  401: 'unauthorized',
  403: 'forbidden',
  408: 'body-too-slow',
  413: 'body-too-large',
  429: 'upload-memory',
  431: 'headers-too-large',
  500: 'bad-request',
};

/** The `reason` label of a refusal that does not bring its own. */
export function reasonOf({ code }: Refusal): string {
  return REASON_BY_CODE[code] ?? 'unavailable';
}

/** A watch or stream is noted again each time that it has cost this much more. */
const NOTEWORTHY_SEAT_MS = 1;
const REPLAY_CHECK_MS = 500;

/** A request, once it is known who sends it and who pays. */
export interface Call extends Sender {
  readonly exchange: Exchange;
  readonly question: Question;
  readonly request: RequestInfo;
  readonly impersonated: string | undefined;
}

export interface VisitParts {
  readonly activity: Activity;
  readonly accessLog: AccessLog | undefined;
  readonly pacer: AnswerPacer;
}

/** What a request with a known payer holds on its way through. `settle` is the one exit. */
export class Visit {
  private readonly arrivedAtMs: number;
  private ticket: Ticket | undefined;
  private releaseUpload: (() => void) | undefined;
  private seatedAtMs: number | undefined;
  private hasBody = false;
  private isSettled = false;
  /** Undefined until the request counts as served. */
  private noted: Cost | undefined;
  private replayTimer: NodeJS.Timeout | undefined;
  private code: number | undefined;
  private refusalReason: string | undefined;
  private auditId: string | undefined;
  private bytes = 0;

  constructor(
    private readonly call: Call,
    private readonly tally: Tally,
    private readonly parts: VisitParts,
  ) {
    this.arrivedAtMs = parts.accessLog ? performance.now() : 0;
    // Not a function literal: V8 would put one that is assigned to a property in its old generation.
    call.exchange.onClose = this.settle.bind(this, 'aborted');
  }

  get ownHeaders(): HeaderLines {
    const waitedMs = Math.round((this.ticket?.waitedMs ?? 0) * 10) / 10;
    const tenant = this.call.payer.tenant.name;
    return ['X-Evenkeel-Tenant', tenant, 'Server-Timing', `queue;dur=${waitedMs}`];
  }

  readBody(
    uploads: Uploads,
    headBytes: number,
    bodyLength: number | undefined,
    received: (body: Buffer) => void,
  ): void {
    const { exchange, payer } = this.call;
    this.hasBody = bodyLength !== 0;
    this.releaseUpload = uploads.receive(exchange, payer, headBytes, bodyLength, {
      received,
      refused: (refusal) => this.refuse(refusal),
    });
    if (this.isSettled) this.releaseUpload?.();
  }

  waitForSeat(admission: Admission, bodyBytes: number, seated: (ticket: Ticket) => void): void {
    const { payer, request, userAgent } = this.call;
    this.ticket = admission.admit(
      { payer, request, bodyBytes, userAgent },
      {
        seated: (ticket) => {
          this.ticket = ticket;
          seated(ticket);
        },
        refused: (refusal) => this.refuse(refusal, refusal.reason),
      },
    );
  }

  /** Counts the request as sent, and gives what passes the relay's news on to its ticket. */
  dispatch(
    ticket: Ticket,
    answered: (status: number) => void,
    finished: RelayListener['finished'],
  ): RelayListener {
    this.seatedAtMs = performance.now();
    this.tally.dispatched++;
    this.tally.waits.observe(ticket.waitedMs);
    return {
      replyStarted: (status, isCompressed, lines) => {
        this.code = status;
        if (this.parts.accessLog) this.auditId = firstHeader(lines, 'audit-id');
        // A body stays in memory for as long as its request lasts, be that a watch.
        if (!this.hasBody) this.releaseUpload?.();
        answered(status);
        ticket.replyStarted(status, isCompressed);
        if (this.call.request.lifetime !== 'short') this.endExecution(ticket);
        if (this.call.request.lifetime === 'watch' && isCollection(this.call.request))
          this.noteReplayOnceEnded(ticket);
      },
      carried: (bytes) => {
        this.bytes += bytes;
        ticket.carried(bytes);
        this.noteFurtherCost(ticket, NOTEWORTHY_SEAT_MS);
      },
      readerBlocked: (isBlocked) => ticket.readerBlocked(isBlocked),
      finished,
    };
  }

  refuse(refusal: Refusal, reason = reasonOf(refusal)): void {
    const { call, parts } = this;
    this.code = refusal.code;
    this.refusalReason = reason;
    this.tally.reject(reason);
    parts.activity.noteRefused(call, reason);
    const answer = (): void => {
      refuse(call.exchange, refusal, this.ownHeaders);
      this.settle('aborted');
    };
    if (reason !== 'brake' && reason !== 'rate-limit') {
      answer();
      return;
    }
    // These two meet clients in a tight loop. While its answer waits, a request holds no seat.
    this.ticket?.settle('aborted');
    parts.pacer.pace(call.question, answer);
  }

  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    clearTimeout(this.replayTimer);
    if (outcome === 'failed') this.tally.failed++;
    this.releaseUpload?.();
    const { ticket } = this;
    if (ticket) {
      ticket.settle(outcome);
      this.noteFurtherCost(ticket, 0);
      this.endExecution(ticket);
    }
    if (this.parts.accessLog) this.record(this.parts.accessLog, outcome);
  }

  /** Counts the request as served. A watch or stream does so at its headers. */
  private endExecution({ waitedMs, heldSeatMs, costSeatMs, wouldRefuse }: Ticket): void {
    if (this.seatedAtMs === undefined) return;
    this.tally.executions.observe(performance.now() - this.seatedAtMs);
    this.seatedAtMs = undefined;
    if (wouldRefuse !== undefined) this.tally.wouldReject(wouldRefuse);
    this.noted = { heldSeatMs, workSeatMs: costSeatMs };
    this.parts.activity.noteServed(this.call, waitedMs, this.noted, wouldRefuse);
  }

  private noteFurtherCost(ticket: Ticket, aboveSeatMs: number): void {
    if (this.noted === undefined) return;
    const heldSeatMs = ticket.heldSeatMs - this.noted.heldSeatMs;
    const workSeatMs = ticket.costSeatMs - this.noted.workSeatMs;
    if (Math.max(heldSeatMs, workSeatMs) <= aboveSeatMs) return;
    this.parts.activity.noteCost(this.call, { heldSeatMs, workSeatMs });
    this.noted = { heldSeatMs: ticket.heldSeatMs, workSeatMs: ticket.costSeatMs };
  }

  /** A replay ends in silence, and only then has a cost. The next event may be hours away. */
  private noteReplayOnceEnded(ticket: Ticket): void {
    if (this.isSettled) return;
    if (ticket.costSeatMs > 0) this.noteFurtherCost(ticket, 0);
    else this.replayTimer = setTimeout(() => this.noteReplayOnceEnded(ticket), REPLAY_CHECK_MS);
  }

  private record(accessLog: AccessLog, outcome: Outcome): void {
    const { call, ticket, refusalReason } = this;
    accessLog.record({
      method: call.exchange.method,
      target: call.exchange.target,
      sourceIP: call.question.peer.address,
      userAgent: call.userAgent,
      tenant: call.payer.tenant.name,
      user: call.caller,
      impersonatedUser: call.impersonated,
      request: call.request,
      outcome: refusalReason === undefined ? outcome : 'refused',
      code: this.code,
      reason: refusalReason,
      wouldRefuse: ticket?.wouldRefuse,
      waitMs: ticket?.waitedMs ?? 0,
      durationMs: performance.now() - this.arrivedAtMs,
      costSeatMs: ticket?.heldSeatMs ?? 0,
      workSeatMs: ticket?.costSeatMs ?? 0,
      bytes: this.bytes,
      auditID: this.auditId,
    });
  }
}
