import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Admission } from '../admission/admission.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import type { Permit } from '../admission/permit.ts';
import type { Authenticator } from '../auth/authenticator.ts';
import type { Identity } from '../auth/client-state.ts';
import { orThrow, type Rejection } from '../kube/status.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { ignore } from '../util/errors.ts';
import { pause } from '../util/signal.ts';
import type { ErrorResponder } from './error-responder.ts';
import type { Forwarder } from './forward.ts';
import type { Recorder } from './recorder.ts';
import type { ClassifiedRequest } from './request-context.ts';

/** A lookup that fails is made again for as long as its request stays open. */
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 30_000;

export interface LateIdentityParts {
  readonly authenticator: Pick<Authenticator, 'authenticate'>;
  readonly tenancy: Tenancy;
  readonly admission: Admission;
  readonly brakes: Brakes;
  readonly recorder: Recorder;
  readonly responder: ErrorResponder;
}

/** Hands a request that went on unidentified to its real tenant, once the lookup of its token ends. */
export class LateIdentity {
  constructor(
    private readonly parts: LateIdentityParts,
    private readonly forwarder: Forwarder,
  ) {}

  /** A request that still waits then starts over in its tenant's queue. */
  async seat(request: ClassifiedRequest, queue: () => Promise<Permit>): Promise<Permit> {
    const lookup = request.identity.lookup ?? Promise.resolve(request.identity);
    const seat = queue();
    const identity = await Promise.race([lookup, seat.then(ignore)]);
    if (identity?.caller === undefined) {
      this.charge(request, lookup, await seat).catch((bug: unknown) =>
        this.parts.responder.logBug(bug),
      );
      return seat;
    }
    request.permit?.release('aborted');
    orThrow(this.identify(request, identity));
    return queue();
  }

  /** A short request cannot be called back. A long-running one ends if its tenant could not have opened it. */
  private async charge(
    request: ClassifiedRequest,
    lookup: Promise<Identity>,
    permit: Permit,
  ): Promise<void> {
    const { authenticator, admission, recorder } = this.parts;
    const { longRunning } = this.forwarder;
    // By the next turn the request has been forwarded.
    let [identity] = await Promise.all([lookup, nextTurn()]);
    for (let pauseMs = FIRST_RETRY_MS; identity.caller === undefined; pauseMs *= 2) {
      if (identity.isDenied || !longRunning.has(request)) return;
      await pause(Math.min(pauseMs, MAX_RETRY_MS), request.exchange.signal);
      if (request.exchange.isClosed) return;
      const soFar = await authenticator.authenticate(request);
      identity = await (soFar.lookup ?? soFar);
    }
    const brake = this.identify(request, identity);
    const isWithinLimits = admission.reassign(permit, request.payer);
    recorder.reassigned(request);
    if (brake || !isWithinLimits) longRunning.get(request)?.end();
  }

  /** Gives the rejection of any brake that holds the caller. */
  private identify(request: ClassifiedRequest, identity: Identity): Rejection | undefined {
    const { tenancy, brakes } = this.parts;
    request.classify(request.info, identity, tenancy);
    return brakes.rejectionFor(request, request.info);
  }
}
