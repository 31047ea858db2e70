import { EventEmitter } from 'node:events';
import { ApiServer, type Health } from './api-server.ts';
import type { Credential } from '../../kubeconfig/cluster.ts';
import { CHECK_TIMES, ServerChecker, type CheckTimes } from './health-checker.ts';
import { chooseServer } from './balancer.ts';
import type { ServerAddress } from './server-client.ts';

/** Only the best kind that there is gets requests, so with none ready the others are still tried. */
const PREFERENCE: readonly Health[] = ['ready', 'unchecked', 'unready', 'unknown', 'unreachable'];

interface ServerEvents {
  inUseChanged: [];
  healthChanged: [server: ApiServer, cause: string];
  /** What is in flight there should be given up, as another server can take it. */
  silent: [server: ApiServer];
  removed: [server: ApiServer];
}

/** The API servers of one cluster, and which of them gets the next request. */
export class ServerSet extends EventEmitter<ServerEvents> {
  members: readonly ApiServer[] = [];
  inUse: readonly ApiServer[] = [];
  private readonly fallback: ApiServer | undefined;
  private readonly checkers = new Map<ApiServer, ServerChecker>();

  /** `fallback` is never checked, and serves while no other is ready. Without it, call `balanceOver`. */
  constructor(
    readonly credential: Credential,
    fallback: ServerAddress | undefined,
    private readonly checkTimes = CHECK_TIMES,
  ) {
    super();
    this.fallback = fallback && new ApiServer('fallback', fallback, credential, 'unchecked');
    this.regroup();
    credential.onCertificateChange(() => {
      for (const { client } of this.members) client.retireConnections();
    });
  }

  /** The server, if there is nothing to choose. */
  get lone(): ApiServer | undefined {
    return this.checkers.size === 0 ? this.fallback : undefined;
  }

  /** Replaces the checked servers. One that stays keeps its state; one that goes, its open requests. */
  balanceOver(addresses: readonly ServerAddress[]): void {
    const wanted = new Map(addresses.map((address) => [nameOf(address), address]));
    const isFirstSet = this.checkers.size === 0;
    const removed = [...this.checkers.keys()].filter(({ name }) => !wanted.delete(name));
    for (const server of removed) {
      this.checkers.get(server)?.stop();
      this.checkers.delete(server);
    }
    for (const [name, address] of wanted) {
      const server = new ApiServer(name, address, this.credential, 'unknown');
      if (!isFirstSet) server.startCold();
      this.checkers.set(server, this.startChecking(server));
    }
    this.regroup();
    for (const server of removed) {
      server.client.retireConnections();
      this.emit('removed', server);
    }
  }

  choose(isWatch: boolean): ApiServer {
    const server = chooseServer(this.inUse, isWatch);
    if (server === undefined) throw new Error('no API server has been named');
    return server;
  }

  chooseBesides(tried: readonly ApiServer[], isWatch: boolean): ApiServer | undefined {
    const untried = this.members.filter((server) => !tried.includes(server));
    return chooseServer(preferred(untried), isWatch);
  }

  hasInUseBesides(tried: readonly ApiServer[]): boolean {
    return this.inUse.some((server) => !tried.includes(server));
  }

  /** A request failed there. That may be the request's own fault, so a check decides. */
  suspect(server: ApiServer): void {
    this.checkers.get(server)?.hurry();
  }

  /** Stops the checks, and ends the proxy's own calls. */
  close(): void {
    for (const checker of this.checkers.values()) checker.stop();
    for (const { client } of this.members) client.dropConnections();
  }

  private startChecking(server: ApiServer): ServerChecker {
    return new ServerChecker(server, this.checkTimes, {
      checked: (health, cause) => {
        const hasChanged = health !== server.health;
        server.noteCheck(health);
        if (!hasChanged) return;
        this.regroup();
        this.emit('healthChanged', server, cause);
      },
      fellSilent: () => {
        if (!this.members.some(({ health }) => health === 'ready')) return;
        server.client.dropConnections();
        this.emit('silent', server);
      },
    });
  }

  private regroup(): void {
    this.members = [...this.checkers.keys(), ...(this.fallback ? [this.fallback] : [])];
    this.inUse = preferred(this.members);
    this.emit('inUseChanged');
  }
}

function preferred(servers: readonly ApiServer[]): ApiServer[] {
  const best = PREFERENCE.find((health) => servers.some((server) => server.health === health));
  return servers.filter(({ health }) => health === best);
}

function nameOf({ origin, pathPrefix }: ServerAddress): string {
  const { hostname, port } = new URL(origin);
  return `${hostname}:${port || 443}${pathPrefix}`;
}
