import type { Outcome } from '../admission/admission-request.ts';
import { BrakeRejection } from '../admission/brakes/brake.ts';
import { asciiJson } from '../util/json.ts';
import type { RequestContext } from './request-context.ts';

const MAX_TEXT_LENGTH = 1024;

const clipped = (text: string | undefined): string | undefined =>
  text ? text.slice(0, MAX_TEXT_LENGTH) : undefined;
const tenths = (ms = 0): number => Math.round(ms * 10) / 10;

/** The query is left out: an exec's holds its command line. */
export function accessLogLine(request: RequestContext, outcome: Outcome): string {
  const { exchange, info, permit, rejection } = request;
  return asciiJson({
    time: new Date().toISOString(),
    tenant: request.payer?.tenant.name,
    user: clipped(request.caller),
    impersonatedUser: clipped(request.identity?.impersonated?.username),
    sourceIP: request.client.address,
    userAgent: clipped(request.userAgent),
    method: clipped(exchange.method),
    path: clipped(exchange.target.split('?', 1)[0]),
    verb: clipped(info?.verb),
    namespace: clipped(info?.namespace),
    resource: clipped(info?.resource),
    outcome: rejection ? 'refused' : outcome,
    code: request.status,
    reason: rejection?.reason,
    brake: rejection instanceof BrakeRejection ? rejection.brakeId : undefined,
    wouldRefuse: permit?.wouldRefuse,
    ...(info && {
      waitMs: tenths(permit?.waitedMs),
      durationMs: tenths(performance.now() - request.arrivedAtMs),
      costSeatMs: tenths(permit?.heldSeatMs),
      workSeatMs: tenths(permit?.workSeatMs),
      bytes: request.bytes,
    }),
    auditID: clipped(request.auditId),
  });
}
