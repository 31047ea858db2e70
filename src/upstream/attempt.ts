import type { Duplex } from 'node:stream';
import { firstHeader, type HeaderLines } from '../http/headers.ts';
import { ignore } from '../util/errors.ts';
import type { ResponseHandler, UpstreamRequest } from './pools/connection-pool.ts';
import type { ApiServer } from './servers/api-server.ts';

const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;
/** In JSON and in protobuf, an event's type stands within these, ahead of any object's own text. */
const EVENT_TYPE_BYTES = 16;
const ABANDONED = new Error('nobody waits for the response');
const TURNED_AWAY = new Error('the API server turned the request away');

/** Takes the response. A watch that moves to another server gets a second head. */
export interface ResponseSink {
  /** If so, the request is not sent, or not again. */
  readonly hasClientLeft: boolean;
  head(status: number, lines: HeaderLines): void;
  /** False stops the response until `resume` is called. */
  data(chunk: Buffer): boolean;
  upgrade(lines: HeaderLines, socket: Duplex): void;
}

/** One try at one server, counted there for as long as it lasts. */
export class Attempt implements ResponseHandler {
  stage: 'unsent' | 'sent' | 'turned-away' | 'responding' = 'unsent';
  /** The event with which this server said that the watch is too old, if another may know better. */
  expiry: Buffer | undefined;
  resume: (() => void) | undefined;
  private isOver = false;
  private holdsSeats = true;
  private awaitsFirstEvent = false;
  private abortConnection: ((error: Error) => void) | undefined;
  private resolve: (error?: Error) => void = ignore;
  private reject: (bug: unknown) => void = ignore;

  /** `needsSuccess`: the client has had a 200 already. */
  constructor(
    private readonly server: ApiServer,
    private readonly request: UpstreamRequest,
    private readonly sink: ResponseSink,
    private readonly needsSuccess: boolean,
    private readonly hasAlternative: () => boolean,
  ) {}

  /** Gives the error if the server gave no whole response. Rejects only with what the sink throws. */
  run(): Promise<Error | undefined> {
    const { server, request } = this;
    server.sentRequests++;
    server.requests++;
    server.load += request.seats;
    if (request.lifetime === 'watch') server.watches++;
    return new Promise((resolve, reject) => {
      [this.resolve, this.reject] = [resolve, reject];
      this.guarded(() =>
        (request.asProxy ? server.asProxy : server.asCaller).dispatch(request, this),
      );
    });
  }

  abort(): void {
    if (this.end()) this.abortConnection?.(ABANDONED);
  }

  onConnect(abort: (error: Error) => void): void {
    // Throwing keeps the connection, which `abort` would close.
    if (this.isOver || this.sink.hasClientLeft) throw ABANDONED;
    this.stage = 'sent';
    this.abortConnection = abort;
  }

  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean {
    if (status === 101) throw new Error('the server switched protocols unasked');
    if (status < 200 || this.isOver) return true;
    const { server, request } = this;
    const lines = rawHeaders.map((part) => part.toString('latin1'));
    server.responses++;
    // The status of a stream may be a pod's, and says nothing of the server.
    if (request.lifetime !== 'stream') server.noteOutcome(isFailure(status));
    const isInVain = this.needsSuccess
      ? status !== 200
      : isShuttingDown(status, lines) && request.isRepeatable && this.hasAlternative();
    this.stage = isInVain ? 'turned-away' : 'responding';
    if (isInVain) return true;
    this.resume = resume;
    this.awaitsFirstEvent = request.lifetime === 'watch' && status === 200 && request.isRepeatable;
    if (request.lifetime !== 'short') this.freeSeats();
    return this.guarded(() => this.sink.head(status, lines));
  }

  onData(chunk: Buffer): boolean {
    if (this.awaitsFirstEvent && isExpiry(chunk) && this.hasAlternative()) {
      this.expiry = chunk;
      this.stage = 'turned-away';
    }
    this.awaitsFirstEvent = false;
    return this.isOver || this.stage === 'turned-away' || this.guarded(() => this.sink.data(chunk));
  }

  onUpgrade(_status: number, rawHeaders: (Buffer | string)[] | null, socket: Duplex): void {
    this.server.responses++;
    this.stage = 'responding';
    this.freeSeats();
    this.abortConnection = () => socket.destroy();
    socket.on('error', ignore).on('close', () => this.end());
    const lines = (rawHeaders ?? []).map((part) => part.toString('latin1'));
    this.guarded(() => this.sink.upgrade(lines, socket));
  }

  onComplete(): void {
    if (this.stage === 'responding') this.end();
    else
      this.end(this.stage === 'turned-away' ? TURNED_AWAY : new Error('the response had no head'));
  }

  onError(error: Error): void {
    this.end(error);
  }

  /** The connection would take a bug of ours for a failure of the server. */
  private guarded(step: () => unknown): boolean {
    try {
      return step() !== false;
    } catch (bug) {
      this.reject(bug);
      this.abort();
      return true;
    }
  }

  /** False if it had ended already. */
  private end(error?: Error): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.resume = undefined;
    this.freeSeats();
    if (this.request.lifetime === 'watch') this.server.watches--;
    this.resolve(error);
    return true;
  }

  private freeSeats(): void {
    if (!this.holdsSeats) return;
    this.holdsSeats = false;
    this.server.requests--;
    this.server.load -= this.request.seats;
  }
}

/** The quick answers of a server that is broken, overloaded, or cannot reach its identity provider. */
function isFailure(status: number): boolean {
  return status >= 500 || status === 429 || status === 401;
}

/** How kube-apiserver meets late requests as it shuts down; the 429 with `--shutdown-send-retry-after`. */
function isShuttingDown(status: number, lines: HeaderLines): boolean {
  if (status === 503) return firstHeader(lines, 'retry-after') !== undefined;
  return status === 429 && firstHeader(lines, 'connection') === 'close';
}

/** Whether the chunk is one whole event, which says that the server's cache starts after the watch. */
function isExpiry(chunk: Buffer): boolean {
  if (!chunk.subarray(0, EVENT_TYPE_BYTES).includes('ERROR')) return false;
  const isWhole = chunk.at(-1) === NEWLINE || chunk.readUInt32BE() === chunk.length - LENGTH_BYTES;
  return isWhole && chunk.includes('too old resource version');
}
