import { connect, type ClientHttp2Session } from 'node:http2';
import { ignore } from '../../util/errors.ts';
import type { Dialer } from '../pools/dialer.ts';

/** For a server that is down, or a load balancer that speaks no HTTP/2. */
const RECONNECT_AFTER_MS = 5000;
/** A connection with a PING or a handshake that takes this long is taken for dead. */
const DEAD_AFTER_MS = 10_000;

/** Keeps an HTTP/2 connection to one server, which carries nothing but PINGs. */
export class Pinger {
  private session: ClientHttp2Session | undefined;
  private openedMs = -Infinity;
  private waitingSinceMs = Infinity;

  constructor(private readonly newDialer: () => Dialer) {}

  /** Calls back only if there is a connection already, and the PING is answered. */
  ping(done: () => void): void {
    const nowMs = performance.now();
    if (nowMs - this.waitingSinceMs > DEAD_AFTER_MS) this.close();
    const session = this.session;
    if (session === undefined || session.closed || session.destroyed) this.open(nowMs);
    else if (!session.connecting) {
      this.waitingSinceMs = Math.min(this.waitingSinceMs, nowMs);
      session.ping((error) => {
        if (error) return;
        this.waitingSinceMs = Infinity;
        done();
      });
    }
  }

  close(): void {
    this.session?.destroy();
    this.waitingSinceMs = Infinity;
  }

  private open(nowMs: number): void {
    if (nowMs - this.openedMs < RECONNECT_AFTER_MS) return;
    this.openedMs = this.waitingSinceMs = nowMs;
    const dialer = this.newDialer();
    const options = { createConnection: () => dialer.dial(['h2']) };
    this.session = connect(dialer.origin, options, () => (this.waitingSinceMs = Infinity));
    // The probes report a server that cannot be reached.
    this.session.on('error', ignore).unref();
  }
}
