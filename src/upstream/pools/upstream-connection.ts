import type { TLSSocket } from 'node:tls';
import { HTTPParser, type OnHeadersCompleteParser } from 'http-parser-js';
import { firstHeader } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import type { StreamHandler } from './buffered-request.ts';
import type { Dialer } from './dialer.ts';
import { ReadBatcher } from './read-batcher.ts';

/** Under the API server's 90 s, so that it does not close a connection as a write goes out. */
export const KEEP_ALIVE_MS = 60_000;
/** A connection serves for one to two times this, so that a load balancer can move it to a new server. */
export const LEAST_LIFETIME_MS = 5 * 60_000;
const KEEP_ALIVE_MARGIN_MS = 2000;
/** The response to a write this small may come before Node says that the write is out. */
const SENT_AT_ONCE_BYTES = 64 * 1024;
const [READ_BODY, SKIP_BODY] = [0, 1];

Object.assign(HTTPParser, { encoding: 'latin1', maxHeaderSize: 2 * LIMITS.headBytes });
/** Shared by all connections: each read is copied out before the next. */
const readBuffer = Buffer.allocUnsafeSlow(16 * 1024);

export interface EncodedRequest {
  /** Whole, with its blank line. */
  readonly head: string;
  readonly body: Buffer | undefined;
  readonly silenceMs: number;
  readonly handler: StreamHandler;
}

/** One HTTP/1.1 connection to the API server, which carries one short request at a time. */
export class UpstreamConnection {
  readonly socket: TLSSocket;
  private readonly parser = new HTTPParser(HTTPParser.RESPONSE);
  private readonly batcher: ReadBatcher;
  private request: EncodedRequest | undefined;

  private stage: 'head' | 'body' | 'complete' = 'head';
  private keepAliveMs = 0;
  private readonly retiresMs = performance.now() + LEAST_LIFETIME_MS * (1 + Math.random());

  constructor(
    dialer: Dialer,
    private readonly onIdle: (connection: UpstreamConnection) => void,
  ) {
    const onread = {
      buffer: readBuffer,
      callback: (length: number) => this.parse(readBuffer, length),
    };
    // Undeclared in Node's types for TLS: reads then bypass the stream and its buffers.
    const socket = (this.socket = dialer.dial(['http/1.1'], { onread }));
    this.batcher = new ReadBatcher(socket, (bytes) => this.request?.handler.onData(bytes) ?? true);
    this.parser[HTTPParser.kOnHeadersComplete] = this.readHead;
    this.parser[HTTPParser.kOnBody] = (bytes) => this.batcher.add(bytes);
    this.parser[HTTPParser.kOnMessageComplete] = () => {
      if (this.stage === 'body') this.stage = 'complete';
    };
    // Node ignores `onread` in a tunnel.
    socket.on('data', (bytes: Buffer) => this.parse(bytes, bytes.length));
    socket.on('secureConnect', () => {
      this.setTimeout(KEEP_ALIVE_MS);
      onIdle(this);
    });
    socket.on('timeout', () => {
      if (this.batcher.isBlocked) socket.setTimeout(socket.timeout ?? 0);
      else this.destroy(Object.assign(new Error('the server is silent'), { code: 'ETIMEDOUT' }));
    });
    socket.on('end', () => {
      this.parser.finish();
      if (this.stage === 'complete') this.complete();
      this.destroy();
    });
    socket.on('error', (error: Error) => this.destroy(error)).on('close', () => this.destroy());
  }

  /** False if nobody wants the request any more, which leaves the connection idle. */
  send(request: EncodedRequest): boolean {
    const { socket } = this;
    this.request = request;

    try {
      request.handler.onConnect((error) => this.request === request && this.destroy(error));
    } catch (error) {
      this.request = undefined;
      request.handler.onError(error as Error);
      return false;
    }
    this.setTimeout(request.silenceMs);
    socket.cork();
    socket.write(request.head, 'latin1');
    if (request.body?.length) socket.write(request.body);
    socket.uncork();
    return true;
  }

  /** A request under way hears the error. */
  destroy(error?: Error): void {
    const { request } = this;
    this.request = undefined;
    this.socket.destroy();
    request?.handler.onError(error ?? new Error('the connection closed'));
  }

  private setTimeout(timeoutMs: number): void {
    if (this.socket.timeout !== timeoutMs) this.socket.setTimeout(timeoutMs);
  }

  private parse(bytes: Buffer, length: number): boolean {
    if (this.request === undefined) this.destroy();
    else if (this.execute(bytes, length) && this.stage === 'complete') this.complete();
    return true;
  }

  private execute(bytes: Buffer, length: number): boolean {
    try {
      const result = this.parser.execute(bytes, 0, length);
      if (result instanceof Error) throw result;
    } catch (error) {
      // What follows a whole response spoils only the connection.
      this.keepAliveMs = 0;
      if (this.stage !== 'complete') this.destroy(error as Error);
    }
    return this.request !== undefined;
  }

  private readonly readHead: OnHeadersCompleteParser = (head) => {
    const { statusCode, headers } = head;
    const { request } = this;
    if (request === undefined || this.stage !== 'head') throw new Error('the server spoke unasked');
    // The parser is lenient here, and a response must not be open to two readings.
    const length = firstHeader(headers, 'content-length');
    if (
      length !== undefined &&
      (firstHeader(headers, 'transfer-encoding') || !/^\d+$/.test(length))
    )
      throw new Error('the length of the response is unclear');
    request.handler.onHeaders(statusCode, headers, this.batcher.unblock);
    if (statusCode < 200) return SKIP_BODY;
    // A load balancer may allow less idle time than the API server.
    const seconds = firstHeader(headers, 'keep-alive')?.match(/timeout=(\d+)/)?.[1] ?? Infinity;
    const allowedMs = Math.min(KEEP_ALIVE_MS, Number(seconds) * 1000 - KEEP_ALIVE_MARGIN_MS);
    this.keepAliveMs = head.shouldKeepAlive && performance.now() < this.retiresMs ? allowedMs : 0;
    this.stage = 'body';
    const hasBody = !request.head.startsWith('HEAD ') && statusCode !== 204 && statusCode !== 304;
    return hasBody ? READ_BODY : SKIP_BODY;
  };

  /** The connection is idle before the handler hears of the end, which seats the next request. */
  private complete(): void {
    this.batcher.end();
    const { request, socket, keepAliveMs } = this;
    this.request = undefined;
    this.stage = 'head';
    this.parser.initialize(HTTPParser.RESPONSE);
    // A server that answered early may never read the rest, and the next request would lie behind it.
    if (keepAliveMs <= 0 || socket.writableLength > SENT_AT_ONCE_BYTES) socket.destroy();
    else {
      this.setTimeout(keepAliveMs);
      this.onIdle(this);
    }
    request?.handler.onComplete();
  }
}
