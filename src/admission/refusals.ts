import type { Refusal } from '../kube/status.ts';
import type { Tenant } from '../policy/tenant.ts';
import { jitteredRetrySeconds } from '../relay/exchange.ts';
import type { ShedReason } from '../scheduler/claim.ts';

/** Doubles as the `reason` label of the metrics. */
export type RefusalReason = ShedReason | 'watch-limit' | 'stream-limit';

export interface Throttled extends Refusal {
  readonly reason: RefusalReason;
}

function explain(reason: RefusalReason, tenant: Tenant, maxWaitMs: number): string {
  const { queued, watches, streams } = tenant.limits;
  const scope = tenant.limitsPerFlow ? ' for each caller' : '';
  switch (reason) {
    case 'queue-full':
      return `its queue is full (limits.queued: ${queued}${scope}). Send fewer requests at once`;
    case 'proxy-full':
      return 'the proxy is full and this tenant holds more than its part. Send or keep open fewer requests';
    case 'time-out':
      return `the request waited ${maxWaitMs / 1000}s for a seat (queuing.maxWait, or a quarter of the request's timeout). Send fewer or smaller requests, or ask for more shares`;
    case 'watch-limit':
      return `it has too many open watches (limits.watches: ${watches}${scope}). Close some`;
    case 'stream-limit':
      return `it has too many open exec, attach, port-forward, log and proxy streams (limits.streams: ${streams}${scope}). Close some`;
  }
}

export function throttled(
  reason: RefusalReason,
  tenant: Tenant,
  maxWaitMs: number,
  random: () => number,
): Throttled {
  return {
    code: 429,
    reason,
    message: `Evenkeel throttled tenant "${tenant.name}": ${explain(reason, tenant, maxWaitMs)}, and try again.`,
    retryAfterSeconds: jitteredRetrySeconds(random),
  };
}
