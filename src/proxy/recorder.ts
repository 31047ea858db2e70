import type { Outcome } from '../admission/admission-request.ts';
import type { Permit } from '../admission/permit.ts';
import { DEFAULT_TENANT } from '../policy/policy.ts';
import type { Activity } from '../telemetry/activity/activity.ts';
import type { LogFile } from '../telemetry/log-file.ts';
import type { TenantMetrics } from '../telemetry/tenant-metrics.ts';
import { accessLogLine } from './access-log.ts';
import type { ClassifiedRequest, RequestContext } from './request-context.ts';

/** A watch or stream is recorded again each time that it has cost this much more. */
const NOTEWORTHY_SEAT_MS = 1;

/** Tells the metrics, `top` and the access log what has become of each request. */
export class Recorder {
  constructor(
    private readonly metrics: TenantMetrics,
    private readonly activity: Activity,
    private readonly accessLog: LogFile | undefined,
  ) {}

  dispatched(request: ClassifiedRequest, { waitedMs }: Permit): void {
    request.dispatchedAtMs = performance.now();
    const { caller, impersonated } = request.identity;
    request.sentAs = impersonated?.username ?? request.caller;
    this.activity.routed.started(request.sentAs, caller);
    this.metrics.dispatched(request.payer.tenant.name, waitedMs);
  }

  /** A watch or stream counts as served at its head, and any other request at its end. */
  served(request: ClassifiedRequest): void {
    const { permit, dispatchedAtMs, payer } = request;
    if (!permit || dispatchedAtMs === undefined || request.recordedCost) return;
    const { waitedMs, heldSeatMs, workSeatMs, wouldRefuse } = permit;
    request.recordedCost = { heldSeatMs, workSeatMs };
    this.activity.routed.ended(request.sentAs);
    this.metrics.served(payer.tenant.name, performance.now() - dispatchedAtMs, wouldRefuse);
    this.activity.noteServed(request, waitedMs, request.recordedCost, wouldRefuse);
  }

  charged(request: ClassifiedRequest, aboveSeatMs = NOTEWORTHY_SEAT_MS): void {
    const { permit, recordedCost } = request;
    if (!permit || !recordedCost) return;
    const heldSeatMs = permit.heldSeatMs - recordedCost.heldSeatMs;
    const workSeatMs = permit.workSeatMs - recordedCost.workSeatMs;
    if (Math.max(heldSeatMs, workSeatMs) <= aboveSeatMs) return;
    this.activity.noteCost(request, { heldSeatMs, workSeatMs });
    request.recordedCost = { heldSeatMs: permit.heldSeatMs, workSeatMs: permit.workSeatMs };
  }

  /** Its new payer knows of none of its cost. */
  reassigned(request: ClassifiedRequest): void {
    if (request.dispatchedAtMs === undefined) return;
    // The server has known it by its real name all along.
    const { routed } = this.activity;
    const { caller, impersonated } = request.identity;
    const name = impersonated?.username ?? request.caller;
    routed.started(name, caller);
    routed.ended(request.recordedCost ? name : request.sentAs);
    request.sentAs = name;
    request.recordedCost &&= { heldSeatMs: 0, workSeatMs: 0 };
    this.charged(request, 0);
  }

  finished(request: RequestContext, outcome: Outcome): void {
    const { rejection } = request;
    const tenant = request.payer?.tenant.name ?? DEFAULT_TENANT;
    if (rejection) this.metrics.rejected(tenant, rejection.reason);
    if (outcome === 'failed' && request.dispatchedAtMs !== undefined) this.metrics.failed(tenant);
    if (request.isClassified()) {
      if (rejection) this.activity.noteRefused(request, rejection.reason);
      this.charged(request, 0);
      this.served(request);
    }
    this.log(request, outcome);
  }

  log(request: RequestContext, outcome: Outcome): void {
    this.accessLog?.add(accessLogLine(request, outcome));
  }
}
