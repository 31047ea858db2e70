import type { Duplex } from 'node:stream';
import type { Payer } from '../policy/tenant.ts';
import { eventBoundaryFor } from './watch/event-boundary.ts';
import { refuse, type Exchange, type HeaderLines } from '../http/exchange.ts';
import { isRepeatable, isTimeout, rejectionForFailure } from './failure.ts';
import { readResponseHead } from '../http/headers.ts';
import type { Limits } from '../http/limits.ts';
import { ResponseBuffer, type ResponseBuffers } from './buffering/response-buffer.ts';
import type { ResponseHandler } from '../upstream/reply-handler.ts';
import { openTunnel } from './tunnel.ts';
import type { UpstreamRequest } from '../upstream/pools/connection-pool.ts';
import type { Route } from '../upstream/upstreams.ts';
import { GracefulClose } from './watch/graceful-close.ts';

const ABANDONED = new Error('nobody waits for the reply');

export interface RelayListener {
  responseStarted(status: number, isCompressed: boolean, lines: HeaderLines): void;
  carried(bytes: number): void;
  readerBlocked(isBlocked: boolean): void;
  /** Runs once, when the server is done with the request. The client may still be reading. */
  finished(outcome: 'completed' | 'failed' | 'aborted', error?: Error): void;
}

export interface RelayOrder {
  readonly exchange: Exchange;
  readonly request: UpstreamRequest;
  readonly upstream: Route;
  readonly seats: number;
  readonly payer: Payer;
  /** The proxy's own lines for the response. */
  readonly ownHeaders: HeaderLines;
}

/** Sends one seated request to the server and its response to the client. */
export class Relay implements ResponseHandler {
  private readonly exchange: Exchange;
  private readonly response: ResponseBuffer;
  private phase: 'unsent' | 'sent' | 'replying' | 'finished' = 'unsent';
  private wasResent = false;
  private isBlocked = false;
  private ending: GracefulClose | undefined;
  private abort: ((error: Error) => void) | undefined;
  private resume: (() => void) | undefined;
  private endTunnel: (() => void) | undefined;
  private abandonment: NodeJS.Timeout | undefined;

  constructor(
    private readonly order: RelayOrder,
    private readonly listener: RelayListener,
    buffers: ResponseBuffers,
    private readonly limits: Limits,
  ) {
    this.exchange = order.exchange;
    this.response = new ResponseBuffer(
      buffers,
      order.exchange,
      order.payer,
      order.request.lifetime,
      this,
    );
  }

  start(): void {
    this.exchange.onClose = this.exchangeClosed.bind(this);
    this.order.upstream.send(this.order.request, this, this.order.seats);
  }

  get isWatch(): boolean {
    return this.order.request.lifetime === 'watch';
  }

  /** Ends an long-running response if it is between two events. Call it at intervals until it finishes. */
  closeGracefully(): void {
    if (this.endTunnel !== undefined) {
      this.endTunnel();
    } else if (this.phase === 'replying' && !this.isBlocked && this.ending?.mayEndNow()) {
      this.endEarly();
    }
  }

  onConnect(abort: (error: Error) => void): void {
    // Throwing keeps the connection, which `abort` would close.
    if (this.exchange.isClosed || this.phase === 'finished') throw ABANDONED;
    if (this.phase === 'unsent') this.phase = 'sent';
    this.abort = abort;
  }

  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean {
    if (status < 200 || this.phase === 'finished') return true;
    this.resume = resume;
    // A watch has moved to another server before its first event, and the client has its head.
    if (this.phase === 'replying') return true;
    const { lines, isCompressed } = readResponseHead(rawHeaders);
    const isShort = this.order.request.lifetime === 'short';
    if (!this.exchange.isClosed) {
      lines.push(...this.order.ownHeaders);
      this.exchange.writeHead(status, lines, !isShort);
    }
    if (!isShort)
      this.ending = new GracefulClose(eventBoundaryFor(lines, isCompressed), this.isWatch);
    this.phase = 'replying';
    this.listener.responseStarted(status, isCompressed, lines);
    return true;
  }

  onData(chunk: Buffer): boolean {
    if (this.phase === 'finished') return true;
    this.listener.carried(chunk.length);
    if (this.exchange.isClosed) return true;
    const finalBytes = this.ending?.finalBytesOf(chunk);
    if (finalBytes !== undefined) {
      this.response.push(chunk.subarray(0, finalBytes));
      this.endEarly();
      return true;
    }
    if (this.response.push(chunk)) return true;
    if (!this.isBlocked) this.listener.readerBlocked(true);
    this.isBlocked = true;
    return false;
  }

  responseHasRoom(): void {
    if (!this.isBlocked || this.phase === 'finished') return;
    this.isBlocked = false;
    this.listener.readerBlocked(false);
    this.resume?.();
  }

  onUpgrade(status: number, rawHeaders: (Buffer | string)[] | null, server: Duplex): void {
    const { upgrade } = this.exchange;
    if (upgrade === undefined || status !== 101 || this.exchange.isClosed) {
      server.on('error', () => undefined).destroy();
      this.onError(new Error('the server switched protocols unasked'));
      return;
    }
    const { lines, protocol } = readResponseHead(rawHeaders ?? []);
    lines.push('Connection', 'Upgrade', 'Upgrade', protocol, ...this.order.ownHeaders);
    this.phase = 'replying';
    this.exchange.onClose = undefined;
    this.listener.responseStarted(status, false, lines);
    this.endTunnel = openTunnel(upgrade.accept(lines), server, {
      carried: (bytes) => this.listener.carried(bytes),
      closed: () => this.finish('completed'),
    });
  }

  onComplete(): void {
    if (this.phase === 'finished') return;
    if (this.phase !== 'replying') {
      this.onError(new Error('the reply had no head'));
      return;
    }
    // Freeing the seat first lets the next request reach the server sooner.
    this.finish(this.exchange.isClosed ? 'aborted' : 'completed');
    this.response.end();
  }

  onError(error: Error): void {
    const { phase, exchange } = this;
    if (phase === 'finished') return;
    if (exchange.isClosed) {
      this.finish('aborted');
      return;
    }
    const { request, upstream, ownHeaders } = this.order;
    const isRead = isRepeatable(request);
    if (phase === 'sent' && isRead && !this.wasResent && !isTimeout(error)) {
      this.wasResent = true;
      this.phase = 'unsent';
      upstream.send({ ...request, mayShareConnection: false }, this, this.order.seats);
      return;
    }
    this.finish('failed', error);
    if (phase !== 'replying') {
      refuse(exchange, rejectionForFailure(error, phase === 'sent', isRead), ownHeaders);
    } else if (upstream.isBalanced && this.ending?.isResumable) {
      // After an error, every informer of the lost server would list again at those that are left.
      this.response.end();
    } else {
      exchange.cut();
    }
  }

  private exchangeClosed(): void {
    this.response.discard();
    if (this.phase === 'finished') return;
    const isStreaming = this.phase === 'replying' && this.order.request.lifetime !== 'short';
    if (isStreaming) {
      this.stop('aborted');
      return;
    }
    // The server works on for a while whatever we do, and cutting it off costs a new connection.
    // So the request keeps its seat for a moment, and its response is dropped. One that is still unsent
    // does too: it has started a TLS handshake, and only seats bound the number of those.
    this.abandonment = setTimeout(() => this.stop('aborted'), this.limits.abandonedMs);
    this.responseHasRoom();
  }

  private endEarly(): void {
    this.stop('completed');
    this.response.end();
  }

  private stop(outcome: 'completed' | 'aborted'): void {
    const isUnderWay = this.phase !== 'unsent';
    this.finish(outcome);
    if (isUnderWay) this.abort?.(ABANDONED);
  }

  private finish(outcome: 'completed' | 'failed' | 'aborted', error?: Error): void {
    if (this.phase === 'finished') return;
    this.phase = 'finished';
    clearTimeout(this.abandonment);
    this.listener.finished(outcome, error);
  }
}
