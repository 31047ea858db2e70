import type { Outcome } from '../admission/admission-request.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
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
import { retriableForWatch } from './watch/unavailable.ts';

const FAILURE_LOG_INTERVAL_MS = 10_000;

export interface ForwardParts {
  readonly servers: ServerSet;
  readonly tenancy: Tenancy;
  readonly brakes: Brakes;
  readonly recorder: Recorder;
  readonly limits: Limits;
  readonly log: Log;
}

/** The fourth phase: sends a seated request to the API server, and its response to the client. */
export class Forwarder {
  /** The watches, streams and tunnels, oldest first. */
  readonly longRunning = new Map<ClassifiedRequest, Relay>();
  readonly buffers: ResponseBuffers;
  isShuttingDown = false;
  private readonly mayLog = atMostEvery(FAILURE_LOG_INTERVAL_MS);

  constructor(
    private readonly parts: ForwardParts,
    private readonly bodies: RequestBodies,
  ) {
    this.buffers = new ResponseBuffers(parts.limits, parts.servers.watchWindow);
    parts.brakes.onChange(() => {
      for (const [request, relay] of this.longRunning)
        if (parts.brakes.ends(request, request.info)) relay.end();
    });
  }

  async forward(request: ClassifiedRequest, permit: Permit): Promise<Outcome> {
    const { servers, recorder, limits, log } = this.parts;
    const relay = new Relay(request, permit, this.buffers, limits, () => this.responded(request));
    if (relay.mayNeverEnd && this.isShuttingDown) {
      throw unavailable('Evenkeel is shutting down and starts no more watches or streams.');
    }
    const sent = upstreamRequest(request, permit.width, limits.serverSilenceMs);
    const isLongRunning = request.info.lifetime !== 'short' || relay.mayNeverEnd;
    recorder.dispatched(request, permit);
    if (isLongRunning) this.longRunning.set(request, relay);
    try {
      const failure = await relay.run(servers, sent);
      if (failure === undefined) return relay.wasAbandoned ? 'aborted' : 'completed';
      const { error, wasSent } = failure;
      if (this.mayLog())
        log.warn({ cause: error.message }, 'the API server gave a request no whole response');

      if (request.status !== undefined) await relay.breakOff();
      else {
        const rejection = retriableForWatch(
          statusForFailure(error, wasSent, sent),
          request.exchange,
        );
        request.status = rejection.code;
        sendStatus(request.exchange, rejection, request.ownHeaders);
      }
      return 'failed';
    } finally {
      if (isLongRunning) this.longRunning.delete(request);
    }
  }

  private responded(request: ClassifiedRequest): void {
    const { tenancy, servers, recorder } = this.parts;
    const { identity, info, status = 0 } = request;
    // A body stays in memory for as long as its request lasts, be that a watch.
    if (request.body.bytes.length === 0) this.bodies.release(request);
    if (identity.caller) tenancy.noteAnswer(identity.caller, identity.impersonated, info, status);
    if (status === 401 && identity.headersAsProxy) servers.credential.noteRejected();
    if (info.lifetime !== 'short' || status === 101) recorder.served(request);
  }
}
