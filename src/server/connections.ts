import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { ClientState } from '../auth/client-state.ts';
import { CLOSED, type Exchange } from '../http/exchange.ts';
import type { Limits } from '../http/limits.ts';
import { RequestSignal, type Signal } from '../util/signal.ts';

const LARGE_HEAD_BYTES = 16 * 1024;
const HEAD_CHECK_INTERVAL_MS = 250;

/** Time for a client whose request is already on its way to be told of the end in a response. */
export const RETIRE_GRACE_MS = 1000;

export type Handler = (exchange: Exchange, client: ClientState) => void;
export type ServeSocket = (socket: TLSSocket, connection: Connection, client: ClientState) => void;

/** A client's connection, from before its TLS handshake. */
export class Connection {
  openExchanges = 0;
  hasBeenUsed = false;
  idleSweeps = 0;
  private bytesReadAtRest = 0;
  /** The client has been asked to take its next request to a new connection. */
  isRetiring = false;
  /** Asks so in the way of the connection's protocol, once the handshake has chosen one. */
  onRetire: (() => void) | undefined;

  constructor(
    readonly tcp: Socket,
    readonly address: string,
    readonly endpoints: string,
  ) {}

  /** Counts an exchange until `stream` closes, and gives the signal of that. */
  openExchange(stream: EventEmitter): Signal {
    const closing = new RequestSignal();
    this.openExchanges++;
    this.hasBeenUsed = true;
    this.idleSweeps = 0;
    stream.on('close', () => {
      if (--this.openExchanges === 0) this.bytesReadAtRest = this.tcp.bytesRead;
      if (this.openExchanges === 0 && this.isRetiring) this.onRetire?.();
      closing.abort(CLOSED);
    });
    return closing;
  }

  /** No parser tells what it holds, but bytes that have led to no exchange can only be a head. */
  get hasLargeUnfinishedHead(): boolean {
    return this.openExchanges === 0 && this.tcp.bytesRead - this.bytesReadAtRest > LARGE_HEAD_BYTES;
  }

  /** Closes the connection once its open exchanges have ended. */
  retire(): void {
    this.isRetiring = true;
    if (this.onRetire) this.onRetire();
    else setTimeout(() => this.onRetire ?? this.tcp.destroy(), RETIRE_GRACE_MS).unref();
  }
}

const SWEEPS_UNTIL_IDLE = 24;

/** Bounds the number of connections, at the expense of the address that holds the most. */
export class Connections {
  private readonly byEndpoints = new Map<string, Connection>();
  private readonly byAddress = new Map<string, Set<Connection>>();
  private readonly sweeper: NodeJS.Timeout;
  private readonly headChecker: NodeJS.Timeout;

  constructor(private readonly limits: Limits) {
    const intervalMs = limits.idleConnectionMs / SWEEPS_UNTIL_IDLE;
    this.sweeper = setInterval(() => this.sweep(), intervalMs).unref();
    this.headChecker = setInterval(() => this.shedHeads(), HEAD_CHECK_INTERVAL_MS).unref();
  }

  get size(): number {
    return this.byEndpoints.size;
  }

  get openExchanges(): number {
    let count = 0;
    for (const connection of this.byEndpoints.values()) count += connection.openExchanges;
    return count;
  }

  /** Closes the socket and returns false if no room can be made for it. */
  accept(tcp: Socket): boolean {
    const address = tcp.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '');
    if (address === undefined || (this.size >= this.limits.connections && !this.evict(address))) {
      tcp.destroy();
      return false;
    }
    const connection = new Connection(tcp, address, endpointsOf(tcp));
    this.byEndpoints.set(connection.endpoints, connection);
    this.byAddress.set(address, (this.byAddress.get(address) ?? new Set()).add(connection));
    tcp.on('close', () => this.forget(connection));
    return true;
  }

  /** Node does not say which TCP socket a TLS socket wraps, but their endpoints do. */
  find(socket: TLSSocket): Connection | undefined {
    return this.byEndpoints.get(endpointsOf(socket));
  }

  retireAll(): void {
    for (const connection of this.byEndpoints.values()) connection.retire();
  }

  destroyAll(): void {
    clearInterval(this.sweeper);
    clearInterval(this.headChecker);
    for (const { tcp } of this.byEndpoints.values()) tcp.destroy();
  }

  private forget(connection: Connection): void {
    const siblings = this.byAddress.get(connection.address);
    if (siblings?.delete(connection) !== true) return;
    if (siblings.size === 0) this.byAddress.delete(connection.address);
    this.byEndpoints.delete(connection.endpoints);
  }

  /** Takes a connection that was never used, else an idle one, else a greedier address's newest. */
  private evict(newcomer: string): boolean {
    let most = new Set<Connection>();
    for (const held of this.byAddress.values()) if (held.size > most.size) most = held;
    const isGreedier = most.size > (this.byAddress.get(newcomer)?.size ?? 0) + 1;

    let victim: Connection | undefined;
    for (const connection of most) {
      if (!connection.hasBeenUsed) {
        victim = connection;
        break;
      }
      const isVictimIdle = victim?.openExchanges === 0;
      if (!isVictimIdle && (connection.openExchanges === 0 || isGreedier)) victim = connection;
    }
    if (victim === undefined) return false;
    this.forget(victim);
    victim.tcp.destroy();
    return true;
  }

  /** The oldest go: an honest head is finished moments after it begins. */
  private shedHeads(): void {
    const { unfinishedHeads } = this.limits;
    if (this.size <= unfinishedHeads) return;
    const holders = [...this.byEndpoints.values()].filter((each) => each.hasLargeUnfinishedHead);
    for (const { tcp } of holders.slice(0, -unfinishedHeads)) tcp.destroy();
  }

  private sweep(): void {
    for (const connection of this.byEndpoints.values()) {
      if (connection.openExchanges > 0) continue;
      connection.idleSweeps++;
      if (connection.idleSweeps > SWEEPS_UNTIL_IDLE + 1) connection.tcp.destroy();
      else if (connection.idleSweeps > SWEEPS_UNTIL_IDLE) connection.retire();
    }
  }
}

function endpointsOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return [remoteAddress, remotePort, localAddress].join(' ');
}
