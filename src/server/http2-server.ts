import { constants, createServer, type ServerHttp2Session } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import type { ClientState } from '../auth/client-state.ts';
import type { Limits } from '../http/limits.ts';
import { ignore } from '../util/errors.ts';
import { TokenBucket } from '../util/token-bucket.ts';
import type { Connection, Handler, ServeSocket } from './connections.ts';
import { Http2Exchange } from './http2-exchange.ts';
import { Intake, type IntakeSource } from './intake.ts';

const PONG_MS = 8000;
/** nghttp2 ends a connection, with all its streams, past 1,000 resets and then 33 a second. */
const RESETS = { burst: 800, qps: 30 };

/** Gives what takes over a socket that speaks HTTP/2. */
export function createHttp2Server(limits: Limits, handle: Handler): ServeSocket {
  const intake = new Intake();
  const server = createServer({
    // Above the stated limits, so that most requests past them get a Status and not a bare reset.
    maxHeaderListPairs: 2 * limits.headerLines,
    settings: {
      maxConcurrentStreams: limits.streamsPerConnection,
      maxHeaderListSize: 4 * limits.headBytes,
    },
    maxSendHeaderBlockLength: 4 * limits.headBytes,
    // In MB. Responses count towards it, and they have a budget of their own.
    maxSessionMemory: 128,
  });

  function serve(
    session: ServerHttp2Session,
    socket: TLSSocket,
    connection: Connection,
    client: ClientState,
  ): void {
    let hasSentGoaway = false;
    let awaitsPong = false;
    // `close` alone would do, but Node then refuses late streams in a way that corrupts its heap.
    connection.onRetire = () => {
      if (!hasSentGoaway && !session.destroyed) session.goaway();
      hasSentGoaway = true;
      if (connection.openExchanges === 0) setImmediate(() => session.close());
    };
    // After our own GOAWAY, nghttp2 counts no more resets: open streams live on, and none can be added.
    const resets = new TokenBucket(RESETS, performance.now());
    const countReset = (): void => {
      if (resets.waitMs(performance.now()) > 0) connection.retire();
      else resets.take(performance.now());
    };
    const source = intakeSource(socket, client);
    intake.sources.add(source);
    session.on('close', () => intake.sources.delete(source));
    // The default would let only 64 KiB of all uploads be on their way at once.
    session.setLocalWindowSize(1024 * 1024);
    session.on('stream', (stream, headers, _flags, rawHeaders: string[] = []) => {
      if (stream.destroyed) return;
      stream.on('error', ignore);
      if (hasSentGoaway) {
        // Tells the client that nothing was done, so it sends the request again on a new connection.
        setImmediate(() => stream.close(constants.NGHTTP2_REFUSED_STREAM));
        return;
      }
      stream.on('aborted', countReset);
      const exchange = new Http2Exchange(stream, headers, rawHeaders, connection);
      intake.submit(source, () => handle(exchange, client));
      if (awaitsPong || connection.openExchanges < limits.streamsPerConnection) return;
      awaitsPong = true;
      destroyUnlessAlive(session, () => (awaitsPong = false));
    });
  }

  return (socket, connection, client) => {
    server.once('session', (session) => serve(session, socket, connection, client));
    server.emit('connection', socket);
  };
}

/** An HTTP/2 session reads its socket's handle itself, so `pause` would not stop it. */
function intakeSource(socket: TLSSocket, client: ClientState): IntakeSource {
  const wrapper = socket as { _handle?: Record<'readStart' | 'readStop', () => void> | null };
  return {
    get payer() {
      return client.lastPayer;
    },
    setReading: (isReading) => wrapper._handle?.[isReading ? 'readStart' : 'readStop'](),
  };
}

/**
 * When a client passes the limit on streams, Node 24 may end the session without any event and stop
 * reading its socket, which would leave the streams open for ever. Only a ping shows that.
 */
function destroyUnlessAlive(session: ServerHttp2Session, answered: () => void): void {
  const deadline = setTimeout(() => session.destroy(), PONG_MS).unref();
  setImmediate(() => {
    if (session.destroyed) return;
    session.ping((error) => {
      if (error) return;
      clearTimeout(deadline);
      answered();
    });
  });
}
