import type { Admission } from '../../../src/admission/admission.ts';
import type { AdmissionListener, Permit } from '../../../src/admission/permit.ts';
import type { Rejection } from '../../../src/kube/status.ts';
import type { Payer } from '../../../src/policy/tenant.ts';
import type { Clock } from '../../../src/util/clock.ts';
import type { ModelRequest } from './model-requests.ts';
import type { ModelServer } from './model-server.ts';

const ABANDONED_GRACE_MS = 500;
/** What the proxy and the sockets take of a response before a slow reader holds it up. */
const RUN_AHEAD_BYTES = 256 * 1024;

export interface Route {
  readonly clock: Clock;
  readonly admission: Admission;
  readonly server: ModelServer;
}

export interface Caller {
  readonly readBytesPerSecond?: number | undefined;
  served(): void;
  refused(pauseMs: number): void;
}

/** One request's way to the model server and back: what the relay does in the real proxy. */
export class ModelExchange implements AdmissionListener {
  permit: Permit | undefined;
  private isSent = false;
  private hasCallerLeft = false;

  /** Without a payer it goes straight to the server. */
  constructor(
    private readonly route: Route,
    private readonly request: ModelRequest,
    private readonly payer: Payer | undefined,
    private readonly caller: Caller,
  ) {}

  start(): void {
    const { payer, request } = this;
    if (payer === undefined) this.seated(undefined);
    else {
      const attributes = {
        payer,
        request: request.info,
        bodyBytes: 0,
        userAgent: 'evenkeel-bench',
      };
      this.permit = this.route.admission.admit(attributes, this);
    }
  }

  seated(permit: Permit | undefined): void {
    const { webhookMs, cpuMs, etcdMs, isWrite } = this.request;
    this.permit = permit;
    this.isSent = true;
    const hook = webhookMs > 0 ? (resume: () => void) => this.callWebhook(resume) : undefined;
    this.route.server.serve({ cpuMs, etcdMs, isWrite, hook }, () => this.response());
  }

  refused({ retryAfterSeconds = 1 }: Rejection): void {
    this.caller.refused(retryAfterSeconds * 1000);
  }

  /** Like the relay, it lets a short request that has been sent run on for a moment. */
  abandon(): void {
    const { permit } = this;
    this.hasCallerLeft = true;
    if (permit === undefined) return;
    const runsOn = this.isSent && this.request.info.lifetime === 'short';
    this.route.clock.after(runsOn ? ABANDONED_GRACE_MS : 0, () => permit.release('aborted'));
  }

  private callWebhook(resume: () => void): void {
    const { route, payer } = this;
    const { webhookMs, callback } = this.request;
    route.clock.after(webhookMs, () => {
      if (callback === undefined) resume();
      else new ModelExchange(route, callback, payer, { served: resume, refused: resume }).start();
    });
  }

  private response(): void {
    const { permit } = this;
    const { responseBytes } = this.request;
    const { readBytesPerSecond } = this.caller;
    permit?.responseStarted(200, false);
    permit?.carried(responseBytes);
    if (readBytesPerSecond === undefined) this.finish();
    else {
      if (responseBytes > RUN_AHEAD_BYTES) permit?.readerBlocked(true);
      this.route.clock.after((1000 * responseBytes) / readBytesPerSecond, () => this.finish());
    }
  }

  private finish(): void {
    if (!this.request.staysOpen) this.permit?.release(this.hasCallerLeft ? 'aborted' : 'completed');
    this.caller.served();
  }
}
