import * as http2 from 'node:http2';
import type { Socket } from 'node:net';
import * as tls from 'node:tls';
import { ClientState } from '../auth/client-state.ts';
import type { Limits } from '../http/limits.ts';
import { Connections, type Client, type Handle } from './connections.ts';
import { Http1Connection } from './http1-connection.ts';
import { Http2Exchange } from './http2-exchange.ts';

const PONG_MS = 8000;

/** The TLS port: turns connections of either HTTP version into exchanges. */
export class Listener {
  readonly server: tls.Server;
  readonly connections: Connections;
  private readonly http2: http2.Http2Server;

  constructor(
    tlsOptions: tls.TlsOptions,
    private readonly limits: Limits,
    private readonly handle: Handle,
  ) {
    this.connections = new Connections(limits);
    this.http2 = http2.createServer({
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
    this.server = tls.createServer({
      ...tlsOptions,
      ALPNProtocols: ['h2', 'http/1.1'],
      handshakeTimeout: limits.handshakeMs,
      noDelay: true,
      // What a paused socket still takes in. Node 24 would allow four times as much.
      highWaterMark: 16 * 1024,
      // Finds clients that vanished during a quiet watch.
      keepAlive: true,
      keepAliveInitialDelay: 60_000,
    });
    this.server.on('connection', (tcp: Socket) => this.connections.accept(tcp));
    this.server.on('tlsClientError', (_error, socket) => socket.destroy());
    this.server.on('secureConnection', (socket) => this.serve(socket));
  }

  /** Takes no more connections, and closes each open one once its exchanges have ended. */
  retire(): void {
    this.server.close();
    this.connections.retireAll();
  }

  destroy(): void {
    this.connections.destroyAll();
  }

  private serve(socket: tls.TLSSocket): void {
    const connection = this.connections.find(socket);
    if (connection === undefined) return void socket.destroy();
    const client = { connection, client: new ClientState(socket) };
    if (socket.alpnProtocol === 'h2') {
      this.http2.once('session', (session) => this.serveHttp2(session, client));
      this.http2.emit('connection', socket);
    } else {
      new Http1Connection(socket, client, this.limits, this.handle);
    }
    if (connection.isRetiring) connection.retire();
  }

  private serveHttp2(session: http2.ServerHttp2Session, client: Client): void {
    const { connection } = client;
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
      if (hasSentGoaway) {
        refuseStream(stream);
        return;
      }
      this.handle(new Http2Exchange(stream, headers, rawHeaders, connection), client);
      if (awaitsPong || connection.openExchanges < this.limits.streamsPerConnection) return;
      awaitsPong = true;
      destroyUnlessAlive(session, () => (awaitsPong = false));
    });
  }
}

/**
 * When a client passes the limit on streams, Node 24 may end the session without any event and stop
 * reading its socket, which would leave the streams open for ever. Only a ping shows that.
 */
function destroyUnlessAlive(session: http2.ServerHttp2Session, answered: () => void): void {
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

/** Tells the client that nothing was done, so it sends the request again on a new connection. */
function refuseStream(stream: http2.ServerHttp2Stream): void {
  stream.on('error', () => undefined);
  setImmediate(() => stream.close(http2.constants.NGHTTP2_REFUSED_STREAM));
}
