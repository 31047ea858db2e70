import { Readable, type Duplex } from 'node:stream';
import type { ApiServer } from './servers/api-server.ts';
import type { ServerSet } from './servers/server-set.ts';
import { isMalformed, isRepeatable, isTimeout } from '../proxy/failure.ts';
import type { ResponseHandler } from './reply-handler.ts';
import type { Upstream, UpstreamRequest } from './pools/connection-pool.ts';
import { isExpiry } from './watch-expiry.ts';

type RawHeaders = (Buffer | string)[];

interface Destinations {
  readonly servers: ServerSet;
  to(server: ApiServer): Upstream;
}

const TURNED_AWAY = new Error('the API server turned the request away');

/**
 * Takes one request to one of several servers, and counts it there. It goes on to the next server
 * if it never left, or if it is a read whose response has not begun. Its handler hears of neither.
 *
 * A server that has restarted remembers no earlier events, and having the fewest watches it draws
 * them all. So a watch that is told at once that it is too old also goes on, though its response has
 * begun: the handler then gets a second head, and the client is spared a list.
 */
export class Failover implements ResponseHandler {
  private readonly isWatch: boolean;
  private server: ApiServer;
  private tried: readonly ApiServer[] = [];
  private phase: 'unsent' | 'sent' | 'turned-away' | 'replying' | 'over' = 'unsent';
  private holdsSeats = false;
  private isAbandoned = false;
  private awaitsFirstEvent = false;
  /** The event that is held back while the other servers are asked. */
  private expiry: Buffer | undefined;

  constructor(
    private readonly destinations: Destinations,
    private readonly request: UpstreamRequest,
    private readonly handler: ResponseHandler,
    private readonly seats: number,
  ) {
    this.isWatch = request.lifetime === 'watch';
    this.server = destinations.servers.choose(this.isWatch);
  }

  start(): void {
    const { server } = this;
    this.phase = 'unsent';
    this.holdsSeats = true;
    server.sentRequests++;
    server.requests++;
    server.load += this.seats;
    if (this.isWatch) server.watches++;
    this.destinations.to(server).send(this.request, this);
  }

  onConnect(abort: (error?: Error) => void): void {
    // Stays so if the handler throws.
    this.isAbandoned = true;
    this.handler.onConnect((error) => {
      this.isAbandoned = true;
      abort(error);
    });
    this.isAbandoned = false;
    this.phase = 'sent';
  }

  onHeaders(status: number, rawHeaders: RawHeaders, resume: () => void): boolean {
    if (status < 200) return true;
    const { server, request } = this;
    server.responses++;
    // The status of a stream may be a pod's, and says nothing of the server.
    if (request.lifetime !== 'stream') server.noteOutcome(isFailure(status));
    const isInVain = this.expiry
      ? status !== 200
      : isTurnedAway(status, rawHeaders) && isRepeatable(request) && this.hasAlternative();
    if (isInVain) {
      this.phase = 'turned-away';
      return true;
    }
    this.phase = 'replying';
    this.expiry = undefined;
    this.awaitsFirstEvent = this.isWatch && status === 200 && isRepeatable(request);
    if (request.lifetime !== 'short') this.freeSeats();
    return this.handler.onHeaders(status, rawHeaders, resume);
  }

  onData(chunk: Buffer): boolean {
    if (this.awaitsFirstEvent && isExpiry(chunk) && this.hasAlternative()) {
      this.expiry = Buffer.from(chunk);
      this.phase = 'turned-away';
    }
    this.awaitsFirstEvent = false;
    return this.phase === 'turned-away' || this.handler.onData(chunk);
  }

  onUpgrade(status: number, rawHeaders: RawHeaders | null, socket: Duplex): void {
    const { server } = this;
    server.responses++;
    this.phase = 'over';
    this.freeSeats();
    if (this.isWatch) socket.once('close', () => server.watches--);
    this.handler.onUpgrade(status, rawHeaders, socket);
  }

  onComplete(): void {
    if (this.phase === 'turned-away') {
      this.onError(TURNED_AWAY);
      return;
    }
    this.leaveServer();
    this.handler.onComplete();
  }

  onError(error: Error): void {
    const { phase, server } = this;
    this.leaveServer();
    if (phase !== 'over' && !this.isAbandoned && !isMalformed(error)) {
      const { servers } = this.destinations;
      if (phase === 'unsent' || phase === 'sent') server.noteOutcome(true);
      servers.suspect(server);
      this.tried = [...this.tried, server];
      const next = this.mayResend(phase, error) && servers.chooseBesides(this.tried, this.isWatch);
      if (next) {
        this.server = next;
        this.start();
        return;
      }
    }
    if (this.expiry === undefined) {
      this.handler.onError(error);
      return;
    }
    this.handler.onData(this.expiry);
    this.handler.onComplete();
  }

  private hasAlternative(): boolean {
    return this.destinations.servers.hasInUseBesides([...this.tried, this.server]);
  }

  private mayResend(phase: Failover['phase'], error: Error): boolean {
    // A body that streams is spent with its first attempt.
    if (phase === 'replying' || this.request.body instanceof Readable) return false;
    if (this.expiry) return this.hasAlternative();
    return phase === 'unsent' || (isRepeatable(this.request) && !isTimeout(error));
  }

  private leaveServer(): void {
    if (this.phase === 'over') return;
    this.phase = 'over';
    this.freeSeats();
    if (this.isWatch) this.server.watches--;
  }

  private freeSeats(): void {
    if (!this.holdsSeats) return;
    this.holdsSeats = false;
    this.server.requests--;
    this.server.load -= this.seats;
  }
}

/** The quick answers of a server that is broken, overloaded, or cannot reach its identity provider. */
function isFailure(status: number): boolean {
  return status >= 500 || status === 429 || status === 401;
}

/** How kube-apiserver meets late requests as it shuts down; the 429 with `--shutdown-send-retry-after`. */
function isTurnedAway(status: number, rawHeaders: RawHeaders): boolean {
  if (status !== 503 && status !== 429) return false;
  const valueOf = (name: string): string | undefined => {
    const at = rawHeaders.findIndex(
      (part, i) => i % 2 === 0 && String(part).toLowerCase() === name,
    );
    return at < 0 ? undefined : String(rawHeaders[at + 1]);
  };
  return status === 503 ? valueOf('retry-after') !== undefined : valueOf('connection') === 'close';
}
