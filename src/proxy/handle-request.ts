import type { Admission } from '../admission/admission.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import { userAgentText } from '../auth/credential-headers.ts';
import type { Authenticator, Identity, AuthRequest } from '../auth/authenticator.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Rejection } from '../kube/status.ts';
import { ROUTE_PREFIX } from '../operator/route-prefix.ts';
import type { OperatorRoutes } from '../operator/routes.ts';
import { jitteredRetrySeconds, refuse, type Exchange } from '../http/exchange.ts';
import type { Limits } from '../http/limits.ts';
import { Relay } from './forward.ts';
import { ResponseBuffers } from './buffering/response-buffer.ts';
import { UNREAD_BODY_BYTES, Uploads } from './buffering/request-bodies.ts';
import type { Upstreams } from '../upstream/upstreams.ts';
import type { Log } from '../telemetry/log.ts';
import type { Tallies } from '../telemetry/tenant-metrics.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { Client } from '../server/connections.ts';
import { headBytesOf, headMemoryOf, headTooLarge } from '../server/head-limits.ts';
import { neverEnds, streamsItsBody, upstreamRequest } from './upstream-request.ts';
import { Visit, reasonOf, type Call, type VisitParts } from './request-context.ts';

export interface ProxyParts {
  readonly authenticator: Pick<Authenticator, 'authenticate'>;
  readonly tenancy: Tenancy;
  readonly admission: Admission;
  readonly upstreams: Upstreams;
  readonly tallies: Tallies;
  readonly controls: VisitParts & {
    readonly brakes: Brakes;
    readonly routes: Pick<OperatorRoutes, 'handle'>;
  };
  readonly limits: Limits;
  readonly log: Log;
}

const FAILURE_LOG_INTERVAL_MS = 10_000;
/** Stands in for a request that cannot be read, so that its rejection still has a payer. */
const ROOT_REQUEST = parseRequest('GET', '/') as RequestInfo;

/** undici would hand over the connection whatever the answer, with any credential that it carries. */
const NO_CONNECT: Rejection = {
  code: 400,
  message:
    'Evenkeel does not take CONNECT. Use it as the server of a kubeconfig, not as its proxy-url.',
};

/** Takes every request, upgrades included, through the five phases. */
export class Proxy {
  private readonly uploads: Uploads;
  private readonly responseBuffers: ResponseBuffers;
  /** The watches, followed logs and tunnels: what a shutdown cannot wait out. */
  private readonly endlessRelays = new Set<Relay>();
  private isShuttingDown = false;
  private failureLoggedAtMs = -Infinity;

  constructor(private readonly parts: ProxyParts) {
    this.uploads = new Uploads(parts.limits);
    this.responseBuffers = new ResponseBuffers(parts.limits);
  }

  /** Callbacks and not promises: a request that need not wait reaches the server in this tick. */
  handle(exchange: Exchange, client: Client): void {
    const { authenticator, tenancy, admission, upstreams, tallies, controls, limits } = this.parts;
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
    const authRequest = { client: client.client, rawHeaders: exchange.rawHeaders, heldBytes };
    if (exchange.target.startsWith(ROUTE_PREFIX)) {
      controls.routes.handle(exchange, authRequest);
      return;
    }
    authenticator.authenticate(authRequest, (identity) => {
      if (exchange.isClosed) return;
      if ('code' in identity) {
        this.refuseStranger(exchange, client, identity);
        return;
      }
      const { caller, impersonated } = identity;

      // Classify: what is asked, and who pays?
      const request = parseRequest(exchange.method, exchange.target);
      const call = this.callOf(
        exchange,
        authRequest,
        identity,
        'code' in request ? ROOT_REQUEST : request,
      );
      const { payer } = call;
      const visit = new Visit(call, tallies.of(payer.tenant.name), controls);
      if ('code' in request) {
        visit.refuse(request);
        return;
      }

      // Admit: pass the brakes, take in the body, then wait for a seat.
      const braked = controls.brakes.rejectionFor(call, request);
      if (braked) {
        visit.refuse(braked, 'brake');
        return;
      }
      const bodyLength = streamsItsBody(request) ? 0 : exchange.bodyLength;
      visit.readBody(this.uploads, headMemory, bodyLength, (body) => {
        visit.waitForSeat(admission, body.length, (permit) => {
          const blocked = controls.brakes.blockOf(call, request);
          if (blocked) {
            visit.refuse(blocked, 'brake');
            return;
          }
          const isEndless = neverEnds(exchange, request);
          if (isEndless && this.isShuttingDown) {
            visit.refuse(shuttingDown());
            return;
          }

          // Relay: stream it through.
          const answered = (status: number): void => {
            if (caller) tenancy.noteAnswer(caller, impersonated, request, status);
            if (status === 401 && identity.headersAsProxy) upstreams.credential.noteRejected();
          };
          const listener = visit.dispatch(permit, answered, (outcome, error) => {
            // Settle: free the seat, charge, count.
            visit.release(outcome);
            if (isEndless) this.endlessRelays.delete(relay);
            if (error) this.logFailure(error);
          });
          const order = {
            exchange,
            payer,
            request: upstreamRequest(exchange, client, identity, request, body),
            upstream: identity.headersAsProxy ? upstreams.asProxy : upstreams.asCaller,
            seats: permit.width,
            ownHeaders: visit.ownHeaders,
          };
          const relay: Relay = new Relay(order, listener, this.responseBuffers, limits);
          if (isEndless) this.endlessRelays.add(relay);
          relay.start();
        });
      });
    });
  }

  /** Starts no more endless responses, and gives those that are still open, oldest first. */
  closeToEndless(): ReadonlySet<Relay> {
    this.isShuttingDown = true;
    return this.endlessRelays;
  }

  stop(): void {
    this.responseBuffers.stop();
  }

  private callOf(
    exchange: Exchange,
    authRequest: AuthRequest,
    { caller, impersonated }: Identity,
    request: RequestInfo,
  ): Call {
    const { tenancy } = this.parts;
    return {
      exchange,
      authRequest,
      request,
      payer: caller ? tenancy.payerFor(caller, impersonated, request) : tenancy.unidentifiedPayer,
      caller: caller?.username ?? '',
      impersonated: impersonated?.username,
      userAgent: userAgentText(exchange.rawHeaders),
    };
  }

  private refuseStranger(exchange: Exchange, client: Client, rejection: Rejection): void {
    const { tallies, tenancy, controls } = this.parts;
    const reason = rejection.code === 429 ? 'too-many-reviews' : reasonOf(rejection);
    tallies.of(tenancy.unidentifiedPayer.tenant.name).reject(reason);
    controls.accessLog?.record({
      method: exchange.method,
      target: exchange.target,
      sourceIP: client.client.address,
      userAgent: userAgentText(exchange.rawHeaders),
      outcome: 'refused',
      code: rejection.code,
      reason,
    });
    if (client.client.shouldReconnect) client.connection.retire();
    refuse(exchange, rejection);
  }

  private logFailure(error: Error): void {
    const nowMs = performance.now();
    if (nowMs - this.failureLoggedAtMs < FAILURE_LOG_INTERVAL_MS) return;
    this.failureLoggedAtMs = nowMs;
    this.parts.log.warn({ cause: error.message }, 'the API server gave a request no whole reply');
  }
}

function shuttingDown(): Rejection {
  return {
    code: 503,
    message: 'Evenkeel is shutting down and starts no more watches or streams. Try again shortly.',
    retryAfterSeconds: jitteredRetrySeconds(),
  };
}
