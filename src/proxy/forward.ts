import type { Outcome } from '../admission/admission-request.ts';
import type { Permit } from '../admission/permit.ts';
import { sendStatus } from '../http/exchange.ts';
import type { Limits } from '../http/limits.ts';
import { unavailable } from '../kube/status.ts';
import { atMostEvery, type Log } from '../telemetry/log.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { statusForFailure } from '../upstream/resend.ts';
import type { ServerSet } from '../upstream/servers/server-set.ts';
import type { RequestBodies } from './buffering/request-bodies.ts';
import { ResponseBuffers } from './buffering/response-buffer.ts';
import type { Recorder } from './recorder.ts';
import { Relay } from './relay.ts';
import type { ClassifiedRequest } from './request-context.ts';
import { upstreamRequest } from './upstream-request.ts';

const FAILURE_LOG_INTERVAL_MS = 10_000;
const FOLLOWS_LOG = /[?&]follow=(true|1)(&|$)/;

export interface ForwardParts {
  readonly servers: ServerSet;
  readonly tenancy: Tenancy;
  readonly recorder: Recorder;
  readonly limits: Limits;
  readonly log: Log;
}

/** The fourth phase: sends a seated request to the API server, and its response to the client. */
export class Forwarder {
  /** The watches, followed logs and tunnels, oldest first: what a shutdown cannot wait out. */
  readonly longRunning = new Set<Relay>();
  readonly buffers: ResponseBuffers;
  isShuttingDown = false;
  private readonly mayLog = atMostEvery(FAILURE_LOG_INTERVAL_MS);

  constructor(
    private readonly parts: ForwardParts,
    private readonly bodies: RequestBodies,
  ) {
    this.buffers = new ResponseBuffers(parts.limits);
  }

  async forward(request: ClassifiedRequest, permit: Permit): Promise<Outcome> {
    const { servers, recorder, limits, log } = this.parts;
    const isLongRunning = neverEnds(request);
    if (isLongRunning && this.isShuttingDown) {
      throw unavailable('Evenkeel is shutting down and starts no more watches or streams.');
    }
    const sent = upstreamRequest(request, permit.width, limits.serverSilenceMs);
    const relay = new Relay(request, permit, this.buffers, limits, () => this.responded(request));
    recorder.dispatched(request, permit);
    if (isLongRunning) this.longRunning.add(relay);
    try {
      const failure = await relay.run(servers, sent);
      if (failure === undefined) return relay.wasAbandoned ? 'aborted' : 'completed';
      const { error, wasSent } = failure;
      if (this.mayLog())
        log.warn({ cause: error.message }, 'the API server gave a request no whole response');
      // After an error, every informer of a lost server would list again at those that are left.
      if (request.status !== undefined) relay.breakOff(servers.isBalanced);
      else {
        const rejection = statusForFailure(error, wasSent, sent);
        request.status = rejection.code;
        sendStatus(request.exchange, rejection, request.ownHeaders);
      }
      return 'failed';
    } finally {
      if (isLongRunning) this.longRunning.delete(relay);
    }
  }

  private responded(request: ClassifiedRequest): void {
    const { tenancy, servers, recorder } = this.parts;
    const { identity, info, status = 0 } = request;
    // A body stays in memory for as long as its request lasts, be that a watch.
    if (request.body.length === 0) this.bodies.release(request);
    if (identity.caller) tenancy.noteAnswer(identity.caller, identity.impersonated, info, status);
    if (status === 401 && identity.headersAsProxy) servers.credential.noteRejected();
    if (info.lifetime !== 'short') recorder.served(request);
  }
}

function neverEnds({ exchange, info }: ClassifiedRequest): boolean {
  if (info.lifetime !== 'stream') return info.lifetime === 'watch';
  const isFollowedLog = info.subresource === 'log' && FOLLOWS_LOG.test(exchange.target);
  return exchange.upgrade !== undefined || isFollowedLog;
}
