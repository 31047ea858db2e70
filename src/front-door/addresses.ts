import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from '../kube-client/objects.ts';
import type { ListenAddress } from '../server/listen.ts';
import { SOCKET_OPTIONS, type Listener } from '../server/listener.ts';
import type { Log } from '../telemetry/log.ts';
import { codeOf } from '../util/errors.ts';

const RETRY_MS = 100;
const CHECK_MS = 500;
const LIVENESS = { method: 'GET', path: '/livez/ping', timeoutMs: 5000 } as const;

/** Gives the code of the error, which is empty for none. */
function tryToListen(server: Server, { host, port }: ListenAddress): Promise<string> {
  server.listen({ host: host || undefined, port, backlog: 4096 });
  return once(server, 'listening').then(() => '', codeOf);
}

/** At the change-over the API server still has the address. Ending would earn the kubelet's back-off. */
export async function awaitAddress(address: ListenAddress, log: Log): Promise<void> {
  for (let tries = 0; ; tries++) {
    const server = createServer((socket) => socket.destroy());
    const fault = await tryToListen(server, address);
    await new Promise((resolve) => server.close(resolve));
    if (fault !== 'EADDRINUSE') return;
    if (tries === 0)
      log.warn(address, 'waiting for the address, which the API server may still hold');
    await sleep(RETRY_MS);
  }
}

/**
 * Listens where and when the API server would. A virtual IP is taken up when it comes to this node. When the
 * server ends, the ports close, so that load balancers and clients move to another node.
 */
export class Addresses {
  private readonly servers = new Map<Server, ListenAddress>();
  private hasSeenServer = false;
  private isStopped = false;

  constructor(
    private readonly listener: Listener,
    main: ListenAddress,
    otherHosts: readonly string[],
    private readonly log: Log,
  ) {
    this.servers.set(listener.server, main);
    for (const host of new Set(otherHosts)) {
      const server = createServer(SOCKET_OPTIONS, (tcp) => listener.server.emit('connection', tcp));
      if (host !== main.host)
        this.servers.set(
          server.on('error', () => undefined),
          { host, port: main.port },
        );
    }
  }

  /** Call once the main address is bound. Never rejects. */
  async follow(api: Api): Promise<void> {
    for (;;) {
      const fault = await api.request(LIVENESS).then(() => undefined, codeOf);
      if (this.isStopped) return;
      this.hasSeenServer ||= fault === undefined;
      if (this.hasSeenServer && fault === 'ECONNREFUSED') this.close();
      else
        for (const [server, address] of this.servers)
          if (!server.listening) await tryToListen(server, address);
      await sleep(CHECK_MS, undefined, { ref: false });
    }
  }

  /** The main address is the shutdown's to close. */
  stop(): void {
    this.isStopped = true;
    for (const server of this.servers.keys()) if (server !== this.listener.server) server.close();
  }

  private close(): void {
    if (!this.listener.server.listening) return;
    this.log.warn('the API server has ended; not listening until it is back');
    for (const server of this.servers.keys()) server.close();
    this.listener.connections.retireAll();
  }
}
