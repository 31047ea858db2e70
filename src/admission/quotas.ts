import type { RequestInfo } from '../kube/request/request-info.ts';
import type { ExceededLimit } from './rejections.ts';
import type { TenantState } from './tenant-state.ts';

/** The limit on open watches or streams, the tenant's or its parent's, that one more would pass. */
export function openLimitMet(
  state: TenantState | undefined,
  lifetime: RequestInfo['lifetime'],
  flow: string,
): ExceededLimit | undefined {
  if (state === undefined || lifetime === 'short') return undefined;
  const { tenant: owner, group, watches, streams, parent } = state;
  const bound =
    lifetime === 'watch'
      ? watches.boundMet(flow, owner.limits.watches, group.watchesElsewhere)
      : streams.boundMet(flow, owner.limits.streams, group.streamsElsewhere);
  if (bound === undefined) return openLimitMet(parent, lifetime, flow);
  return { reason: bound === 'all-flows' ? 'proxy-full' : `${lifetime}-limit`, owner };
}

/** The state, this one or its parent, that has no room for one more waiting request. */
export function withFullQueue(
  state: TenantState | undefined,
  flow: string,
): TenantState | undefined {
  if (state === undefined) return undefined;
  const isFull = state.waiting.boundMet(flow, state.tenant.limits.queued) !== undefined;
  return isFull ? state : withFullQueue(state.parent, flow);
}

/** A request that observe mode lets through. */
export interface Observation {
  readonly flow: string;
  readonly width: number;
  /** How long it would take under the limit. */
  readonly latencyMs: number;
  readonly maxWaitMs: number;
  /** The seats of all tenants. */
  readonly seatLimit: number;
}

/**
 * Estimates what its queue would have done with the request. Of the tenant's requests in the server,
 * those beyond its seats would be waiting instead, and those within them would be quicker.
 */
export function queueVerdict(
  state: TenantState | undefined,
  observation: Observation,
): 'queue-full' | 'time-out' | undefined {
  if (state === undefined) return undefined;
  const { flow, width, latencyMs, maxWaitMs, seatLimit } = observation;
  const { limits, exempt } = state.tenant;
  const seats = exempt ? limits.seats : Math.min(limits.seats, seatLimit);
  const atOnce = Math.max(1, seats / width);
  if (state.observed.boundMet(flow, limits.queued + Math.floor(atOnce)) !== undefined)
    return 'queue-full';
  if (Math.floor(state.observed.total / atOnce) * latencyMs > maxWaitMs) return 'time-out';
  return queueVerdict(state.parent, observation);
}
