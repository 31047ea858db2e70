import {
  connect,
  constants,
  type ClientHttp2Session,
  type ClientHttp2Stream,
  type Settings,
} from 'node:http2';

import { headerRecord } from '../../http/headers.ts';
import { LIMITS } from '../../http/limits.ts';
import { ignore } from '../../util/errors.ts';
import type { BufferedRequest } from './buffered-request.ts';
import type { Dialer } from './dialer.ts';
import { WIDE_WINDOW_BYTES, type WatchWindow } from './watch-window.ts';

/** The API server's default. A server that allows fewer is heeded once its settings arrive. */
const STREAMS_PER_SESSION = 100;

const CONNECT_MS = 10_000;
/** Under the idle limits of load balancers. Two without an answer end the connection. */
const PING_INTERVAL_MS = 15_000;

interface Session {
  readonly http2: ClientHttp2Session;
  streams: number;
  maxStreams: number;
}

/**
 * Carries watches, followed logs or lookups over shared HTTP/2 connections, which spares both ends a TLS handshake and its
 * buffers for each. Every stream has its own window, so a paused watch holds up no other.
 */
export class Http2Pool {
  /** Turns false if the server, or a load balancer before it, proves not to speak HTTP/2. */
  isSupported = true;
  private readonly sessions = new Set<Session>();
  private isClosed = false;

  constructor(
    private readonly dialer: Dialer,
    private readonly window: WatchWindow,
  ) {}

  dispatch({ method, path, headers, body, silenceMs, handler }: BufferedRequest): void {
    const session = this.sessionWithRoom();
    let stream: ClientHttp2Stream;
    let isOpen = false;
    // Deferred: a reset from inside one of Node's HTTP/2 callbacks can free memory still in use.
    const abort = (error?: Error): void => void setImmediate(() => isOpen && stream.destroy(error));
    try {
      handler.onConnect(abort);
      stream = session.http2.request(headerRecord([':method', method, ':path', path, ...headers]));
      if (body?.length) stream.end(body);
    } catch (error) {
      handler.onError(error as Error);
      return;
    }
    isOpen = true;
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
      if (failure === undefined && !handler.onData(chunk)) this.window.pause(stream);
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

  private sessionWithRoom(): Session {
    for (const session of this.sessions) {
      const { http2, streams, maxStreams } = session;
      if (streams < maxStreams && !http2.closed && !http2.destroyed) return session;
    }
    return this.open();
  }

  private open(): Session {
    const http2 = connect(this.dialer.origin, {
      // Offers both protocols, so that the handshake says which the server has.
      createConnection: () => this.dialer.dial(['h2', 'http/1.1']),
      maxSendHeaderBlockLength: 4 * LIMITS.headBytes,
      maxSessionMemory: 64,
      settings: { enablePush: false, initialWindowSize: this.window.bytes },
    });
    const session = { http2, streams: 0, maxStreams: STREAMS_PER_SESSION };
    this.sessions.add(session);
    this.window.sessions.add(http2);

    const giveUp = (): void => http2.destroy(new Error('the connection went silent'));
    const connectDeadline = setTimeout(giveUp, CONNECT_MS);
    // Watches may be quiet for an hour, so only a ping tells a dead server from an idle one.
    let missedPongs = 0;
    const pinger = setInterval(() => {
      if (missedPongs >= 2) giveUp();
      else if (session.streams === 0) http2.close();
      else if (!http2.closed && !http2.destroyed && http2.ping(() => (missedPongs = 0)))
        missedPongs++;
    }, PING_INTERVAL_MS).unref();

    http2.on('connect', () => {
      if (http2.destroyed) return;

      if (http2.alpnProtocol === 'h2') {
        http2.setLocalWindowSize(STREAMS_PER_SESSION * WIDE_WINDOW_BYTES);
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
      this.window.sessions.delete(http2);
    });
    return session;
  }
}
