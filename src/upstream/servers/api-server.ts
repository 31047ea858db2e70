import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import type { Credential } from '../../kubeconfig/credential.ts';
import type { KeyPair } from '../../util/pem.ts';
import { ConnectionPool } from '../pools/connection-pool.ts';
import { Dialer } from '../pools/dialer.ts';
import { WatchWindow } from '../pools/watch-window.ts';
import type { Candidate } from './balancer.ts';
import { Pinger } from './pinger.ts';
import { ServerClient } from './server-client.ts';

/** `unchecked` is for good: a lone server, or the fallback. `unknown` lasts until a first check. */
export type Health = 'ready' | 'unchecked' | 'unready' | 'unknown' | 'unreachable';

/** A server that comes back takes its full share after this many passed checks. */
const WARMING_CHECKS = 10;
/** The failure rate follows about the last 16 responses. */
const RESPONSE_WEIGHT = 1 / 16;
/** A failing server gets few requests to prove itself with, so its record also fades by itself. */
const FAILURES_KEPT_PER_CHECK = 0.9;

/** One API server: where it is, how it fares, and what this process has in flight there. */
export class ApiServer implements Candidate {
  /** For the proxy's own calls. */
  readonly client: ServerClient;
  private readonly own: ConnectionPool;
  /** A client certificate would beat a caller's token, so the two never share a connection. */
  readonly asCaller: ConnectionPool;
  readonly asProxy: ConnectionPool;
  readonly pinger: Pinger;
  /** Requests that have yet to end; for a watch or stream, to be answered. */
  requests = 0;
  /** The seats of those. */
  load = 0;
  seatLimit = 0;
  watches = 0;
  sentRequests = 0;
  failedRequests = 0;
  /** Responses begun, of any status. */
  responses = 0;
  failureRate = 0;
  credit = 0;
  lastTurn = 0;
  private passedChecks = WARMING_CHECKS;

  constructor(
    readonly name: string,
    readonly address: ServerAddress,
    credential: Credential,
    public health: Health,
    watchWindow = new WatchWindow(),
    proxyPair?: { readonly current: KeyPair },
  ) {
    const certificate = (): KeyPair | undefined => credential.certificate;
    this.own = new ConnectionPool(address, certificate, watchWindow);
    this.asProxy = new ConnectionPool(
      address,
      () => proxyPair?.current ?? certificate(),
      watchWindow,
    );
    this.asCaller = new ConnectionPool(address, () => undefined, watchWindow);
    this.client = new ServerClient(this.own, this.asCaller, credential);
    this.pinger = new Pinger(() => new Dialer(address, certificate()));
  }

  /** Requests under way go on. Later ones open new connections. */
  retireConnections(which: 'all' | 'with-certificate'): void {
    for (const pool of [this.own, this.asProxy]) pool.retire();
    if (which === 'all') this.asCaller.retire();
    this.pinger.close();
  }

  /** Requests under way fail with `cause`. */
  dropConnections(cause: Error): void {
    for (const pool of [this.own, this.asProxy, this.asCaller]) pool.destroy(cause);
    this.pinger.close();
  }

  get warmth(): number {
    return Math.min(1, this.passedChecks / WARMING_CHECKS);
  }

  startCold(): void {
    this.passedChecks = 0;
  }

  noteCheck(health: Health): void {
    this.health = health;
    this.failureRate *= FAILURES_KEPT_PER_CHECK;
    if (health === 'ready') this.passedChecks++;
    else this.startCold();
  }

  noteOutcome(hasFailed: boolean): void {
    if (hasFailed) this.failedRequests++;
    this.failureRate += (Number(hasFailed) - this.failureRate) * RESPONSE_WEIGHT;
  }
}
