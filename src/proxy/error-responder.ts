import type { Outcome } from '../admission/admission-request.ts';
import { PendingRequests } from '../auth/pending-requests.ts';
import { CLOSED, sendStatus } from '../http/exchange.ts';
import type { HeaderLines } from '../http/headers.ts';
import { Rejection } from '../kube/status.ts';
import { atMostEvery, type Log } from '../telemetry/log.ts';
import type { RequestContext } from './request-context.ts';
import { retriableForWatch } from './watch/unavailable.ts';

const PACED_MIB = 48;
const BUG_LOG_INTERVAL_MS = 1000;
const BUG = new Rejection(
  500,
  'internal-error',
  'Evenkeel failed on this request. Its log says why.',
);

/** Turns whatever a phase throws into the client's response. */
export class ErrorResponder {
  readonly paced = new PendingRequests(PACED_MIB);
  private readonly mayLog = atMostEvery(BUG_LOG_INTERVAL_MS);

  constructor(private readonly log: Log) {}

  respond(request: RequestContext, error: unknown, moreHeaders: HeaderLines = []): Outcome {
    if (error === CLOSED) return 'aborted';
    const { exchange, client, rawHeaders, heldBytes } = request;
    const rejection = error instanceof Rejection ? retriableForWatch(error, exchange) : BUG;
    if (rejection === BUG) this.logBug(error);
    if (exchange.hasSentHead) {
      exchange.abort();
      return 'failed';
    }
    request.rejection = rejection;
    request.status = rejection.code;
    const headers = [...moreHeaders, ...request.ownHeaders];
    // These two meet clients in a tight loop. While its answer waits, a request holds no seat.
    const isPaced = rejection.reason === 'brake' || rejection.reason === 'rate-limit';
    Promise.resolve(isPaced ? this.paced.pace({ client, rawHeaders, heldBytes }) : undefined)
      .then(() => sendStatus(exchange, rejection, headers))
      .catch(() => exchange.abort());
    return rejection === BUG ? 'failed' : 'aborted';
  }

  /** Only the stack: an error's other fields may hold a request's headers. */
  logBug(bug: unknown): void {
    const stack = bug instanceof Error ? bug.stack : String(bug);
    if (this.mayLog())
      this.log.error({ stack }, 'a request met a bug in Evenkeel; please report it');
  }
}
