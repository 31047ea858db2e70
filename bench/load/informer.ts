import { StringDecoder } from 'node:string_decoder';
import type { Call } from './calls.ts';
import { Operation, type Failure, type OperationOwner, type RequestPlan } from './operation.ts';
import type { RetryCause } from './recorder.ts';
import type { Headers, Transport } from './transport.ts';

// These are client-go's.
const FIRST_BACKOFF_MS = 800;
const MAX_BACKOFF_MS = 30_000;
const BACKOFF_RESET_MS = 120_000;
const MIN_WATCH_SECONDS = 300;
const VERY_SHORT_WATCH_MS = 1000;

/** A list's own metadata comes before its items, within this many characters. */
const LIST_HEAD_LENGTH = 1000;

export interface InformerOwner {
  readonly transport: Transport;
  readonly list: Call;
  onSetback(setback: RetryCause): void;
  onWatchEnded(): void;
  onRelist(cause: string): void;
}

interface WatchEvent {
  readonly type: string;
  readonly object: { readonly code?: number; readonly metadata: { resourceVersion: string } };
}

/**
 * Lists, and then watches from the last version seen, by the rules of client-go's reflector. It
 * resumes after a watch that ended or lost its connection, and backs off and resumes after a 429 or
 * a refused connection. Anything else makes it list again, as does a watch that ended empty within 1 s.
 */
export class Informer implements OperationOwner {
  readonly transport: Transport;
  readonly readBytesPerSecond = undefined;
  private state: 'listing' | 'connecting' | 'watching' | 'resting' = 'resting';
  private operation: Operation | undefined;
  private timer: NodeJS.Timeout | undefined;
  private text = '';
  private resourceVersion = '';
  private events = 0;
  private backoffMs = FIRST_BACKOFF_MS;
  private backoffResetAtMs = 0;

  constructor(
    private readonly owner: InformerOwner,
    private readonly headers: Headers,
  ) {
    this.transport = owner.transport;
  }

  get isWatching(): boolean {
    return this.state === 'watching';
  }

  list(): void {
    this.state = 'listing';
    this.send(this.owner.list, {
      onData: (chunk) => {
        this.text += chunk.toString('latin1', 0, LIST_HEAD_LENGTH - this.text.length);
      },
    });
  }

  stop(): void {
    this.state = 'resting';
    clearTimeout(this.timer);
    this.operation?.cancel();
  }

  onSetback(setback: RetryCause): void {
    this.owner.onSetback(setback);
  }

  onCompleted(operation: Operation): void {
    if (this.state === 'listing') {
      this.resourceVersion = /"resourceVersion":\s*"([^"]+)"/.exec(this.text)?.[1] ?? '';
      this.watch();
    } else {
      if (this.isWatching) this.owner.onWatchEnded();
      this.resume(operation);
    }
  }

  onFailed(operation: Operation, { reason, cause }: Failure): void {
    if (this.isWatching) this.owner.onWatchEnded();
    if (this.state === 'listing') this.relist(reason);
    else if (cause === 'connection-lost') this.resume(operation);
    else if (cause === 'connection-refused' || cause === 429) this.backOff(() => this.watch());
    else this.relist(reason);
  }

  private watch(): void {
    const query = new URLSearchParams({
      allowWatchBookmarks: 'true',
      resourceVersion: this.resourceVersion,
      timeoutSeconds: String(Math.floor(MIN_WATCH_SECONDS * (1 + Math.random()))),
      watch: 'true',
    });
    const path = this.owner.list.path.replace(/\?.*/, `?${query.toString()}`);
    const decoder = new StringDecoder();
    this.state = 'connecting';
    this.events = 0;
    this.send(
      { method: 'GET', path },
      {
        onStart: () => (this.state = 'watching'),
        onData: (chunk) => {
          const lines = (this.text + decoder.write(chunk)).split('\n');
          this.text = lines.pop() ?? '';
          for (const line of lines) if (this.isWatching) this.hear(line);
        },
      },
    );
  }

  private hear(line: string): void {
    const event = parseEvent(line);
    if (event && event.type !== 'ERROR') {
      this.events++;
      this.resourceVersion = event.object.metadata.resourceVersion;
      return;
    }
    this.owner.onWatchEnded();
    if (event?.object.code === 429) this.backOff(() => this.watch());
    else this.relist(event ? `an error event, ${event.object.code}` : 'an unreadable event');
  }

  private resume({ intent }: Operation): void {
    const isVeryShort = performance.now() - intent.sentMs < VERY_SHORT_WATCH_MS;
    if (isVeryShort && this.events === 0) this.relist('a very short watch');
    else this.watch();
  }

  private relist(cause: string): void {
    this.owner.onRelist(cause);
    this.backOff(() => this.list());
  }

  private backOff(then: () => void): void {
    this.stop();
    if (performance.now() > this.backoffResetAtMs) {
      this.backoffMs = FIRST_BACKOFF_MS;
      this.backoffResetAtMs = performance.now() + BACKOFF_RESET_MS;
    }
    this.timer = setTimeout(then, this.backoffMs * (1 + Math.random()));
    this.backoffMs = Math.min(MAX_BACKOFF_MS, 2 * this.backoffMs);
  }

  private send(call: Call, reader: RequestPlan['reader']): void {
    this.text = '';
    const intent = { call, reader, headers: this.headers, events: undefined };
    this.operation = new Operation(this, { ...intent, sentMs: performance.now() });
    this.operation.send();
  }
}

function parseEvent(line: string): WatchEvent | undefined {
  try {
    return JSON.parse(line) as WatchEvent;
  } catch {
    return undefined;
  }
}
