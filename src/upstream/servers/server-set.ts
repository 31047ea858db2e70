import { EventEmitter } from 'node:events';
import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import type { Credential } from '../../kubeconfig/credential.ts';
import { WatchWindow } from '../pools/watch-window.ts';
import { ApiServer, type Health } from './api-server.ts';
import { chooseServer } from './balancer.ts';
import { CHECK_TIMES, ServerChecker } from './health-checker.ts';
import type { ProxyClientPair } from './proxy-client-pair.ts';

/** Only the best kind that there is gets requests, so with none ready the others are still tried. */
const PREFERENCE: readonly Health[] = ['ready', 'unchecked', 'unready', 'unknown', 'unreachable'];

interface ServerEvents {
  inUseChanged: [];
  healthChanged: [server: ApiServer, cause: string];
  removed: [server: ApiServer];
}

/** The API servers of one cluster, and which of them gets the next request. */
export class ServerSet extends EventEmitter<ServerEvents> {
  members: readonly ApiServer[] = [];
  inUse: readonly ApiServer[] = [];
  readonly watchWindow = new WatchWindow();
  private readonly fallback: ApiServer | undefined;
  private readonly checkers = new Map<ApiServer, ServerChecker>();

  /** `fallback` is never checked, and serves while no other is ready. Without it, call `balanceOver`. */
  constructor(
    readonly credential: Credential,
    fallback: ServerAddress | undefined,
    private readonly checkTimes = CHECK_TIMES,
    readonly proxyPair?: ProxyClientPair,
  ) {
    super();
    this.fallback =
      fallback &&
      new ApiServer('fallback', fallback, credential, 'unchecked', this.watchWindow, proxyPair);
    this.regroup();
    const retire = (): void => {
      for (const server of this.members) server.retireConnections('with-certificate');
    };
    credential.onCertificateChange(retire);
    if (proxyPair) proxyPair.onChange = retire;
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
      const server = new ApiServer(
        name,
        address,
        this.credential,
        'unknown',
        this.watchWindow,
        this.proxyPair,
      );
      if (!isFirstSet) server.startCold();
      this.checkers.set(server, this.startChecking(server));
    }
    this.regroup();
    for (const server of removed) {
      server.retireConnections('all');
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

  /** Stops the checks, and ends every request. */
  close(): void {
    for (const checker of this.checkers.values()) checker.stop();
    for (const server of this.members) server.dropConnections(new Error('shutting down'));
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
        // Not a timeout by its code, which would keep the reads from moving to another server.
        server.dropConnections(new Error('the server fell silent'));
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
