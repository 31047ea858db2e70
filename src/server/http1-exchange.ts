import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Exchange, Upgrade } from '../http/exchange.ts';
import { firstHeader, headerLines, type HeaderLines } from '../http/headers.ts';
import type { Signal } from '../util/signal.ts';
import type { Connection } from './connections.ts';

export class Http1Exchange implements Exchange {
  readonly isHttp2 = false;
  readonly method: string;
  readonly target: string;
  readonly rawHeaders: readonly string[];
  readonly bodyLength: number | undefined;
  readonly signal: Signal;

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly connection: Connection,
    readonly upgrade?: Upgrade,
  ) {
    const { method = '', url = '', rawHeaders, headers } = request;
    [this.method, this.target, this.rawHeaders] = [method, url, rawHeaders];
    if (headers['transfer-encoding'] === undefined)
      this.bodyLength = Number(headers['content-length'] ?? 0);
    this.signal = connection.openExchange(response);
  }

  get isClosed(): boolean {
    return this.signal.aborted || this.request.socket.destroyed;
  }

  get hasSentHead(): boolean {
    return this.response.headersSent;
  }

  openBody(): Readable {
    const { headers, httpVersion } = this.request;
    if (headers.expect && httpVersion === '1.1' && !this.hasSentHead) this.response.writeContinue();
    return this.request;
  }

  writeHead(status: number, headers: HeaderLines, isUrgent: boolean): void {
    if (status === 408 || this.connection.isRetiring) this.response.shouldKeepAlive = false;
    this.response.writeHead(status, STATUS_CODES[status], withLengthLast(headers));
    // `flushHeaders` would write the lines as UTF-8, and so change their bytes.
    if (isUrgent) this.response.write(Buffer.alloc(0));
  }

  write(bytes: Buffer, onWritten: () => void): void {
    this.response.write(bytes, onWritten);
  }

  end(lastBytes?: Buffer): void {
    this.response.end(lastBytes);
    // Leaving the rest of the body unread could keep the client from reading an early response.
    if (!this.request.complete) this.request.unpipe().resume();
  }

  abort(): void {
    if (!this.isClosed) this.request.socket.destroy();
  }
}

/** Node changes the bytes of a `Content-Disposition` that comes after the length. */
function withLengthLast(lines: HeaderLines): HeaderLines {
  if (firstHeader(lines, 'content-disposition') === undefined) return lines;
  const isLength = ([name]: [string, string]): number => Number(/^content-length$/i.test(name));
  return [...headerLines(lines)].sort((a, b) => isLength(a) - isLength(b)).flat();
}
