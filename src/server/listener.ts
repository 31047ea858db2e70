import type { Socket } from 'node:net';
import { createServer, type Server, type TlsOptions } from 'node:tls';
import { ClientState } from '../auth/client-state.ts';
import type { Limits } from '../http/limits.ts';
import { Connections, type Handler } from './connections.ts';
import { createHttp1Server } from './http1-server.ts';
import { createHttp2Server } from './http2-server.ts';

export const SOCKET_OPTIONS = {
  noDelay: true,
  // What a paused socket still takes in. Node 24 would allow four times as much.
  highWaterMark: 16 * 1024,
  // Finds clients that vanished during a quiet watch.
  keepAlive: true,
  keepAliveInitialDelay: 60_000,
};

/** The TLS port: turns connections of either HTTP version into exchanges. */
export class Listener {
  readonly server: Server;
  readonly connections: Connections;

  constructor(tlsOptions: TlsOptions, limits: Limits, handle: Handler) {
    const serveHttp1 = createHttp1Server(limits, handle);
    const serveHttp2 = createHttp2Server(limits, handle);
    this.connections = new Connections(limits);
    this.server = createServer({
      ...tlsOptions,
      ALPNProtocols: ['h2', 'http/1.1'],
      handshakeTimeout: limits.handshakeMs,
      ...SOCKET_OPTIONS,
    });
    this.server.on('connection', (tcp: Socket) => this.connections.accept(tcp));
    this.server.on('tlsClientError', (_error, socket) => socket.destroy());
    this.server.on('secureConnection', (socket) => {
      const connection = this.connections.find(socket);
      if (connection === undefined) return void socket.destroy();
      const client = new ClientState(socket, connection.address, () => connection.retire());
      (socket.alpnProtocol === 'h2' ? serveHttp2 : serveHttp1)(socket, connection, client);
      if (connection.isRetiring) connection.retire();
    });
  }
}
