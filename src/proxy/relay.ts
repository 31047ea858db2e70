import { setTimeout as sleep } from 'node:timers/promises';
import type { Duplex } from 'node:stream';
import type { Permit } from '../admission/permit.ts';
import { firstHeader, type HeaderLines } from '../http/headers.ts';
import type { Limits } from '../http/limits.ts';
import { isFollowed } from '../kube/request/request-info.ts';
import type { ResponseSink } from '../upstream/attempt.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';
import { RoundTrip, type Failure } from '../upstream/round-trip.ts';
import type { ServerSet } from '../upstream/servers/server-set.ts';
import { ResponseBuffer, type ResponseBuffers } from './buffering/response-buffer.ts';
import { responseHeaders } from './headers.ts';
import type { ClassifiedRequest } from './request-context.ts';
import { openTunnel, type Tunnel } from './tunnel.ts';
import { eventBoundaryFor } from './watch/event-boundary.ts';
import { GracefulClose } from './watch/graceful-close.ts';

export const CLOSE_POLL_MS = 25;
/** For a watch to reach the end of an event, and its client to read it. */
export const END_WITHIN_MS = 5000;

/** Passes one response on to its client, and tells its permit how it goes. */
export class Relay implements ResponseSink {
  /** The client left before the server was done. */
  wasAbandoned = false;
  private readonly buffer: ResponseBuffer;
  private roundTrip: RoundTrip | undefined;
  private isBlocked = false;
  private closing: GracefulClose | undefined;
  private tunnel: Tunnel | undefined;
  private abandonment: NodeJS.Timeout | undefined;
  private ending: NodeJS.Timeout | undefined;

  constructor(
    private readonly request: ClassifiedRequest,
    private readonly permit: Permit,
    buffers: ResponseBuffers,
    private readonly limits: Limits,
    private readonly responded: () => void,
  ) {
    this.buffer = new ResponseBuffer(buffers, request, () => this.unblock());
  }

  get isWatch(): boolean {
    return this.request.info.lifetime === 'watch';
  }

  /** A shutdown cannot wait it out. */
  get mayNeverEnd(): boolean {
    return isFollowed(this.request.info) || this.request.exchange.upgrade !== undefined;
  }

  get hasClientLeft(): boolean {
    return this.request.exchange.isClosed;
  }

  /** Resolves when the server is done with the request. The client may still be reading. */
  async run(servers: ServerSet, sent: UpstreamRequest): Promise<Failure | undefined> {
    this.roundTrip = new RoundTrip(servers, sent, this);
    this.request.exchange.signal.addEventListener('abort', () => this.exchangeClosed());
    try {
      const failure = await this.roundTrip.run();
      this.wasAbandoned = this.hasClientLeft && !this.tunnel;
      if (this.tunnel) await this.tunnel.closed;
      else if (failure === undefined) this.buffer.end();
      return failure;
    } finally {
      this.roundTrip = undefined;
      clearTimeout(this.abandonment);
      clearInterval(this.ending);
    }
  }

  /** Ends a long-running response if it is between two events. Call it at intervals until it has. */
  closeGracefully(): void {
    if (this.tunnel) this.tunnel.end();
    else if (!this.isBlocked && this.closing?.mayEndNow()) this.roundTrip?.abort();
  }

  /** Ends a long-running response soon, and cleanly if its client can take it up again. */
  end(): void {
    const { exchange } = this.request;
    if (this.roundTrip === undefined) return;
    if (!this.mayNeverEnd) {
      exchange.abort();
      return;
    }
    const deadlineMs = performance.now() + END_WITHIN_MS;
    this.ending ??= setInterval(() => {
      if (performance.now() < deadlineMs) this.closeGracefully();
      else exchange.abort();
    }, CLOSE_POLL_MS);
  }

  /**
   * For a response that has begun, and whose server has gone. client-go resumes a watch that ends or
   * loses its connection, even within an event, but lists again after a reset of its HTTP/2 stream.
   */
  async breakOff(): Promise<void> {
    const { closing, request } = this;
    if (!this.isWatch || !closing || (closing.isMidEvent && !request.exchange.isHttp2)) {
      request.exchange.abort();
      return;
    }
    await sleep(closing.youthMs);
    this.buffer.end();
  }

  head(status: number, received: HeaderLines): void {
    const { request } = this;
    if (request.status !== undefined) return;
    const lines = responseHeaders(received);
    const isCompressed = firstHeader(lines, 'content-encoding') !== undefined;
    const isShort = request.info.lifetime === 'short';
    this.start(status, lines, isCompressed);
    if (!isShort)
      this.closing = new GracefulClose(eventBoundaryFor(lines, isCompressed), this.isWatch);
    if (!this.hasClientLeft) request.exchange.writeHead(status, lines, !isShort);
  }

  data(chunk: Buffer): boolean {
    this.count(chunk.length);
    if (this.hasClientLeft) return true;
    const finalBytes = this.closing?.finalBytesOf(chunk);
    const hasRoom = this.buffer.push(
      finalBytes === undefined ? chunk : chunk.subarray(0, finalBytes),
    );
    if (finalBytes !== undefined) this.roundTrip?.abort();
    else if (!hasRoom && !this.isBlocked) this.permit.readerBlocked((this.isBlocked = true));
    return hasRoom;
  }

  upgrade(received: HeaderLines, server: Duplex): void {
    const { upgrade } = this.request.exchange;
    if (upgrade === undefined || this.hasClientLeft) return void server.destroy();
    const lines = responseHeaders(received);
    lines.push('Connection', 'Upgrade', 'Upgrade', firstHeader(received, 'upgrade') ?? '');
    this.start(101, lines, false);
    this.tunnel = openTunnel(upgrade.accept(lines), server, (bytes) => this.count(bytes));
  }

  private start(status: number, lines: HeaderLines, isCompressed: boolean): void {
    const { request } = this;
    request.status = status;
    request.auditId = firstHeader(lines, 'audit-id');
    lines.push(...request.ownHeaders);
    this.permit.responseStarted(status, isCompressed);
    this.responded();
  }

  private count(bytes: number): void {
    this.request.bytes += bytes;
    this.permit.carried(bytes);
  }

  private unblock(): void {
    if (!this.isBlocked) return;
    this.permit.readerBlocked((this.isBlocked = false));
    this.roundTrip?.resume();
  }

  private exchangeClosed(): void {
    const { roundTrip, request } = this;
    this.buffer.discard();
    if (roundTrip === undefined || this.tunnel) return;
    if (request.status !== undefined && request.info.lifetime !== 'short') {
      roundTrip.abort();
      return;
    }
    // The server works on for a while whatever we do, and cutting it off costs a new connection.
    // So the request keeps its seat for a moment, and its response is dropped. One that is still unsent
    // does too: it has started a TLS handshake, and only seats bound the number of those.
    this.abandonment = setTimeout(() => roundTrip.abort(), this.limits.abandonedMs);
    this.unblock();
  }
}
