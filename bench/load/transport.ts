import { type ClientHttp2Session, connect, constants } from 'node:http2';
import { type ConnectionOptions, createSecureContext } from 'node:tls';
import { buildConnector, type Dispatcher, Pool } from 'undici';
import type { Protocol } from '../scenario/scenario.ts';
import type { Call } from './calls.ts';
import type { Route } from './plan.ts';

export type Headers = Readonly<Record<string, string>>;

/**
 * The ways for a request to break off that client-go tells apart. `unprocessed` is HTTP/2's promise
 * that the server has not acted on it.
 */
export type TransportFailure = 'connection-refused' | 'connection-lost' | 'unprocessed' | 'other';

/** Gives the port for each new connection, as a Service would. */
export type PortPicker = () => number;

/** Hears of one response. It ends in one `onEnd` or `onError`, unless it is aborted. */
export interface ResponseListener {
  onHeaders(status: number, headers: Record<string, string | string[] | undefined>): void;
  onData(chunk: Buffer): void;
  onEnd(): void;
  onError(error: Error, breakage: TransportFailure): void;
}

export interface Exchange {
  pause(): void;
  resume(): void;
  abort(): void;
}

export interface Transport {
  send(call: Call, headers: Headers, listener: ResponseListener): Exchange;
  close(): void;
}

export interface TransportOptions {
  readonly pickPort?: PortPicker;
  readonly readsSlowly?: boolean;
}

export function openTransport(
  route: Route,
  protocol: Protocol,
  options: TransportOptions = {},
): Transport {
  // Parsing the CA again for each connection would cost more than the handshake.
  const tls = { ...route.tls, secureContext: createSecureContext({ ca: route.tls.ca }) };
  return (protocol === 'http2' ? http2Transport : http1Transport)(route, tls, options);
}

function breakageOf(error: Error): TransportFailure {
  const { code = '' } = (error.cause ?? error) as NodeJS.ErrnoException;
  if (code === 'ECONNREFUSED') return 'connection-refused';
  return code === 'ECONNRESET' || code === 'UND_ERR_SOCKET' ? 'connection-lost' : 'other';
}

/** Sends one request, and gives the response with the start of its body. */
export function ask(
  transport: Transport,
  call: Call,
  headers: Headers,
): Promise<{ status: number; headers: Record<string, unknown>; text: string }> {
  return new Promise((resolve, reject) => {
    const response = { status: 0, headers: {}, text: '' };
    const timer = setTimeout(() => {
      exchange.abort();
      reject(new Error('no answer in 30 s'));
    }, 30_000).unref();
    const exchange = transport.send(call, headers, {
      onHeaders: (status, responseHeaders) =>
        Object.assign(response, { status, headers: responseHeaders }),
      onData: (chunk) => (response.text ||= chunk.toString('utf8', 0, 300)),
      onEnd() {
        clearTimeout(timer);
        resolve(response);
      },
      onError(error) {
        clearTimeout(timer);
        reject(error);
      },
    });
  });
}

function http1Transport(
  route: Route,
  tls: ConnectionOptions,
  { pickPort }: TransportOptions,
): Transport {
  const connector = buildConnector({ ...tls, timeout: 60_000 });
  const pool = new Pool(route.origin, {
    connect: (to, done) => connector({ ...to, port: String(pickPort?.() ?? to.port) }, done),
    keepAliveTimeout: 60_000,
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  return {
    send({ method, path, body }, headers, listener) {
      const exchange = new Http1Exchange(listener);
      pool.dispatch({ method, path: route.pathPrefix + path, body, headers }, exchange);
      return exchange;
    },
    close: () => void pool.destroy(),
  };
}

const ABORTED = new Error('aborted');

class Http1Exchange implements Exchange, Dispatcher.DispatchHandler {
  private controller: Dispatcher.DispatchController | undefined;
  private aborted = false;

  constructor(private readonly listener: ResponseListener) {}

  pause(): void {
    this.controller?.pause();
  }
  resume(): void {
    this.controller?.resume();
  }
  abort(): void {
    this.aborted = true;
    this.controller?.abort(ABORTED);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    if (this.aborted) controller.abort(ABORTED);
  }
  onResponseStart(
    _: unknown,
    status: number,
    headers: Record<string, string | string[] | undefined>,
  ): void {
    this.listener.onHeaders(status, headers);
  }
  onResponseData(_: unknown, chunk: Buffer): void {
    if (!this.aborted) this.listener.onData(chunk);
  }
  onResponseEnd(): void {
    // The connection counts as busy until this call returns, so a request sent now would open another.
    if (!this.aborted) setImmediate(() => this.listener.onEnd());
  }
  onResponseError(_: unknown, error: Error): void {
    if (!this.aborted) this.listener.onError(error, breakageOf(error));
  }
}

// As client-go does: it fills one connection before it opens another, and keeps large windows.
const STREAMS_PER_CONNECTION = 100;
const STREAM_WINDOW_BYTES = 4 * 2 ** 20;
const CONNECTION_WINDOW_BYTES = 2 ** 30;
/** HTTP/2's default. A large window would take in a whole response, and no sender would have to wait. */
const SLOW_STREAM_WINDOW_BYTES = 65_535;

interface Connection {
  readonly session: ClientHttp2Session;
  readonly owner: string | undefined;
  streams: number;
}

function http2Transport(
  route: Route,
  tls: ConnectionOptions,
  { pickPort, readsSlowly }: TransportOptions,
): Transport {
  const connections = new Set<Connection>();

  function connectionWithRoom(owner: string | undefined): Connection {
    for (const connection of connections) {
      if (connection.owner !== owner) continue;
      const { session, streams } = connection;
      if (streams < STREAMS_PER_CONNECTION && !session.closed && !session.destroyed) {
        return connection;
      }
    }
    const settings = {
      initialWindowSize: readsSlowly ? SLOW_STREAM_WINDOW_BYTES : STREAM_WINDOW_BYTES,
    };
    const url = new URL(route.origin);
    if (pickPort) url.port = String(pickPort());
    const session = connect(url, { ...tls, settings, maxSessionMemory: 1000 });
    const connection = { session, owner, streams: 0 };
    session.once('connect', () => {
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    session.on('error', () => undefined); // Each of its streams reports it.
    session.once('close', () => connections.delete(connection));
    connections.add(connection);
    return connection;
  }

  return {
    send({ method, path, body }, headers, listener) {
      // Each identity is a client with connections of its own, or a load would meet only one replica.
      const connection = connectionWithRoom(pickPort && headers.authorization);
      const stream = connection.session.request({
        ':method': method,
        ':path': route.pathPrefix + path,
        ...headers,
      });
      let aborted = false;
      let failure: Error | undefined = new Error('the stream closed before its reply');
      connection.streams++;
      stream.on('response', (response) => {
        failure = undefined;
        listener.onHeaders(response[':status'] ?? 0, response);
      });
      stream.on('data', (chunk: Buffer) => aborted || listener.onData(chunk));
      stream.on('error', (error: Error) => (failure = error));
      stream.on('close', () => {
        connection.streams--;
        if (aborted) return;
        const { rstCode } = stream;
        const error = failure ?? (rstCode ? new Error('the stream was cut') : undefined);
        if (error) listener.onError(error, streamBreakageOf(error, rstCode, connection.session));
        else listener.onEnd();
      });
      if (body !== undefined) stream.end(body);
      return {
        pause: () => stream.pause(),
        resume: () => stream.resume(),
        abort() {
          aborted = true;
          stream.resume().close(constants.NGHTTP2_CANCEL);
        },
      };
    },
    close() {
      for (const { session } of connections) session.destroy();
    },
  };
}

function streamBreakageOf(
  error: Error,
  resetCode: number,
  session: ClientHttp2Session,
): TransportFailure {
  if (resetCode === constants.NGHTTP2_REFUSED_STREAM) return 'unprocessed';
  // Node cancels the streams of a connection that has closed under them.
  const isOrphan = resetCode === constants.NGHTTP2_CANCEL && session.destroyed;
  const breakage = breakageOf(error);
  return breakage === 'other' && isOrphan ? 'connection-lost' : breakage;
}
