import { connect, type ConnectionOptions, type TLSSocket } from 'node:tls';
import { GatheredReads, type GatheredSource } from './gathered-reads.ts';
import { BodyReader } from '../../http/http1-body.ts';
import {
  framingOf,
  hasOption,
  HeadReader,
  Http1Error,
  parseLines,
  responseHasBody,
  valueOf,
} from '../../http/http1-head.ts';
import type { Limits } from '../../http/limits.ts';
import type { ResponseHandler } from '../reply-handler.ts';

/** Under the API server's 90 s, so that it does not close a connection as a write goes out. */
export const KEEP_ALIVE_MS = 60_000;
const KEEP_ALIVE_MARGIN_MS = 2000;
const CONNECT_MS = 10_000;
/** The response to a write this small may come before Node says that the write is out. */
const SENT_AT_ONCE_BYTES = 64 * 1024;
const STATUS_LINE = /^HTTP\/1\.[01] [1-9]\d\d(?: [^\r\n]*)?\r\n/;

/** Shared by all lines: each read is copied out before the next. */
const landing = Buffer.allocUnsafeSlow(16 * 1024);

export interface ShortCall {
  readonly method: string;
  /** Whole, with its blank line. */
  readonly head: string;
  readonly body: Buffer | undefined;
  readonly handler: ResponseHandler;
}

export interface LineOwner {
  freed(line: ShortLine): void;
  lost(line: ShortLine): void;
}

/** One HTTP/1.1 connection to the API server, which carries one short request at a time. */
export class ShortLine implements GatheredSource {
  readonly socket: TLSSocket;
  private readonly heads: HeadReader;
  private readonly reads = new GatheredReads(this);
  private call: ShortCall | undefined;
  /** Undefined until the response's head has come. */
  private body: BodyReader | undefined;
  private isConnected = false;
  private isBlocked = false;
  private isPaused = false;
  private quietMs = 0;
  private keepAliveMs = KEEP_ALIVE_MS;

  constructor(
    options: ConnectionOptions,
    private readonly limits: Limits,
    private readonly owner: LineOwner,
  ) {
    this.heads = new HeadReader(2 * limits.headBytes);
    const onread = { buffer: landing, callback: (length: number) => this.received(length) };
    // Undeclared in Node's types for TLS: reads then bypass the stream and its buffers.
    this.socket = connect({ ...options, ...{ onread } });
    this.socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    this.socket.on('secureConnect', () => {
      this.isConnected = true;
      if (this.call) this.send(this.call);
    });
    this.socket.on('end', () => {
      if (this.body?.endsWithConnection) this.complete(false);
      else this.destroy(new Error('the server closed the connection'));
    });
    this.socket.on('error', (error: Error) => this.destroy(error));
    this.socket.on('close', () => this.destroy());
  }

  send(call: ShortCall): void {
    this.call = call;
    this.quietMs = 0;
    if (!this.isConnected) return;
    const { socket } = this;
    try {
      call.handler.onConnect((error = new Error('aborted')) => {
        if (this.call === call) this.destroy(error);
      });
    } catch (error) {
      this.call = undefined;
      this.owner.freed(this);
      call.handler.onError(error as Error);
      return;
    }
    if (call.body === undefined || call.body.length === 0) {
      socket.write(call.head, 'latin1');
      return;
    }
    socket.cork();
    socket.write(call.head, 'latin1');
    socket.write(call.body);
    socket.uncork();
  }

  /** In place of a timer for each request. */
  age(elapsedMs: number): void {
    if (this.isBlocked) return;
    const busyMs = this.isConnected ? this.limits.serverSilenceMs : CONNECT_MS;
    if (this.quietMs >= (this.call ? busyMs : this.keepAliveMs)) {
      this.destroy(Object.assign(new Error('the server is silent'), { code: 'ETIMEDOUT' }));
    }
    this.quietMs += elapsedMs;
  }

  /** A request under way hears the error. */
  destroy(error?: Error): void {
    const { call } = this;
    this.call = this.body = undefined;
    this.socket.destroy();
    this.owner.lost(this);
    call?.handler.onError(error ?? new Error('the connection closed'));
  }

  deliver(bytes: Buffer): void {
    if (this.call?.handler.onData(bytes) !== false) return;
    this.isBlocked = true;
    this.updateFlow();
  }

  updateFlow(): void {
    const wasPaused = this.isPaused;
    this.isPaused = this.isBlocked || this.reads.isResting;
    if (this.isPaused) this.socket.pause();
    else if (wasPaused) this.socket.resume();
  }

  private readonly unblock = (): void => {
    this.isBlocked = false;
    this.updateFlow();
  };

  private received(length: number): boolean {
    this.quietMs = 0;
    try {
      this.read(landing.subarray(0, length));
    } catch (error) {
      this.destroy(error as Error);
    }
    return true;
  }

  private read(bytes: Buffer): void {
    let at = 0;
    while (this.body === undefined) {
      if (this.call === undefined) throw new Http1Error('the server spoke unasked');
      const head = this.heads.read(bytes, at);
      if (head === undefined) return;
      at = head.end;
      this.startResponse(this.call, head.text);
    }
    const { body } = this;
    at = body.read(bytes, at, this.reads);
    if (body.isDone) this.complete(at === bytes.length && this.keepAliveMs > 0);
  }

  private startResponse({ method, handler }: ShortCall, head: string): void {
    if (!STATUS_LINE.test(head)) throw new Http1Error('the reply has no status line');
    const status = Number(head.slice(9, 12));
    if (status === 101) throw new Http1Error('the server switched protocols unasked');
    if (status < 200) return;
    const lines = parseLines(head, head.indexOf('\n') + 1);
    this.keepAliveMs = head.startsWith('HTTP/1.0') ? 0 : keepAliveMsOf(lines);
    this.body = new BodyReader(
      responseHasBody(method, status) ? (framingOf(lines) ?? Infinity) : 0,
    );
    handler.onHeaders(status, lines, this.unblock);
  }

  /** The line is free before the handler hears of the end, which usually seats the next request. */
  private complete(isReusable: boolean): void {
    this.reads.endResponse();
    const { call } = this;
    if (call === undefined) return;
    this.call = this.body = undefined;
    this.unblock();
    // A server that answered early may never read the rest, and the next request would lie behind it.
    const isUploading = call.body !== undefined && this.socket.writableLength > SENT_AT_ONCE_BYTES;
    if (isReusable && !isUploading) this.owner.freed(this);
    else this.destroy();
    call.handler.onComplete();
  }
}

/** How long the connection may lie idle. A load balancer may allow less than the API server. */
function keepAliveMsOf(lines: readonly string[]): number {
  if (hasOption(lines, 'close')) return 0;
  const seconds = valueOf(lines, 'keep-alive')?.match(/timeout=(\d+)/)?.[1];
  if (seconds === undefined) return KEEP_ALIVE_MS;
  return Math.min(KEEP_ALIVE_MS, Number(seconds) * 1000 - KEEP_ALIVE_MARGIN_MS);
}
