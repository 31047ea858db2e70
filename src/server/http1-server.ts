import * as http from 'node:http';
import type { Socket } from 'node:net';
import { statusBody, type Refusal } from '../kube/status.ts';
import type { Limits } from '../relay/limits.ts';
import type { Client, Handle } from './connections.ts';
import { headBytesOf, headMemoryOf, headTooLarge } from './head-limits.ts';
import { Http1Exchange, SelectivelyUpgradedRequest, upgradeExchange } from './http1-exchange.ts';

/** Closing on a client that is still sending could keep it from reading the last reply. */
const LINGER_MS = 2000;
/** A reply that its client has read leaves the socket well within this time. */
const HANDOVER_MS = 250;

/** Speaks HTTP/1.1 on the sockets that it is handed. */
export class Http1Server {
  private readonly server: http.Server;
  private readonly clients = new WeakMap<
    Socket,
    Client & { pipelined: number; pipelinedBytes: number }
  >();

  constructor(
    private readonly limits: Limits,
    private readonly handle: Handle,
  ) {
    this.server = this.createServer();
  }

  serve(socket: Socket, client: Client): void {
    client.connection.onRetire = () => {
      if (client.connection.openExchanges === 0) socket.destroySoon();
    };
    this.clients.set(socket, { ...client, pipelined: 0, pipelinedBytes: 0 });
    socket.destroySoon = () => endAndLinger(socket);
    this.server.emit('connection', socket);
    keepParserRunning(socket);
  }

  close(): void {
    this.server.close();
  }

  private createServer(): http.Server {
    const { headBytes, sendMs } = this.limits;
    const server = http.createServer({
      IncomingMessage: SelectivelyUpgradedRequest,
      maxHeaderSize: headBytes + 1,
      headersTimeout: sendMs,
      connectionsCheckingInterval: Math.ceil(sendMs / 30),
      // `Uploads` times bodies and `Connections` idleness, alike for both HTTP versions.
      requestTimeout: 0,
      keepAliveTimeout: 0,
    });
    // Node would drop the lines past its own limit in silence.
    server.maxHeadersCount = 0;
    for (const event of ['request', 'checkContinue']) {
      server.on(event, (request: http.IncomingMessage, response: http.ServerResponse) =>
        this.serveRequest(request, response),
      );
    }
    for (const event of ['upgrade', 'connect']) {
      server.on(event, (request: http.IncomingMessage, socket: Socket, earlyBytes: Buffer) => {
        socket.on('error', () => undefined); // 'close' follows.
        this.serveUpgrade(request, socket, earlyBytes);
      });
    }
    server.on('clientError', (error: NodeJS.ErrnoException, socket: Socket) =>
      this.refuseUnreadable(error, socket),
    );
    // This server is only handed sockets. The event starts its check of `headersTimeout`.
    server.emit('listening');
    return server;
  }

  private serveRequest(request: http.IncomingMessage, response: http.ServerResponse): void {
    const client = this.clients.get(request.socket);
    if (client === undefined || !request.socket.writable) return;
    if (response.socket !== null) {
      this.handle(new Http1Exchange(request, response, client.connection, undefined), client);
      return;
    }
    const head = { target: request.url ?? '', rawHeaders: request.rawHeaders };
    const bytes = headMemoryOf(head, headBytesOf(head));
    client.pipelinedBytes += bytes;
    const drop = (): void => void request.socket.destroy();
    const isTooLarge = client.pipelinedBytes > this.limits.pipelinedBytes;
    if (
      ++client.pipelined > this.limits.pipelinedRequests ||
      (isTooLarge && client.pipelined > 1)
    ) {
      drop();
      return;
    }
    // The first may only seem to be pipelined: see `lastReplyOn`.
    const deadline = isTooLarge ? setTimeout(drop, HANDOVER_MS) : undefined;
    // As at the API server, a pipelined request waits for the reply before it.
    response.once('socket', () => {
      clearTimeout(deadline);
      client.pipelined--;
      client.pipelinedBytes -= bytes;
      process.nextTick(() => this.serveRequest(request, response));
    });
  }

  private serveUpgrade(request: http.IncomingMessage, socket: Socket, earlyBytes: Buffer): void {
    const client = this.clients.get(socket);
    const earlier = lastReplyOn(socket);
    // The rest of an earlier reply would end up inside the tunnel.
    if (client === undefined || !socket.writable || earlier?.writableEnded === false) {
      socket.destroy();
    } else if (earlier) {
      earlier.once('close', () => this.serveUpgrade(request, socket, earlyBytes));
    } else {
      this.handle(upgradeExchange(request, socket, earlyBytes, client.connection), client);
    }
  }

  private refuseUnreadable({ code }: NodeJS.ErrnoException, socket: Socket): void {
    // The parser reports each further chunk while the refusal is on its way.
    if (socket.writableEnded) return;
    if (!socket.writable || lastReplyOn(socket)?.writableEnded === false) {
      return void socket.destroy();
    }
    const refusal = this.refusalFor(code);
    const body = statusBody(refusal);
    socket.end(
      `HTTP/1.1 ${refusal.code} ${http.STATUS_CODES[refusal.code] ?? ''}\r\nConnection: close\r\n` +
        `Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
    );
    setTimeout(() => socket.destroy(), LINGER_MS).unref();
  }

  private refusalFor(code: string | undefined): Refusal {
    if (code === 'HPE_HEADER_OVERFLOW') return headTooLarge(this.limits);
    if (code === 'ERR_HTTP_REQUEST_TIMEOUT') {
      const seconds = this.limits.sendMs / 1000;
      return {
        code: 408,
        message: `Evenkeel did not get the request's headers within ${seconds} s. Try again.`,
      };
    }
    return {
      code: 400,
      message: `Evenkeel cannot read this request as HTTP/1.1 (${code ?? 'unknown fault'}). Check how the client builds it.`,
    };
  }
}

function endAndLinger(socket: Socket): void {
  socket.end(() => setTimeout(() => socket.destroy(), LINGER_MS).unref());
}

/**
 * When a request arrives while a large reply is unsent, Node pauses both socket and parser. TLS
 * still delivers the records that it has read, and a paused parser fails on them with HPE_PAUSED.
 * Pausing the socket is enough to stop a flood.
 */
function keepParserRunning(socket: Socket): void {
  const { parser } = socket as { parser?: { pause(): void } };
  if (parser) parser.pause = () => undefined;
}

/** A reply stays on its socket a little past its end, and a quick client's next request may come first. */
function lastReplyOn(socket: Socket): http.ServerResponse | undefined {
  return (socket as { _httpMessage?: http.ServerResponse | null })._httpMessage ?? undefined;
}
