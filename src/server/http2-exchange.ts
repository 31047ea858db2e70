import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Readable } from 'node:stream';
import type { Exchange } from '../http/exchange.ts';
import { headerRecord, type HeaderLines } from '../http/headers.ts';
import { codeOf } from '../util/errors.ts';
import type { Signal } from '../util/signal.ts';
import type { Connection } from './connections.ts';

const ABORTED = new Error('the response was aborted');

// Left alone, a stream that was reset with NO_ERROR would wait for its reads and writes to end.
function destroyStream(this: ServerHttp2Stream): void {
  setImmediate(() => this.destroy());
}

/**
 * Streams are only ever reset from `setImmediate`: a reset from inside one of Node's HTTP/2
 * callbacks can free memory that the parser still uses (nodejs/node#64113).
 */
export class Http2Exchange implements Exchange {
  readonly isHttp2 = true;
  readonly method: string;
  readonly target: string;
  readonly bodyLength: number | undefined;
  readonly signal: Signal;
  private readonly expectsContinue: boolean;
  private isAborted = false;

  constructor(
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    readonly rawHeaders: readonly string[],
    connection: Connection,
  ) {
    this.method = headers[':method'] ?? '';
    this.target = headers[':path'] ?? '';
    const declaredLength = headers['content-length'];
    if (stream.endAfterHeaders) this.bodyLength = 0;
    else if (declaredLength !== undefined) this.bodyLength = Number(declaredLength);
    this.expectsContinue = headers.expect?.toLowerCase() === '100-continue';

    this.signal = connection.openExchange(stream);
    stream.on('aborted', destroyStream);
  }

  get isClosed(): boolean {
    return this.isAborted || this.stream.closed || this.stream.destroyed;
  }

  get hasSentHead(): boolean {
    return this.stream.headersSent;
  }

  openBody(): Readable {
    if (this.expectsContinue && !this.isClosed && !this.stream.headersSent) {
      this.stream.additionalHeaders({ ':status': 100 });
    }
    return this.stream;
  }

  writeHead(status: number, headers: HeaderLines): void {
    const record = headerRecord(headers);
    record[':status'] = String(status);
    try {
      this.stream.respond(record);
    } catch (error) {
      if (codeOf(error) !== 'ERR_HTTP2_HEADER_SINGLE_VALUE') throw error;
      // Node sends some headers only once, and does not say which. A list on one line means the same.
      for (const [name, values] of Object.entries(record))
        if (Array.isArray(values) && name !== 'set-cookie')
          record[name] = [...new Set(values)].join(', ');
      this.stream.respond(record);
    }
  }

  write(bytes: Buffer, onWritten: () => void): void {
    this.stream.write(bytes, onWritten);
  }

  end(lastBytes?: Buffer): void {
    const { stream } = this;
    // Node has ended the stream already if the response can have no body, as for HEAD or 204.
    if (!stream.writableEnded) stream.end(lastBytes);
    if (stream.endAfterHeaders || stream.readableEnded) return;
    // The response came before the end of the request: tell the client to stop sending.
    stream.unpipe().resume();
    if (stream.writableFinished) setImmediate(() => stream.close());
    else stream.once('finish', () => setImmediate(() => stream.close()));
  }

  abort(): void {
    this.isAborted = true;
    setImmediate(() => this.stream.destroy(ABORTED));
  }
}
