import {
  connect,
  constants,
  type ClientHttp2Session,
  type ClientHttp2Stream,
  type Settings,
} from 'node:http2';
import type { ConnectionOptions } from 'node:tls';
import { headerRecord, type HeaderLines } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import { ignore } from '../../util/errors.ts';

/** The API server's default. A server that allows fewer is heeded once its settings arrive. */
const STREAMS_PER_SESSION = 100;
const STREAM_WINDOW_BYTES = 64 * 1024;
const CONNECT_MS = 10_000;
const PING_INTERVAL_MS = 30_000;

/** The methods by which undici's `dispatch` tells of a response. */
export interface StreamHandler {
  /** The request is about to be written. If this throws, it is not. */
  onConnect(abort: (error?: Error) => void): void;
  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean;
  /** False stops the response until `resume` is called. */
  onData(chunk: Buffer): boolean;
  onComplete(): void;
  onError(error: Error): void;
}

interface Session {
  readonly http2: ClientHttp2Session;
  streams: number;
  maxStreams: number;
}

/**
 * Carries watches over shared HTTP/2 connections, which spares both ends a TLS handshake and its
 * buffers for each. Every stream has its own window, so a paused watch holds up no other.
 */
export class WatchSessions {
  /** Turns false if the server, or a load balancer before it, proves not to speak HTTP/2. */
  isSupported = true;
  private readonly sessions = new Set<Session>();
  private isClosed = false;

  constructor(
    private readonly origin: string,
    private readonly tls: ConnectionOptions,
  ) {}

  dispatch(path: string, headers: HeaderLines, silenceMs: number, handler: StreamHandler): void {
    const session = this.sessionWithRoom();
    let stream: ClientHttp2Stream;
    // Deferred: a reset from inside one of Node's HTTP/2 callbacks can free memory still in use.
    const abort = (error?: Error): void => void setImmediate(() => stream.destroy(error));
    try {
      handler.onConnect(abort);
      stream = session.http2.request(headerRecord([':path', path, ...headers]));
    } catch (error) {
      handler.onError(error as Error);
      return;
    }
    session.streams++;

    let failure: Error | undefined;
    const silence = setTimeout(() => {
      failure = Object.assign(new Error('no response'), { code: 'ETIMEDOUT' });
      stream.destroy(failure);
    }, silenceMs);
    stream.on('response', (_headers, _flags, rawHeaders: string[] = []) => {
      clearTimeout(silence);
      // HTTP/2 puts `:status` first.
      handler.onHeaders(Number(rawHeaders[1]), rawHeaders, () => stream.resume());
    });
    stream.on('data', (chunk: Buffer) => {
      if (failure === undefined && !handler.onData(chunk)) stream.pause();
    });
    stream.on('error', (error: Error) => (failure ??= error));
    stream.on('close', () => {
      clearTimeout(silence);
      if (--session.streams === 0 && this.isClosed) session.http2.close();
      const isWhole = stream.readableEnded && stream.rstCode === constants.NGHTTP2_NO_ERROR;
      if (failure === undefined && isWhole) handler.onComplete();
      else handler.onError(failure ?? new Error('the stream was reset'));
    });
  }

  /** Open watches go on. Each connection closes only after its last, as a closing one cannot ping. */
  close(): void {
    this.isClosed = true;
    for (const { http2, streams } of this.sessions) if (streams === 0) http2.close();
  }

  destroy(cause: Error): void {
    for (const { http2 } of this.sessions) http2.destroy(cause);
  }

  private sessionWithRoom(): Session {
    for (const session of this.sessions) {
      const { http2, streams, maxStreams } = session;
      if (streams < maxStreams && !http2.closed && !http2.destroyed) return session;
    }
    return this.open();
  }

  private open(): Session {
    const http2 = connect(this.origin, {
      ...this.tls,
      // Undeclared in Node's types: offers both protocols, so that the handshake says which it has.
      ...{ allowHTTP1: true },
      maxSendHeaderBlockLength: 4 * LIMITS.headBytes,
      maxSessionMemory: 64,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
    });
    const session = { http2, streams: 0, maxStreams: STREAMS_PER_SESSION };
    this.sessions.add(session);

    const giveUp = (): void => http2.destroy(new Error('the connection went silent'));
    const connectDeadline = setTimeout(giveUp, CONNECT_MS);
    // Watches may be quiet for an hour, so only a ping tells a dead server from an idle one.
    let awaitsPong = false;
    const pinger = setInterval(() => {
      if (awaitsPong) giveUp();
      else if (session.streams === 0) http2.close();
      else if (!http2.closed && !http2.destroyed)
        awaitsPong = http2.ping(() => (awaitsPong = false));
    }, PING_INTERVAL_MS).unref();

    http2.on('connect', (_session, socket) => {
      if (http2.destroyed) return;
      // A session that is closing takes no pings, but its watches go on.
      socket.setKeepAlive(true, PING_INTERVAL_MS);
      if (http2.alpnProtocol === 'h2') {
        http2.setLocalWindowSize(STREAMS_PER_SESSION * STREAM_WINDOW_BYTES);
      } else {
        this.isSupported = false;
        http2.destroy(new Error('the server does not speak HTTP/2'));
      }
    });
    http2.on('remoteSettings', ({ maxConcurrentStreams = STREAMS_PER_SESSION }: Settings) => {
      clearTimeout(connectDeadline);
      session.maxStreams = Math.min(maxConcurrentStreams, STREAMS_PER_SESSION);
    });
    http2.on('error', ignore); // Each stream reports it.
    http2.on('close', () => {
      clearTimeout(connectDeadline);
      clearInterval(pinger);
      this.sessions.delete(session);
    });
    return session;
  }
}
