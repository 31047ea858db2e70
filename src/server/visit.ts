import type { Admission } from '../admission/admission.ts';
import type { Demand, Outcome, Ticket } from '../admission/ticket.ts';
import type { Refusal } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import { refuse, type Exchange, type HeaderLines } from '../relay/exchange.ts';
import type { RelayListener } from '../relay/relay.ts';
import type { Uploads } from '../relay/uploads.ts';
import type { Tally } from '../telemetry/tally.ts';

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

/** What a request with a known payer holds on its way through. `settle` is the one exit. */
export class Visit {
  private ticket: Ticket | undefined;
  private releaseUpload: (() => void) | undefined;
  private seatedAtMs: number | undefined;
  private hasBody = false;
  private isSettled = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly payer: Payer,
    private readonly tally: Tally,
  ) {
    exchange.onClose = () => this.settle('aborted');
  }

  get ownHeaders(): HeaderLines {
    const waitedMs = Math.round((this.ticket?.waitedMs ?? 0) * 10) / 10;
    return ['X-Evenkeel-Tenant', this.payer.tenant.name, 'Server-Timing', `queue;dur=${waitedMs}`];
  }

  readBody(
    uploads: Uploads,
    headBytes: number,
    bodyLength: number | undefined,
    received: (body: Buffer) => void,
  ): void {
    this.hasBody = bodyLength !== 0;
    this.releaseUpload = uploads.receive(this.exchange, this.payer, headBytes, bodyLength, {
      received,
      refused: (refusal) => this.refuse(refusal),
    });
    if (this.isSettled) this.releaseUpload?.();
  }

  waitForSeat(admission: Admission, demand: Demand, seated: (ticket: Ticket) => void): void {
    this.ticket = admission.admit(demand, {
      seated: (ticket) => {
        this.ticket = ticket;
        seated(ticket);
      },
      refused: (refusal) => this.refuse(refusal, refusal.reason),
    });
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
      replyStarted: (status, isCompressed) => {
        // A body stays in memory for as long as its request lasts, be that a watch.
        if (!this.hasBody) this.releaseUpload?.();
        answered(status);
        ticket.replyStarted(status, isCompressed);
      },
      carried: (bytes) => ticket.carried(bytes),
      readerBlocked: (isBlocked) => ticket.readerBlocked(isBlocked),
      finished,
    };
  }

  /** Ends the time that counts as execution. A watch or stream does so at its headers. */
  endExecution(): void {
    if (this.seatedAtMs === undefined) return;
    this.tally.executions.observe(performance.now() - this.seatedAtMs);
    this.seatedAtMs = undefined;
  }

  refuse(refusal: Refusal, reason = reasonOf(refusal)): void {
    this.tally.reject(reason);
    refuse(this.exchange, refusal, this.ownHeaders);
    this.settle('aborted');
  }

  settle(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.endExecution();
    if (outcome === 'failed') this.tally.failed++;
    this.releaseUpload?.();
    this.ticket?.settle(outcome);
  }
}
