import type { Call } from './calls.ts';
import type { Exchange, Headers, ReplyListener, Transport } from './transport.ts';

/** client-go's limit. */
const MAX_RETRIES = 10;
const NEWLINE = 10;

export interface OperationOwner {
  readonly transport: Transport;
  readonly readBytesPerSecond: number | undefined;
  onRefused(): void;
  onCompleted(operation: Operation): void;
  onFailed(operation: Operation, reason: string): void;
}

export interface Intent {
  readonly call: Call;
  readonly headers: Headers;
  /** When it was due, which may be before it could be sent. */
  readonly sentMs: number;
  /** For a watch: it is complete after this many events. */
  readonly events: number | undefined;
}

/** One request as its caller sees it: retried as client-go would, and timed over all attempts. */
export class Operation implements ReplyListener {
  readonly intent: Intent;
  readonly #owner: OperationOwner;
  #exchange: Exchange | undefined;
  #timer: NodeJS.Timeout | undefined;
  #retries = 0;
  #status = 0;
  #retryAfter: unknown;
  #eventsSeen = 0;
  #isCancelled = false;

  constructor(owner: OperationOwner, intent: Intent) {
    this.#owner = owner;
    this.intent = intent;
  }

  send(): void {
    this.#exchange = this.#owner.transport.send(this.intent.call, this.intent.headers, this);
  }

  /** Its owner hears no more of it. */
  cancel(): void {
    this.#isCancelled = true;
    clearTimeout(this.#timer);
    this.#exchange?.abort();
  }

  onHeaders(status: number, headers: Record<string, unknown>): void {
    this.#status = status;
    this.#retryAfter = headers['retry-after'];
  }

  onData(chunk: Buffer): void {
    if (this.#status !== 200) return;
    const { readBytesPerSecond } = this.#owner;
    if (readBytesPerSecond !== undefined && chunk.length > 0) {
      this.#exchange?.pause();
      const readingMs = (chunk.length * 1000) / readBytesPerSecond;
      this.#timer = setTimeout(() => this.#exchange?.resume(), readingMs);
    }
    const { events } = this.intent;
    if (events === undefined || this.#eventsSeen >= events) return;
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) {
      this.#eventsSeen++;
    }
    if (this.#eventsSeen >= events) this.#owner.onCompleted(this);
  }

  onEnd(): void {
    if (this.#isCancelled) return;
    this.#exchange = undefined;
    if (this.#status === 200) {
      if (this.intent.events === undefined) this.#owner.onCompleted(this);
      else this.#owner.onFailed(this, 'the watch ended early');
      return;
    }
    if (this.#status === 429) this.#owner.onRefused();
    const isRetriable = this.#status === 429 || this.#status >= 500;
    const hasDelay = typeof this.#retryAfter === 'string' && /^\d{1,4}$/.test(this.#retryAfter);
    if (isRetriable && hasDelay && this.#retries++ < MAX_RETRIES) {
      this.#timer = setTimeout(() => this.send(), Number(this.#retryAfter) * 1000);
    } else {
      this.#owner.onFailed(this, `status ${this.#status}`);
    }
  }

  onError(error: Error): void {
    this.#exchange = undefined;
    if (!this.#isCancelled) this.#owner.onFailed(this, error.message);
  }
}
