import { ConcurrencyController } from '../concurrency/controller.ts';
import type { Probes } from '../concurrency/sampling/sampler.ts';
import type { Policy } from '../policy/policy.ts';
import {
  REMAINDER_SHARES,
  type Payer,
  type SeatRange,
  type TenantRegistry,
} from '../policy/tenant.ts';
import { Scheduler } from '../scheduler/scheduler.ts';
import type { TenantSnapshot } from '../telemetry/tenant-metrics.ts';
import { systemClock, type Clock } from '../util/clock.ts';
import type { AdmissionRequest } from './admission-request.ts';
import { EstimateCache } from './cost/estimate-cache.ts';
import { inFlightOf, type Execution } from './cost/execution.ts';
import { Permit, type AdmissionListener, type AdmissionParts } from './permit.ts';
import { RateLimiter } from './rate-limit/rate-limiter.ts';
import type { GroupAllocation, TenantLoad } from './tenant-state.ts';
import { TenantStates } from './tenant-states.ts';

export const MAX_QUEUED = 10_000;
const TICK_MS = 10;
/** Looking for requests that have waited too long takes a pass over all of them. */
const EXPIRY_INTERVAL_MS = 100;

export interface AdmissionOptions {
  readonly seats: SeatRange;
  /** For a lone server that is always ready, in place of the controller's `addServer`. */
  readonly probes?: Probes;
  /** The proxy's own calls in flight, such as lookups. They pass no queue, but are not outside load. */
  readonly ownCalls?: () => number;
  readonly clock?: Clock;
  readonly random?: () => number;
}

/** Decides when each request may go to the API server, or that it may not. */
export class Admission {
  readonly controller: ConcurrencyController;
  private readonly parts: AdmissionParts;
  private readonly estimates = new EstimateCache();
  private readonly tenants: TenantStates;
  private cancelTick: (() => void) | undefined;
  private expiryDueMs = 0;

  constructor({
    seats,
    probes,
    ownCalls,
    clock = systemClock,
    random = Math.random,
  }: AdmissionOptions) {
    const salt = Math.floor(random() * 2 ** 32);
    const scheduler = new Scheduler({
      limit: seats.min,
      maxQueued: MAX_QUEUED,
      remainderShares: REMAINDER_SHARES,
      salt,
    });
    const running = new Set<Execution>();
    const controller = new ConcurrencyController(scheduler, { seats }, clock, () =>
      inFlightOf(running, clock.nowMs(), ownCalls?.()),
    );
    this.controller = controller;
    if (probes) controller.addServer({ ...probes, load: 0, seatLimit: 0 });
    const rateLimiter = new RateLimiter();
    this.parts = { scheduler, controller, rateLimiter, clock, random, running };
    this.tenants = new TenantStates(scheduler);
  }

  /**
   * Call it for each new policy, and when tenants of the registry go or change. It drops nothing: what a
   * departed tenant has waiting or open goes on under its last settings.
   */
  configure(
    policy: Pick<Policy, 'seats' | 'targetSlowdown' | 'rateLimits'>,
    registry: TenantRegistry,
  ): void {
    const { controller, rateLimiter, clock, running } = this.parts;
    rateLimiter.overallLimits = policy.rateLimits;
    const seatsBefore = inFlightOf(running, clock.nowMs()).seats;
    this.tenants.follow(registry);
    if (inFlightOf(running, clock.nowMs()).seats > seatsBefore) controller.remeasure();
    controller.configure(policy);
  }

  admit(attributes: AdmissionRequest, listener: AdmissionListener): Permit {
    const { parts, tenants } = this;
    const { payer, request } = attributes;
    const nowMs = parts.clock.nowMs();
    tenants.sweepIfGrown();
    const paying = tenants.of(payer.tenant);
    const limiting = payer.limitedBy === payer.tenant ? paying : tenants.of(payer.limitedBy);
    const estimate = this.estimates.estimateFor(payer, request);
    const permit = new Permit(parts, paying, limiting, attributes, estimate, listener, nowMs);
    const stranger = limiting.tenant.limitsPerFlow ? payer.flow : limiting.tenant.name;
    parts.controller.noteDemand(stranger, parts.scheduler.queued > limiting.waiting.total, nowMs);
    permit.begin();
    parts.controller.noteLoad(nowMs);
    this.cancelTick ??= parts.clock.after(TICK_MS, this.tick);
    return permit;
  }

  /** For a request that has started, or even ended. False if `payer` had no room for it under its limits. */
  reassign(permit: Permit, payer: Payer): boolean {
    return permit.reassign(payer, this.tenants.of(payer.tenant), this.tenants.of(payer.limitedBy));
  }

  /** Requests wait for the seat limit, and not only for a quota of their own. */
  get isFull(): boolean {
    return this.parts.scheduler.isShortOfSeats;
  }

  /** One for each tenant that has sent a request. */
  snapshots(): TenantSnapshot[] {
    this.tenants.follow();
    return Array.from(this.tenants.all(), (state) => state.snapshot);
  }

  /** One for each tenant that has anything open, or has used seats since the last call. */
  takeLoads(): TenantLoad[] {
    const loads: TenantLoad[] = [];
    for (const state of this.tenants.all()) {
      const load = state.takeLoad();
      if (load !== undefined) loads.push(load);
    }
    return loads;
  }

  /** By tenant name, in place of those set before. A tenant that is absent works at this replica alone. */
  setGroupAllocation(allocations: ReadonlyMap<string, GroupAllocation>): void {
    this.tenants.setGroupAllocation(allocations);
    this.parts.scheduler.dispatch(this.parts.clock.nowMs());
  }

  stop(): void {
    this.parts.controller.stop();
    this.cancelTick?.();
  }

  /** One timer serves all requests, and only while there are any. */
  private readonly tick = (): void => {
    const { scheduler, controller, clock, running } = this.parts;
    const nowMs = clock.nowMs();
    controller.tick(nowMs);
    for (const execution of running) execution.tick(nowMs);
    if (nowMs >= this.expiryDueMs) {
      this.expiryDueMs = nowMs + EXPIRY_INTERVAL_MS;
      scheduler.shedExpired(nowMs);
    }
    const isBusy = running.size > 0 || scheduler.queued > 0;
    this.cancelTick = isBusy ? clock.after(TICK_MS, this.tick) : undefined;
  };
}
