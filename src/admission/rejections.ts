import { jitteredRetrySeconds, Rejection } from '../kube/status.ts';
import type { RateLimit, Tenant } from '../policy/tenant.ts';
import type { ShedReason } from '../scheduler/work.ts';

/** A limit that a request has met. `owner` is the tenant that it is set for, if there is one. */
export type ExceededLimit =
  | {
      readonly reason: Exclude<ShedReason, 'time-out'> | 'watch-limit' | 'stream-limit';
      readonly owner: Tenant;
    }
  | { readonly reason: 'time-out'; readonly maxWaitMs: number }
  | {
      readonly reason: 'rate-limit';
      readonly owner: Tenant | undefined;
      readonly limit: RateLimit;
      /** Until its bucket has a token again. */
      readonly waitMs: number;
    };

/** Doubles as the `reason` label of the metrics. */
export type ThrottleReason = ExceededLimit['reason'];

/** `tenant` is the caller's own, and the only one that the message names. */
export function throttled(
  exceeded: ExceededLimit,
  tenant: Tenant,
  random: () => number,
): Rejection {
  const { reason } = exceeded;
  const extraSeconds = reason === 'rate-limit' ? Math.ceil(exceeded.waitMs / 1000) - 1 : 0;
  const message = `Evenkeel throttled tenant "${tenant.name}": ${explain(exceeded, tenant)}, and try again.`;
  return new Rejection(429, reason, message, jitteredRetrySeconds(random) + extraSeconds);
}

function explain(exceeded: ExceededLimit, tenant: Tenant): string {
  const setting = (key: keyof Tenant['limits'], owner: Tenant): string =>
    `limits.${key}: ${owner.limits[key]}${owner.limitsPerFlow ? ' for each caller' : ''}${whose(owner, tenant)}`;
  switch (exceeded.reason) {
    case 'queue-full':
      return `its queue is full (${setting('queued', exceeded.owner)}). Send fewer requests at once`;
    case 'proxy-full':
      return 'the proxy is full and this tenant holds more than its part. Send or keep open fewer requests';
    case 'time-out': {
      const quota = tenant.limits.seats < Infinity ? ` under ${setting('seats', tenant)}` : '';
      return `the request waited ${exceeded.maxWaitMs / 1000}s for a seat${quota} (queuing.maxWait, or a quarter of the request's timeout). Send fewer or smaller requests, or ask for more shares`;
    }
    case 'watch-limit':
      return `it has too many open watches (${setting('watches', exceeded.owner)}). Close some`;
    case 'stream-limit':
      return `it has too many open exec, attach, port-forward, log and proxy streams (${setting('streams', exceeded.owner)}). Close some`;
    case 'rate-limit':
      return `it has met a rate limit (rateLimits: ${describe(exceeded.limit)}${whose(exceeded.owner, tenant)}). Send such requests more slowly`;
  }
}

function whose(owner: Tenant | undefined, tenant: Tenant): string {
  if (owner === undefined) return ', set for all tenants';
  return owner.name === tenant.name ? '' : ', set for its parent';
}

function describe({ qps, burst, per, verbs, apiGroups, resources, userAgents }: RateLimit): string {
  const filters = Object.entries({ verbs, apiGroups, resources, userAgents })
    .filter(([, values]) => values.length > 0)
    .map(([key, values]) => `${key} [${values.map((value) => value || '""').join(', ')}]`);
  return [...filters, `qps ${qps}`, `burst ${burst}`, `per ${per}`].join(', ');
}
