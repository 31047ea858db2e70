import type { Admission } from '../../../src/admission/admission.ts';
import type { Throttled } from '../../../src/admission/rejections.ts';
import type { Applicant, Ticket } from '../../../src/admission/ticket.ts';
import type { Payer } from '../../../src/policy/tenant.ts';
import type { Clock } from '../../../src/util/clock.ts';
import type { ModelRequest } from './model-requests.ts';
import type { ModelServer } from './model-server.ts';

const ABANDONED_GRACE_MS = 500;
/** What the proxy and the sockets take of a reply before a slow reader holds it up. */
const RUN_AHEAD_BYTES = 256 * 1024;

export interface Route {
  readonly clock: Clock;
  readonly admission: Admission;
  readonly server: ModelServer;
}

export interface Caller {
  readonly readBytesPerSecond?: number | undefined;
  served(): void;
  refused(pauseMs: number): void;
}

/** One request's way to the model server and back: what the relay does in the real proxy. */
export class ModelExchange implements Applicant {
  ticket: Ticket | undefined;
  private isSent = false;
  private hasCallerLeft = false;

  /** Without a payer it goes straight to the server. */
  constructor(
    private readonly route: Route,
    private readonly request: ModelRequest,
    private readonly payer: Payer | undefined,
    private readonly caller: Caller,
  ) {}

  start(): void {
    const { payer, request } = this;
    if (payer === undefined) this.seated(undefined);
    else {
      const demand = { payer, request: request.info, bodyBytes: 0, userAgent: 'evenkeel-bench' };
      this.ticket = this.route.admission.admit(demand, this);
    }
  }

  seated(ticket: Ticket | undefined): void {
    const { webhookMs, cpuMs, etcdMs, isWrite } = this.request;
    this.ticket = ticket;
    this.isSent = true;
    const hook = webhookMs > 0 ? (resume: () => void) => this.callWebhook(resume) : undefined;
    this.route.server.serve({ cpuMs, etcdMs, isWrite, hook }, () => this.reply());
  }

  refused({ retryAfterSeconds = 1 }: Throttled): void {
    this.caller.refused(retryAfterSeconds * 1000);
  }

  /** Like the relay, it lets a short request that has been sent run on for a moment. */
  abandon(): void {
    const { ticket } = this;
    this.hasCallerLeft = true;
    if (ticket === undefined) return;
    const runsOn = this.isSent && this.request.info.lifetime === 'short';
    this.route.clock.after(runsOn ? ABANDONED_GRACE_MS : 0, () => ticket.settle('aborted'));
  }

  private callWebhook(resume: () => void): void {
    const { route, payer } = this;
    const { webhookMs, callback } = this.request;
    route.clock.after(webhookMs, () => {
      if (callback === undefined) resume();
      else new ModelExchange(route, callback, payer, { served: resume, refused: resume }).start();
    });
  }

  private reply(): void {
    const { ticket } = this;
    const { replyBytes } = this.request;
    const { readBytesPerSecond } = this.caller;
    ticket?.replyStarted(200, false);
    ticket?.carried(replyBytes);
    if (readBytesPerSecond === undefined) this.finish();
    else {
      if (replyBytes > RUN_AHEAD_BYTES) ticket?.readerBlocked(true);
      this.route.clock.after((1000 * replyBytes) / readBytesPerSecond, () => this.finish());
    }
  }

  private finish(): void {
    if (!this.request.staysOpen) this.ticket?.settle(this.hasCallerLeft ? 'aborted' : 'completed');
    this.caller.served();
  }
}
