import { createServer, ServerResponse, STATUS_CODES, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { sendStatus, type Exchange, type Upgrade } from '../http/exchange.ts';
import { headerLines, type HeaderLines } from '../http/headers.ts';
import { headBytesOf, headTooLarge, type Limits } from '../http/limits.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import { mayBeAggregated } from '../kube/request/request-info.ts';
import { badRequest, Rejection, statusBody } from '../kube/status.ts';
import { codeOf, ignore } from '../util/errors.ts';
import { RETIRE_GRACE_MS, type Connection, type Handler, type ServeSocket } from './connections.ts';
import { Http1Exchange } from './http1-exchange.ts';

/** A quick client's next request may come just before Node says that the last response is out. */
const HANDOVER_MS = 250;

/** Gives what takes over a socket that speaks HTTP/1.1. */
export function createHttp1Server(limits: Limits, handle: Handler): ServeSocket {
  const connections = new WeakMap<object, Http1Connection>();
  const server = createServer({
    maxHeaderSize: limits.headBytes + 4 * limits.headerLines,
    headersTimeout: limits.sendMs,
    connectionsCheckingInterval: Math.ceil(limits.sendMs / 30),
    // The proxy sees to these itself, and answers with a Status.
    requestTimeout: 0,
    keepAliveTimeout: 0,
    requireHostHeader: false,
  });
  server.maxHeadersCount = 0;
  for (const event of ['request', 'checkContinue', 'checkExpectation']) {
    server.on(event, (request: IncomingMessage, response: ServerResponse) =>
      connections.get(request.socket)?.serve(request, response),
    );
  }
  for (const event of ['upgrade', 'connect']) {
    server.on(event, (request: IncomingMessage, socket: Socket, earlyBytes: Buffer) => {
      socket.unshift(earlyBytes);
      connections.get(socket)?.upgrade(request, () => server.emit('connection', socket));
    });
  }
  server.on('clientError', (error, socket) => connections.get(socket)?.fail(error));
  // The server has no port of its own, and checks its time limits only once it listens.
  server.emit('listening');
  return (socket, connection, client) => {
    const serve = (exchange: Exchange): void => handle(exchange, client);
    connections.set(socket, new Http1Connection(socket, connection, limits, serve));
    server.emit('connection', socket);
  };
}

/** Serves one request at a time, as the API server does. Node would start all pipelined ones at once. */
class Http1Connection {
  private readonly pipelined: { readonly headBytes: number; readonly start: () => void }[] = [];
  private latest: IncomingMessage | undefined;
  private hasFailed = false;

  constructor(
    private readonly socket: Socket,
    private readonly connection: Connection,
    private readonly limits: Limits,
    private readonly handle: (exchange: Exchange) => void,
  ) {
    // Node calls this after a connection's last response.
    socket.destroySoon = () => {
      socket.resume().end();
      setTimeout(() => socket.destroy(), limits.lingerMs).unref();
    };
    socket.on('error', ignore);
    connection.onRetire = () =>
      setTimeout(
        () => connection.openExchanges > 0 || socket.destroySoon(),
        RETIRE_GRACE_MS,
      ).unref();
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    this.latest = request;
    this.inTurn(request, () => this.start(request, response));
  }

  /** Node has stopped reading the socket as HTTP. `parseAgain` gives it back. */
  upgrade(request: IncomingMessage, parseAgain: () => void): void {
    const { socket } = this;
    this.inTurn(request, () => {
      if (request.method !== 'CONNECT' && !mayUpgrade(request)) {
        const { method = '', url = '', httpVersion, rawHeaders } = request;
        const kept = [...headerLines(rawHeaders)].filter(([name]) => !/^upgrade$/i.test(name));
        socket.unshift(headOf(`${method} ${url} HTTP/${httpVersion}`, kept.flat()));
        parseAgain();
        return;
      }
      const response = new ServerResponse(request).on('finish', () => socket.destroySoon());
      response.shouldKeepAlive = false;
      response.assignSocket(socket);
      const accept = (lines: HeaderLines): Socket => (
        socket.write(responseHead(101, lines)),
        socket
      );
      this.start(request, response, { protocol: request.headers.upgrade ?? '', accept });
    });
  }

  /** The socket has broken, or what came on it is no request. */
  fail(error: Error): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    const rejection = rejectionFor(error, this.limits);
    const isHeldUp = rejection?.code === 408 && this.connection.openExchanges > 0;
    if (rejection === undefined || isHeldUp || this.latest?.complete === false) {
      this.socket.destroy();
      return;
    }
    this.inTurn({ rawHeaders: [] }, () => {
      const body = statusBody(rejection);
      const lines = ['Connection', 'close', 'Content-Type', 'application/json', 'Content-Length'];
      this.socket.write(responseHead(rejection.code, [...lines, String(body.length)]));
      this.socket.write(body, () => this.socket.destroySoon());
    });
  }

  private start(request: IncomingMessage, response: ServerResponse, upgrade?: Upgrade): void {
    const exchange = new Http1Exchange(request, response, this.connection, upgrade);
    response.on('close', () => this.socket.writable && this.pipelined.shift()?.start());
    response.on('finish', () => {
      // The rest of an unwanted body is dropped for a moment, and not for as long as it comes.
      if (!request.complete)
        setTimeout(() => request.complete || this.socket.destroy(), this.limits.lingerMs).unref();
    });
    const fault = faultIn(request);
    if (fault === undefined) {
      this.handle(exchange);
      return;
    }
    response.shouldKeepAlive = false;
    sendStatus(exchange, fault);
  }

  private inTurn(request: { url?: string; rawHeaders: string[] }, start: () => void): void {
    const { pipelined, limits, socket } = this;
    if (!socket.writable) return;
    if (this.connection.openExchanges === 0) {
      start();
      return;
    }
    const isFull = (): boolean =>
      pipelined.reduce((sum, { headBytes }) => sum + headBytes, 0) > limits.pipelinedBytes;
    if (isFull() || pipelined.length >= limits.pipelinedRequests) socket.destroy();
    pipelined.push({ headBytes: headBytesOf(request.url ?? '', request.rawHeaders), start });
    if (isFull()) setTimeout(() => isFull() && socket.destroy(), HANDOVER_MS).unref();
  }
}

/** The API server itself ignores `Upgrade` on all but watches and streams. Only a 101 leaves HTTP. */
function mayUpgrade({ method = '', url = '', headers }: IncomingMessage): boolean {
  if (headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0)
    return false;
  const info = parseRequest(method, url);
  return !(info instanceof Rejection) && (info.lifetime !== 'short' || mayBeAggregated(info));
}

function unreadable(cause: string): Rejection {
  return badRequest(
    `Evenkeel cannot read this request as HTTP/1.1: ${cause}. Check how the client builds it.`,
  );
}

/** What Node's parser lets through, and the API server would not. */
function faultIn({ httpVersion, headers }: IncomingMessage): Rejection | undefined {
  const { host, expect = '100-continue', 'transfer-encoding': encoding } = headers;
  if (httpVersion === '1.0')
    return encoding === undefined ? undefined : unreadable('it has chunks');
  if (httpVersion !== '1.1') return unreadable('its first line is malformed');
  if (host === undefined) return unreadable('it has no Host');
  if (!/^chunked$/i.test(encoding ?? 'chunked')) return unreadable('its encoding is not "chunked"');
  if (/^100-continue$/i.test(expect)) return undefined;
  const message = 'The only Expect header that Evenkeel meets is "100-continue". Leave yours out.';
  return new Rejection(417, 'bad-request', message);
}

function rejectionFor(error: Error, limits: Limits): Rejection | undefined {
  const code = codeOf(error);
  if (code === 'HPE_HEADER_OVERFLOW') return headTooLarge(limits);
  if (code.startsWith('HPE_')) return unreadable(error.message);
  if (code !== 'ERR_HTTP_REQUEST_TIMEOUT') return undefined;
  const message = `Evenkeel did not get the request's headers within ${limits.sendMs / 1000} s. Try again.`;
  return new Rejection(408, 'bad-request', message);
}

function responseHead(status: number, lines: HeaderLines): Buffer {
  return headOf(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}`, lines);
}

function headOf(firstLine: string, lines: HeaderLines): Buffer {
  const fields = Array.from(headerLines(lines), (line) => line.join(': '));
  return Buffer.from([firstLine, ...fields, '\r\n'].join('\r\n'), 'latin1');
}
