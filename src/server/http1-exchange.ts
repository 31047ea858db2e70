import { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { parseRequest } from '../kube/parse-request.ts';
import type { Exchange, HeaderLines, Upgrade } from '../relay/exchange.ts';
import type { Connection } from './connections.ts';

export class Http1Exchange implements Exchange {
  readonly method: string;
  readonly target: string;
  readonly rawHeaders: readonly string[];
  readonly bodyLength: number | undefined;
  isClosed = false;
  onClose: (() => void) | undefined;

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly connection: Connection,
    readonly upgrade: Upgrade | undefined,
  ) {
    this.method = request.method ?? '';
    this.target = request.url ?? '';
    this.rawHeaders = request.rawHeaders;
    this.bodyLength = bodyLengthOf(request);

    connection.exchangeOpened();
    response.on('close', () => {
      this.isClosed = true;
      connection.exchangeClosed();
      this.onClose?.();
    });
  }

  openBody(): Readable {
    if (this.request.headers.expect?.toLowerCase() === '100-continue') {
      this.response.writeContinue();
    }
    return this.request;
  }

  writeHead(status: number, headers: HeaderLines, isUrgent: boolean): void {
    if (status === 408 || this.connection.isRetiring) this.response.shouldKeepAlive = false;
    this.response.writeHead(status, headers);
    // `flushHeaders` would encode the head as UTF-8, and so change bytes above 127.
    if (isUrgent) this.response.write('', 'latin1');
  }

  write(bytes: Buffer, onWritten: () => void): void {
    this.response.write(bytes, onWritten);
  }

  end(lastBytes?: Buffer): void {
    this.response.end(lastBytes);
    // Closing on a client that is still sending could keep it from reading an early reply.
    if (this.bodyLength !== 0) this.request.unpipe().resume();
  }

  cut(): void {
    this.response.destroy();
  }
}

/** An exchange on a socket that Node has handed over. Only a 101 lets the client's bytes through. */
export function upgradeExchange(
  request: IncomingMessage,
  socket: Socket,
  earlyBytes: Buffer,
  connection: Connection,
): Exchange {
  if (earlyBytes.length > 0) socket.unshift(earlyBytes);
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.on('finish', () => {
    socket.resume();
    socket.destroySoon();
  });

  return new Http1Exchange(request, response, connection, {
    protocol: request.headers.upgrade ?? '',
    accept(headers) {
      const lines = headers.map((part, i) => (i % 2 === 0 ? `${part}: ` : `${part}\r\n`));
      socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
      return socket;
    },
  });
}

function bodyLengthOf({ headers }: IncomingMessage): number | undefined {
  if (headers['transfer-encoding'] !== undefined) return undefined;
  return Number(headers['content-length'] ?? 0);
}

/**
 * Node 20 stops parsing at any request that has `Upgrade`, and decides so by this property. The API
 * server ignores the header on all but watches and streams, so only those may leave HTTP here.
 */
export class SelectivelyUpgradedRequest extends IncomingMessage {
  declare private asksToUpgrade: boolean;

  get upgrade(): boolean {
    if (!this.asksToUpgrade) return false;
    if (this.method === 'CONNECT') return true;
    const request = parseRequest(this.method ?? '', this.url ?? '');
    return 'lifetime' in request && request.lifetime !== 'short' && bodyLengthOf(this) === 0;
  }

  set upgrade(asksToUpgrade: boolean | null) {
    this.asksToUpgrade = asksToUpgrade === true;
  }
}
