import type { Admission } from '../admission/admission.ts';
import type { Identifier, Identity } from '../identity/identifier.ts';
import { parseRequest } from '../kube/parse-request.ts';
import type { RequestInfo } from '../kube/request-info.ts';
import type { Refusal } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import { jitteredRetrySeconds, refuse, type Exchange } from '../relay/exchange.ts';
import { forwardedHeaders } from '../relay/headers.ts';
import type { Limits } from '../relay/limits.ts';
import { Relay } from '../relay/relay.ts';
import { ReplyBuffers } from '../relay/reply-buffer.ts';
import { streamedBody, UNREAD_BODY_BYTES, Uploads } from '../relay/uploads.ts';
import type { UpstreamRequest } from '../relay/upstream.ts';
import type { Upstreams } from '../relay/upstreams.ts';
import type { Log } from '../telemetry/log.ts';
import type { Tallies } from '../telemetry/tally.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { Client } from './connections.ts';
import { headBytesOf, headMemoryOf, headTooLarge } from './head-limits.ts';
import { Visit, reasonOf } from './visit.ts';

export interface ProxyParts {
  readonly identifier: Pick<Identifier, 'identify'>;
  readonly tenancy: Tenancy;
  readonly admission: Admission;
  readonly upstreams: Upstreams;
  readonly tallies: Tallies;
  readonly limits: Limits;
  readonly log: Log;
}

const FAILURE_LOG_INTERVAL_MS = 10_000;
const FOLLOWS_LOG = /[?&]follow=(true|1)(&|$)/;
/** Stands in for a request that cannot be read, so that its refusal still has a payer. */
const ROOT_REQUEST = parseRequest('GET', '/') as RequestInfo;

/** undici would hand over the connection whatever the answer, with any credential that it carries. */
const NO_CONNECT: Refusal = {
  code: 400,
  message:
    'Evenkeel does not take CONNECT. Use it as the server of a kubeconfig, not as its proxy-url.',
};

/** Takes every request, upgrades included, through the five phases. */
export class Proxy {
  private readonly uploads: Uploads;
  private readonly replyBuffers: ReplyBuffers;
  /** The watches, followed logs and tunnels: what a shutdown cannot wait out. */
  private readonly endlessRelays = new Set<Relay>();
  private isShuttingDown = false;
  private failureLoggedAtMs = -Infinity;

  constructor(private readonly parts: ProxyParts) {
    this.uploads = new Uploads(parts.limits);
    this.replyBuffers = new ReplyBuffers(parts.limits);
  }

  /** Callbacks and not promises: a request that need not wait reaches the server in this tick. */
  handle(exchange: Exchange, client: Client): void {
    const { identifier, tenancy, admission, upstreams, tallies, limits } = this.parts;
    const headBytes = headBytesOf(exchange);
    if (headBytes > limits.headBytes || exchange.rawHeaders.length > 2 * limits.headerLines) {
      this.refuseStranger(exchange, client, headTooLarge(limits));
      return;
    }

    if (exchange.method === 'CONNECT') {
      this.refuseStranger(exchange, client, NO_CONNECT);
      return;
    }

    // Identify: who calls?
    const headMemory = headMemoryOf(exchange, headBytes);
    const heldBytes = headMemory + Math.min(exchange.bodyLength ?? Infinity, UNREAD_BODY_BYTES);
    const question = { peer: client.peer, rawHeaders: exchange.rawHeaders, heldBytes };
    identifier.identify(question, (identity) => {
      if (exchange.isClosed) return;
      if ('code' in identity) {
        this.refuseStranger(exchange, client, identity);
        return;
      }
      const { caller, impersonated } = identity;

      // Classify: what is asked, and who pays?
      const request = parseRequest(exchange.method, exchange.target);
      const payer = this.payerFor(identity, 'code' in request ? ROOT_REQUEST : request);
      const visit = new Visit(exchange, payer, tallies.of(payer.tenant.name));
      if ('code' in request) {
        visit.refuse(request);
        return;
      }

      // Admit: take in the body, then wait for a seat.
      const bodyLength = streamsItsBody(request) ? 0 : exchange.bodyLength;
      visit.readBody(this.uploads, headMemory, bodyLength, (body) => {
        visit.waitForSeat(admission, { payer, request, bodyBytes: body.length }, (ticket) => {
          const isEndless = neverEnds(exchange, request);
          if (isEndless && this.isShuttingDown) {
            visit.refuse(shuttingDown());
            return;
          }

          // Relay: stream it through.
          const answered = (status: number): void => {
            if (caller) tenancy.noteAnswer(caller, impersonated, request, status);
            if (status === 401 && identity.headersAsProxy) upstreams.credential.noteRejected();
            if (request.lifetime !== 'short') visit.endExecution();
          };
          const listener = visit.dispatch(ticket, answered, (outcome, error) => {
            // Settle: free the seat, charge, count.
            visit.settle(outcome);
            if (isEndless) this.endlessRelays.delete(relay);
            if (error) this.logFailure(error);
          });
          const order = {
            exchange,
            payer,
            request: upstreamRequest(exchange, client, identity, request, body),
            upstream: identity.headersAsProxy ? upstreams.asProxy : upstreams.asCaller,
            ownHeaders: visit.ownHeaders,
          };
          const relay: Relay = new Relay(order, listener, this.replyBuffers, limits);
          if (isEndless) this.endlessRelays.add(relay);
          relay.start();
        });
      });
    });
  }

  /** Starts no more endless replies, and gives those that are still open, oldest first. */
  closeToEndless(): ReadonlySet<Relay> {
    this.isShuttingDown = true;
    return this.endlessRelays;
  }

  stop(): void {
    this.replyBuffers.stop();
  }

  private payerFor({ caller, impersonated }: Identity, request: RequestInfo): Payer {
    const { tenancy } = this.parts;
    return caller ? tenancy.payerFor(caller, impersonated, request) : tenancy.unidentifiedPayer;
  }

  private refuseStranger(exchange: Exchange, client: Client, refusal: Refusal): void {
    const { tallies, tenancy } = this.parts;
    const reason = refusal.code === 429 ? 'too-many-reviews' : reasonOf(refusal);
    tallies.of(tenancy.unidentifiedPayer.tenant.name).reject(reason);
    if (client.peer.shouldReconnect) client.connection.retire();
    refuse(exchange, refusal);
  }

  private logFailure(error: Error): void {
    const nowMs = performance.now();
    if (nowMs - this.failureLoggedAtMs < FAILURE_LOG_INTERVAL_MS) return;
    this.failureLoggedAtMs = nowMs;
    this.parts.log.warn({ cause: error.message }, 'the API server gave a request no whole reply');
  }
}

function upstreamRequest(
  exchange: Exchange,
  { connection }: Client,
  { caller, headersAsProxy }: Identity,
  request: RequestInfo,
  body: Buffer,
): UpstreamRequest {
  const { method, target, bodyLength, upgrade } = exchange;
  const { lifetime } = request;
  const isStreamed = bodyLength !== 0 && streamsItsBody(request);
  const headers = forwardedHeaders(exchange.rawHeaders, connection.address);
  if (isStreamed && bodyLength !== undefined) headers.push('content-length', String(bodyLength));
  const isPlainWatch = lifetime === 'watch' && method === 'GET' && !upgrade && bodyLength === 0;
  return {
    method,
    target,
    lifetime,
    headers: headersAsProxy?.(headers) ?? headers,
    body: isStreamed ? streamedBody(exchange) : body,
    upgrade: upgrade?.protocol,
    mayShareConnection:
      isPlainWatch && caller !== undefined && !caller.groups.includes('system:unauthenticated'),
  };
}

/** What goes to a pod, service or node may be of any size, and may answer as it reads. */
function streamsItsBody({ verb, subresource }: RequestInfo): boolean {
  return verb === 'proxy' || subresource === 'proxy';
}

function neverEnds({ upgrade, target }: Exchange, request: RequestInfo): boolean {
  if (request.lifetime !== 'stream') return request.lifetime === 'watch';
  return upgrade !== undefined || (request.subresource === 'log' && FOLLOWS_LOG.test(target));
}

function shuttingDown(): Refusal {
  return {
    code: 503,
    message: 'Evenkeel is shutting down and starts no more watches or streams. Try again shortly.',
    retryAfterSeconds: jitteredRetrySeconds(),
  };
}
