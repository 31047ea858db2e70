import type { Socket } from 'node:net';
import { statusBody, type Rejection } from '../kube/status.ts';
import { refuse } from '../http/exchange.ts';
import { BodyReader } from '../http/http1-body.ts';
import { HeadReader, Http1Error } from '../http/http1-head.ts';
import type { Limits } from '../http/limits.ts';
import { RETIRE_GRACE_MS, type Client, type Handle } from './connections.ts';
import { headTooLarge, headTooSlow } from './head-limits.ts';
import { Http1Exchange, statusLine, type Wire } from './http1-exchange.ts';
import { readRequestHead, type Http1Request } from './http1-request.ts';

const EMPTY = Buffer.alloc(0);
const [CARRIAGE_RETURN, LINE_FEED] = [0x0d, 0x0a];
/** Of each header line, the colon, the space and the line end do not count towards the limit. */
const LINE_OVERHEAD_BYTES = 4;
/** Closing on a client that is still sending could keep it from reading the last response. */
const LINGER_MS = 2000;
/** A quick client's next request may come just before Node says that the last response is out. */
const HANDOVER_MS = 250;

const UNKNOWN_EXPECTATION: Rejection = {
  code: 417,
  message: 'The only Expect header that Evenkeel meets is "100-continue". Leave yours out.',
};

/**
 * Speaks HTTP/1.1 on one socket, one exchange at a time as the API server does. Node's own server
 * costs several times the CPU, and cannot be told which requests may upgrade or when to read on.
 */
export class Http1Connection implements Wire {
  private readonly heads: HeadReader;
  private exchange: Http1Exchange | undefined;
  /** The request body that is yet to end. It may outlast its exchange. */
  private upload: { readonly reader: BodyReader; readonly exchange: Http1Exchange } | undefined;
  private unread: Buffer = EMPTY;
  private isReading = false;
  private isClosing = false;
  /** For an unfinished head, or for bytes that wait for their turn: never both at once. */
  private deadline: NodeJS.Timeout | undefined;

  constructor(
    readonly socket: Socket,
    private readonly client: Client,
    private readonly limits: Limits,
    private readonly handle: Handle,
  ) {
    this.heads = new HeadReader(limits.headBytes + LINE_OVERHEAD_BYTES * (limits.headerLines + 4));
    client.connection.onRetire = () => {
      setTimeout(() => this.exchange ?? this.close(), RETIRE_GRACE_MS).unref();
    };
    socket.on('data', this.received);
    socket.on('error', () => undefined); // 'close' follows.
    socket.on('close', () => {
      this.stopReading();
      this.closeExchange();
    });
    this.awaitHead();
  }

  get isRetiring(): boolean {
    return this.client.connection.isRetiring;
  }

  readOn(): void {
    if (this.isReading || this.isClosing) return;
    this.isReading = true;
    while (this.unread.length > 0 && this.readNext());
    this.isReading = false;
    this.holdBack();
  }

  readonly replied = (): void => {
    if (this.exchange?.isLast) this.close();
    this.clearDeadline();
    this.closeExchange();
    this.readOn();
  };

  handOver(): Socket {
    const { socket, unread } = this;
    this.stopReading();
    socket.off('data', this.received).pause();
    if (unread.length > 0) socket.unshift(unread);
    return socket;
  }

  private readonly received = (bytes: Buffer): void => {
    if (this.isClosing) return;
    this.unread = this.unread.length === 0 ? bytes : Buffer.concat([this.unread, bytes]);
    this.readOn();
  };

  /** Gives false if what is unread must wait. */
  private readNext(): boolean {
    const { upload, unread } = this;
    if (upload === undefined) {
      if (this.exchange !== undefined || !this.socket.writable) return false;
      const request = this.readHead();
      if (request !== undefined) this.serve(request);
      return true;
    }
    if (!upload.exchange.wantsBody) return false;
    try {
      this.consume(upload.reader.read(unread, 0, upload.exchange));
    } catch (error) {
      if (!(error instanceof Http1Error)) throw error;
      // A destroyed socket still gives what it has buffered, which must not complete this body.
      this.stopReading();
      this.socket.destroy();
      return false;
    }
    if (upload.reader.isDone) {
      this.upload = undefined;
      upload.exchange.endBody();
    }
    return true;
  }

  private readHead(): Http1Request | undefined {
    const { unread, heads } = this;
    let start = 0;
    // Some clients send a line end after a body.
    while (!heads.isMidway && (unread[start] === CARRIAGE_RETURN || unread[start] === LINE_FEED)) {
      start++;
    }
    try {
      const head = heads.read(unread, start);
      this.consume(head?.end ?? unread.length);
      if (head !== undefined) return readRequestHead(head.text);
      if (heads.isMidway) this.awaitHead();
    } catch (error) {
      if (!(error instanceof Http1Error)) throw error;
      const message = `Evenkeel cannot read this request as HTTP/1.1: ${error.message}. Check how the client builds it.`;
      const isTooLarge = error.code === 'head too large';
      this.refuseUnreadable(isTooLarge ? headTooLarge(this.limits) : { code: 400, message });
    }
    return undefined;
  }

  private serve(request: Http1Request): void {
    this.clearDeadline();
    const exchange = (this.exchange = new Http1Exchange(request, this));
    if (request.framing !== 0) this.upload = { reader: new BodyReader(request.framing), exchange };
    this.client.connection.exchangeOpened();
    if ((request.expectation ?? '100-continue') === '100-continue')
      this.handle(exchange, this.client);
    else refuse(exchange, UNKNOWN_EXPECTATION);
  }

  private consume(end: number): void {
    this.unread = end >= this.unread.length ? EMPTY : this.unread.subarray(end);
  }

  /** Bounds what is unread. Up to the bound the socket is read, which shows if the client leaves. */
  private holdBack(): void {
    const { socket, unread, exchange, limits } = this;
    const isFull = unread.length > limits.pipelinedBytes;
    if (isFull) socket.pause();
    else if (socket.isPaused()) socket.resume();
    if (unread.length === 0 || this.upload !== undefined || exchange?.upgrade !== undefined) return;

    const heads = unread.toString('latin1', 0, limits.pipelinedBytes).split('\r\n\r\n').length - 1;
    if (heads > limits.pipelinedRequests && !exchange?.isEnded) socket.destroy();
    else if (isFull) this.deadline ??= setTimeout(() => socket.destroy(), HANDOVER_MS);
  }

  private awaitHead(): void {
    const { limits } = this;
    this.deadline ??= setTimeout(() => this.refuseUnreadable(headTooSlow(limits)), limits.sendMs);
  }

  private clearDeadline(): void {
    clearTimeout(this.deadline);
    this.deadline = undefined;
  }

  private refuseUnreadable(rejection: Rejection): void {
    const body = statusBody(rejection);
    this.socket.write(
      `${statusLine(rejection.code)}Connection: close\r\nContent-Type: application/json\r\n` +
        `Content-Length: ${body.length}\r\n\r\n${body}`,
    );
    this.close();
  }

  private closeExchange(): void {
    const { exchange } = this;
    if (exchange === undefined) return;
    this.exchange = undefined;
    exchange.isClosed = true;
    this.client.connection.exchangeClosed();
    exchange.onClose?.();
  }

  private stopReading(): void {
    this.isClosing = true;
    this.unread = EMPTY;
    this.clearDeadline();
  }

  /** Only between responses, when the kernel has all that was written but for a rejection. */
  private close(): void {
    if (this.isClosing) return;
    this.stopReading();
    this.socket.resume().end();
    setTimeout(() => this.socket.destroy(), LINGER_MS).unref();
  }
}
