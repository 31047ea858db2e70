import type { Outcome } from '../admission/admission-request.ts';
import type { Permit } from '../admission/permit.ts';
import type { Identity } from '../auth/client-state.ts';
import { CLOSED } from '../http/exchange.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import { badRequest, orThrow, Rejection } from '../kube/status.ts';
import { race } from '../util/signal.ts';
import { RequestBodies } from './buffering/request-bodies.ts';
import { Forwarder, type ForwardParts } from './forward.ts';
import { LateIdentity, type LateIdentityParts } from './late-identity.ts';
import type { ClassifiedRequest, RequestContext } from './request-context.ts';

export type ProxyParts = ForwardParts & LateIdentityParts;

/** Stands in for a request that cannot be read, so that its rejection still has a payer. */
const ROOT_REQUEST = orThrow(parseRequest('GET', '/'));
/** undici would hand over the connection whatever the answer, with any credential that it carries. */
const NO_CONNECT = badRequest(
  'Evenkeel does not take CONNECT. Use it as the server of a kubeconfig, not as its proxy-url.',
);

/** Takes every request, upgrades included, through the five phases. */
export class Proxy {
  readonly forwarder: Forwarder;
  private readonly bodies: RequestBodies;
  private readonly late: LateIdentity;

  constructor(private readonly parts: ProxyParts) {
    this.bodies = new RequestBodies(parts.limits);
    this.forwarder = new Forwarder(parts, this.bodies);
    this.late = new LateIdentity(parts, this.forwarder);
  }

  /** Never rejects: a bug is a 500 for this request, and touches no other. */
  async handle(request: RequestContext): Promise<void> {
    let outcome: Outcome = 'aborted';
    try {
      const identity = await this.authenticate(request);
      const classified = this.classify(request, identity);
      const permit = await this.admit(classified);
      outcome = await this.forwarder.forward(classified, permit);
    } catch (error) {
      outcome = this.parts.responder.respond(request, error);
    } finally {
      this.release(request, outcome);
    }
  }

  /** Who calls? */
  private authenticate(request: RequestContext): Promise<Identity> {
    request.checkHead(this.parts.limits);
    if (request.exchange.method === 'CONNECT') throw NO_CONNECT;
    return this.parts.authenticator.authenticate(request);
  }

  /** What is asked, and who pays? */
  private classify(request: RequestContext, identity: Identity): ClassifiedRequest {
    const { exchange } = request;
    if (exchange.isClosed) throw CLOSED;
    const parsed = parseRequest(exchange.method, exchange.target);
    const info = parsed instanceof Rejection ? ROOT_REQUEST : parsed;
    const classified = request.classify(info, identity, this.parts.tenancy);
    orThrow(parsed);
    return classified;
  }

  /** Passes the brakes, takes in the body, and waits for a seat. */
  private async admit(request: ClassifiedRequest): Promise<Permit> {
    const { brakes } = this.parts;
    const { caller, lookup } = request.identity;
    orThrow(brakes.rejectionFor(request, request.info));
    request.body = await this.bodies.read(request);
    const queue = (): Promise<Permit> => this.queue(request);
    const permit = await (caller && !lookup ? queue() : this.late.seat(request, queue));
    orThrow(brakes.blockOf(request, request.info));
    return permit;
  }

  private queue(request: ClassifiedRequest): Promise<Permit> {
    const { admission, recorder } = this.parts;
    const { payer, info, userAgent, body, exchange } = request;
    const asksToUpgrade = exchange.upgrade !== undefined;
    const attributes = {
      payer,
      request: info,
      bodyBytes: body.bytes.length,
      userAgent,
      asksToUpgrade,
    };
    const charged = (): void => recorder.charged(request);
    const seat = new Promise<Permit>((seated, refused) => {
      request.permit = admission.admit(attributes, { seated, refused, charged });
    });
    return race(seat, exchange.signal);
  }

  /** The one exit: frees the seat and the memory, and counts the request. */
  private release(request: RequestContext, outcome: Outcome): void {
    for (const step of [
      () => request.permit?.release(outcome),
      () => request.isClassified() && this.bodies.release(request),
      () => this.parts.recorder.finished(request, outcome),
    ]) {
      try {
        step();
      } catch (bug) {
        this.parts.responder.logBug(bug);
      }
    }
  }
}
