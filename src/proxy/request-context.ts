import type { Admission } from '../admission/admission.ts';
import type { Sender } from '../admission/brakes/brake.ts';
import { isCollection } from '../admission/cost/cost-estimate.ts';
import type { Outcome, Permit } from '../admission/ticket.ts';
import { firstHeader } from '../auth/credential-headers.ts';
import type { AuthRequest } from '../auth/authenticator.ts';
import type { AnswerPacer } from '../auth/answer-pacer.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Rejection } from '../kube/status.ts';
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

/** The `reason` label of a rejection that does not bring its own. */
export function reasonOf({ code }: Rejection): string {
  return REASON_BY_CODE[code] ?? 'unavailable';
}

/** A watch or stream is noted again each time that it has cost this much more. */
const NOTEWORTHY_SEAT_MS = 1;
const REPLAY_CHECK_MS = 500;

/** A request, once it is known who sends it and who pays. */
export interface Call extends Sender {
  readonly exchange: Exchange;
  readonly authRequest: AuthRequest;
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
  private permit: Permit | undefined;
  private releaseUpload: (() => void) | undefined;
  private seatedAtMs: number | undefined;
  private hasBody = false;
  private isSettled = false;
  /** Undefined until the request counts as served. */
  private noted: Cost | undefined;
  private replayTimer: NodeJS.Timeout | undefined;
  private code: number | undefined;
  private rejectionReason: string | undefined;
  private auditId: string | undefined;
  private bytes = 0;

  constructor(
    private readonly call: Call,
    private readonly tally: Tally,
    private readonly parts: VisitParts,
  ) {
    this.arrivedAtMs = parts.accessLog ? performance.now() : 0;
    // Not a function literal: V8 would put one that is assigned to a property in its old generation.
    call.exchange.onClose = this.release.bind(this, 'aborted');
  }

  get ownHeaders(): HeaderLines {
    const waitedMs = Math.round((this.permit?.waitedMs ?? 0) * 10) / 10;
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
      refused: (rejection) => this.refuse(rejection),
    });
    if (this.isSettled) this.releaseUpload?.();
  }

  waitForSeat(admission: Admission, bodyBytes: number, seated: (permit: Permit) => void): void {
    const { payer, request, userAgent } = this.call;
    this.permit = admission.admit(
      { payer, request, bodyBytes, userAgent },
      {
        seated: (permit) => {
          this.permit = permit;
          seated(permit);
        },
        refused: (rejection) => this.refuse(rejection, rejection.reason),
      },
    );
  }

  /** Counts the request as sent, and gives what passes the relay's news on to its permit. */
  dispatch(
    permit: Permit,
    answered: (status: number) => void,
    finished: RelayListener['finished'],
  ): RelayListener {
    this.seatedAtMs = performance.now();
    this.tally.dispatched++;
    this.tally.waits.observe(permit.waitedMs);
    return {
      responseStarted: (status, isCompressed, lines) => {
        this.code = status;
        if (this.parts.accessLog) this.auditId = firstHeader(lines, 'audit-id');
        // A body stays in memory for as long as its request lasts, be that a watch.
        if (!this.hasBody) this.releaseUpload?.();
        answered(status);
        permit.responseStarted(status, isCompressed);
        if (this.call.request.lifetime !== 'short') this.endExecution(permit);
        if (this.call.request.lifetime === 'watch' && isCollection(this.call.request))
          this.noteReplayOnceEnded(permit);
      },
      carried: (bytes) => {
        this.bytes += bytes;
        permit.carried(bytes);
        this.noteFurtherCost(permit, NOTEWORTHY_SEAT_MS);
      },
      readerBlocked: (isBlocked) => permit.readerBlocked(isBlocked),
      finished,
    };
  }

  refuse(rejection: Rejection, reason = reasonOf(rejection)): void {
    const { call, parts } = this;
    this.code = rejection.code;
    this.rejectionReason = reason;
    this.tally.reject(reason);
    parts.activity.noteRefused(call, reason);
    const answer = (): void => {
      refuse(call.exchange, rejection, this.ownHeaders);
      this.release('aborted');
    };
    if (reason !== 'brake' && reason !== 'rate-limit') {
      answer();
      return;
    }
    // These two meet clients in a tight loop. While its answer waits, a request holds no seat.
    this.permit?.release('aborted');
    parts.pacer.pace(call.authRequest, answer);
  }

  release(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    clearTimeout(this.replayTimer);
    if (outcome === 'failed') this.tally.failed++;
    this.releaseUpload?.();
    const { permit } = this;
    if (permit) {
      permit.release(outcome);
      this.noteFurtherCost(permit, 0);
      this.endExecution(permit);
    }
    if (this.parts.accessLog) this.record(this.parts.accessLog, outcome);
  }

  /** Counts the request as served. A watch or stream does so at its headers. */
  private endExecution({ waitedMs, heldSeatMs, costSeatMs, wouldRefuse }: Permit): void {
    if (this.seatedAtMs === undefined) return;
    this.tally.executions.observe(performance.now() - this.seatedAtMs);
    this.seatedAtMs = undefined;
    if (wouldRefuse !== undefined) this.tally.wouldReject(wouldRefuse);
    this.noted = { heldSeatMs, workSeatMs: costSeatMs };
    this.parts.activity.noteServed(this.call, waitedMs, this.noted, wouldRefuse);
  }

  private noteFurtherCost(permit: Permit, aboveSeatMs: number): void {
    if (this.noted === undefined) return;
    const heldSeatMs = permit.heldSeatMs - this.noted.heldSeatMs;
    const workSeatMs = permit.costSeatMs - this.noted.workSeatMs;
    if (Math.max(heldSeatMs, workSeatMs) <= aboveSeatMs) return;
    this.parts.activity.noteCost(this.call, { heldSeatMs, workSeatMs });
    this.noted = { heldSeatMs: permit.heldSeatMs, workSeatMs: permit.costSeatMs };
  }

  /** A replay ends in silence, and only then has a cost. The next event may be hours away. */
  private noteReplayOnceEnded(permit: Permit): void {
    if (this.isSettled) return;
    if (permit.costSeatMs > 0) this.noteFurtherCost(permit, 0);
    else this.replayTimer = setTimeout(() => this.noteReplayOnceEnded(permit), REPLAY_CHECK_MS);
  }

  private record(accessLog: AccessLog, outcome: Outcome): void {
    const { call, permit, rejectionReason } = this;
    accessLog.record({
      method: call.exchange.method,
      target: call.exchange.target,
      sourceIP: call.authRequest.client.address,
      userAgent: call.userAgent,
      tenant: call.payer.tenant.name,
      user: call.caller,
      impersonatedUser: call.impersonated,
      request: call.request,
      outcome: rejectionReason === undefined ? outcome : 'refused',
      code: this.code,
      reason: rejectionReason,
      wouldRefuse: permit?.wouldRefuse,
      waitMs: permit?.waitedMs ?? 0,
      durationMs: performance.now() - this.arrivedAtMs,
      costSeatMs: permit?.heldSeatMs ?? 0,
      workSeatMs: permit?.costSeatMs ?? 0,
      bytes: this.bytes,
      auditID: this.auditId,
    });
  }
}
