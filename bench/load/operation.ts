import type { Call } from './calls.ts';
import { inflating } from './inflating.ts';
import type { RetryCause } from './recorder.ts';
import type {
  Exchange,
  Headers,
  ResponseListener,
  Transport,
  TransportFailure,
} from './transport.ts';

// These are client-go's.
const MAX_RETRIES = 10;
const RETRY_AFTER_LOST_CONNECTION_MS = 1000;
/** Go's HTTP/2 transport resends what was not processed: at once, and then after 1 s, 2 s and so on. */
const MAX_RESENDS = 7;
const NEWLINE = 10;

export interface Failure {
  readonly reason: string;
  /** The status, if a response came whole. */
  readonly cause: TransportFailure | number;
}

export interface OperationOwner {
  readonly transport: Transport;
  readonly readBytesPerSecond: number | undefined;
  /** A try has gone wrong, whether or not another follows. */
  onSetback(setback: RetryCause): void;
  onCompleted(operation: Operation): void;
  onFailed(operation: Operation, failure: Failure): void;
}

export interface RequestPlan {
  readonly call: Call;
  readonly headers: Headers;
  /** When it was due, which may be before it could be sent. */
  readonly sentMs: number;
  /** For a watch: it is complete after this many events. */
  readonly events: number | undefined;
  /** Hears a good response as it comes. */
  readonly reader?: { onStart?(): void; onData(chunk: Buffer): void };
}

/** One request as its caller sees it: retried as client-go would, and timed over all attempts. */
export class Operation implements ResponseListener {
  private exchange: Exchange | undefined;
  private timer: NodeJS.Timeout | undefined;
  private retries = 0;
  private resends = 0;
  private status = 0;
  private retryAfter: unknown;
  private eventsSeen = 0;
  private isCancelled = false;

  constructor(
    private readonly owner: OperationOwner,
    readonly intent: RequestPlan,
  ) {}

  send(): void {
    this.status = 0;
    const { call, headers, reader, events } = this.intent;
    // Inflating a response that nobody looks into would only take CPU from the server.
    const listener = reader || events !== undefined ? inflating(this) : this;
    this.exchange = this.owner.transport.send(call, headers, listener);
  }

  /** Its owner hears no more of it. */
  cancel(): void {
    this.isCancelled = true;
    clearTimeout(this.timer);
    this.exchange?.abort();
  }

  onHeaders(status: number, headers: Record<string, unknown>): void {
    this.status = status;
    this.retryAfter = headers['retry-after'];
    if (this.isGood()) this.intent.reader?.onStart?.();
  }

  onData(chunk: Buffer): void {
    if (this.isCancelled || !this.isGood()) return;
    this.intent.reader?.onData(chunk);
    const { readBytesPerSecond } = this.owner;
    if (readBytesPerSecond !== undefined && chunk.length > 0) {
      this.exchange?.pause();
      const readingMs = (chunk.length * 1000) / readBytesPerSecond;
      this.timer = setTimeout(() => this.exchange?.resume(), readingMs);
    }
    const { events } = this.intent;
    if (events === undefined || this.eventsSeen >= events) return;
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) {
      this.eventsSeen++;
    }
    if (this.eventsSeen >= events) this.owner.onCompleted(this);
  }

  onEnd(): void {
    if (this.isCancelled) return;
    this.exchange = undefined;
    if (this.isGood()) {
      if (this.intent.events === undefined) this.owner.onCompleted(this);
      else this.fail('the watch ended early', this.status);
      return;
    }
    if (this.status === 429) this.owner.onSetback('refused');
    if (this.status >= 500) this.owner.onSetback('failedTries');
    const isRetriable = this.status === 429 || this.status >= 500;
    const hasDelay = typeof this.retryAfter === 'string' && /^\d{1,4}$/.test(this.retryAfter);
    if (isRetriable && hasDelay && this.retries++ < MAX_RETRIES) {
      this.timer = setTimeout(() => this.send(), Number(this.retryAfter) * 1000);
    } else {
      this.fail(`status ${this.status}`, this.status);
    }
  }

  onError(error: Error, breakage: TransportFailure): void {
    this.exchange = undefined;
    if (this.isCancelled) return;
    const hasResponse = this.status !== 0;
    if (!hasResponse && breakage === 'unprocessed' && this.resends < MAX_RESENDS) {
      const delayMs = 1000 * Math.floor(2 ** (this.resends++ - 1));
      this.timer = setTimeout(() => this.send(), delayMs);
      return;
    }
    this.owner.onSetback(this.isGood() ? 'cutOff' : 'failedTries');
    const isRead = this.intent.call.method === 'GET';
    if (!hasResponse && isRead && breakage === 'connection-lost' && this.retries++ < MAX_RETRIES) {
      this.timer = setTimeout(() => this.send(), RETRY_AFTER_LOST_CONNECTION_MS);
    } else {
      this.fail(error.message, breakage);
    }
  }

  private isGood(): boolean {
    return this.status === 200 || this.status === 201;
  }

  private fail(reason: string, cause: Failure['cause']): void {
    this.owner.onFailed(this, { reason, cause });
  }
}
