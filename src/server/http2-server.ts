import { constants, createServer, type ServerHttp2Session } from 'node:http2';
import type { ClientState } from '../auth/client-state.ts';
import type { Limits } from '../http/limits.ts';
import { ignore } from '../util/errors.ts';
import type { Connection, Handler, ServeSocket } from './connections.ts';
import { Http2Exchange } from './http2-exchange.ts';

const PONG_MS = 8000;

/** Gives what takes over a socket that speaks HTTP/2. */
export function createHttp2Server(limits: Limits, handle: Handler): ServeSocket {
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

  function serve(session: ServerHttp2Session, connection: Connection, client: ClientState): void {
    let hasSentGoaway = false;
    let awaitsPong = false;
    // `close` alone would do, but Node then refuses late streams in a way that corrupts its heap.
    connection.onRetire = () => {
      if (!hasSentGoaway && !session.destroyed) session.goaway();
      hasSentGoaway = true;
      if (connection.openExchanges === 0) setImmediate(() => session.close());
    };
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
      handle(new Http2Exchange(stream, headers, rawHeaders, connection), client);
      if (awaitsPong || connection.openExchanges < limits.streamsPerConnection) return;
      awaitsPong = true;
      destroyUnlessAlive(session, () => (awaitsPong = false));
    });
  }

  return (socket, connection, client) => {
    server.once('session', (session) => serve(session, connection, client));
    server.emit('connection', socket);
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
