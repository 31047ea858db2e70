import { STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import type { Exchange, HeaderLines, Upgrade } from '../http/exchange.ts';
import type { BodySink } from '../http/http1-body.ts';
import { formatLines, responseHasBody, valueOf } from '../http/http1-head.ts';
import type { Http1Request } from './http1-request.ts';

const EMPTY = Buffer.alloc(0);
/** Up to one TLS record, joining the parts of a write costs less than handing over each. */
const JOINED_BYTES = 16 * 1024;

/** What an exchange needs of its connection. */
export interface Wire {
  readonly socket: Socket;
  readonly isRetiring: boolean;
  /** The exchange can take more of its body. */
  readOn(): void;
  /** The socket has taken the whole response. */
  readonly replied: () => void;
  /** Stops reading HTTP, and gives the socket with what it had read ahead. */
  handOver(): Socket;
}

export class Http1Exchange implements Exchange, BodySink {
  readonly method: string;
  readonly target: string;
  readonly rawHeaders: readonly string[];
  readonly bodyLength: number | undefined;
  readonly upgrade: Upgrade | undefined;
  isClosed = false;
  onClose: (() => void) | undefined;
  /** The connection ends with this response. */
  isLast: boolean;
  isEnded = false;
  /** False while the request's body must wait in the connection. */
  wantsBody = false;
  private body: Readable | undefined;
  private awaitsContinue: boolean;
  private responseFraming: 'plain' | 'chunked' | 'no-body' | undefined;
  private unsentHead = '';

  constructor(
    private readonly request: Http1Request,
    private readonly wire: Wire,
  ) {
    this.method = request.method;
    this.target = request.target;
    this.rawHeaders = request.rawHeaders;
    this.bodyLength = request.framing === 'chunked' ? undefined : request.framing;
    this.isLast = request.isLast;
    this.awaitsContinue = request.expectation !== undefined && request.framing !== 0;
    if (request.upgrade !== undefined) {
      this.upgrade = { protocol: request.upgrade, accept: (lines) => this.switchProtocols(lines) };
    }
  }

  openBody(): Readable {
    if (this.awaitsContinue && this.responseFraming === undefined) {
      this.wire.socket.write(`${statusLine(100)}\r\n`);
    }
    this.awaitsContinue = false;
    this.body = new Readable({
      read: () => {
        this.wantsBody = true;
        this.wire.readOn();
      },
    });
    if (this.bodyLength === 0) this.endBody();
    return this.body;
  }

  takeBody(bytes: Buffer, start: number, end: number): void {
    if (!this.isEnded && !this.body?.push(bytes.subarray(start, end)))
      this.wantsBody = this.isEnded;
  }

  endBody(): void {
    if (!this.isEnded) this.body?.push(null);
  }

  writeHead(status: number, headers: HeaderLines, isUrgent: boolean): void {
    let head = statusLine(status) + formatLines(headers);
    if (valueOf(headers, 'date') === undefined) head += `Date: ${new Date().toUTCString()}\r\n`;
    // A client that was never told to continue may or may not send its body.
    this.isLast ||= status === 408 || this.awaitsContinue || this.wire.isRetiring;
    if (this.isLast) head += 'Connection: close\r\n';
    if (!responseHasBody(this.method, status)) {
      this.responseFraming = 'no-body';
    } else if (this.request.isHttp10 || valueOf(headers, 'content-length') !== undefined) {
      this.responseFraming = 'plain';
    } else {
      this.responseFraming = 'chunked';
      head += 'Transfer-Encoding: chunked\r\n';
    }
    this.unsentHead = `${head}\r\n`;
    if (isUrgent) this.send(EMPTY, '', undefined);
  }

  write(bytes: Buffer, onWritten: () => void): void {
    this.send(bytes, '', onWritten);
  }

  end(lastBytes: Buffer = EMPTY): void {
    if (this.isEnded) return;
    this.isEnded = true;
    this.send(lastBytes, this.responseFraming === 'chunked' ? '0\r\n\r\n' : '', this.wire.replied);
    if (this.bodyLength === 0) return;
    // Leaving the rest of the body unread could keep the client from reading an early response.
    this.wantsBody = true;
    this.wire.readOn();
  }

  cut(): void {
    if (!this.isClosed) this.wire.socket.destroy();
  }

  private send(content: Buffer, ending: string, onWritten: (() => void) | undefined): void {
    if (this.isClosed) return;
    const { socket } = this.wire;
    const bytes = this.responseFraming === 'no-body' ? EMPTY : content;
    const isChunk = this.responseFraming === 'chunked' && bytes.length > 0;
    const before = isChunk ? `${this.unsentHead}${bytes.length.toString(16)}\r\n` : this.unsentHead;
    const after = isChunk ? `\r\n${ending}` : ending;
    this.unsentHead = '';
    if (bytes.length <= JOINED_BYTES) {
      socket.write(before + bytes.toString('latin1') + after, 'latin1', onWritten);
      return;
    }
    socket.cork();
    socket.write(before, 'latin1');
    socket.write(bytes);
    socket.write(after, 'latin1', onWritten);
    socket.uncork();
  }

  private switchProtocols(headers: HeaderLines): Socket {
    this.wire.socket.write(`${statusLine(101)}${formatLines(headers)}\r\n`, 'latin1');
    return this.wire.handOver();
  }
}

export function statusLine(status: number): string {
  return `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'Unknown'}\r\n`;
}
