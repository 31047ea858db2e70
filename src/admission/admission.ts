import { ConcurrencyController } from '../concurrency/controller.ts';
import type { Probes } from '../concurrency/sampling/sampler.ts';
import type { LimitedServer } from '../concurrency/server-limiter.ts';
import type { Policy } from '../policy/policy.ts';
import { REMAINDER_SHARES, type Roster, type SeatRange } from '../policy/tenant.ts';
import { Roll } from '../util/roll.ts';
import type { Clock } from '../util/clock.ts';
import { Scheduler } from '../scheduler/scheduler.ts';
import type { Standing } from '../telemetry/tenant-snapshot.ts';
import { ClassTable } from './cost/estimate-cache.ts';
import { inFlightOf, type Execution } from './cost/execution.ts';
import type { GroupTerms, TenantLoad } from './tenant-state.ts';
import { Ledgers } from './tenant-states.ts';
import { Passage, type Surroundings } from './permit.ts';
import { RateLimiter } from './rate-limit/rate-limiter.ts';
import { systemClock } from '../util/system-clock.ts';
import type { Applicant, Demand, Ticket } from './ticket.ts';

export const MAX_QUEUED = 10_000;
const TICK_MS = 10;
/** Looking for requests that have waited too long takes a pass over all of them. */
const EXPIRY_INTERVAL_MS = 100;

export interface AdmissionOptions {
  readonly seats: SeatRange;
  /** For a lone server that is always ready, in place of `addServer`. */
  readonly probes?: Probes;
  readonly clock?: Clock;
  readonly random?: () => number;
}

/** Decides when each request may go to the API server, or that it may not. */
export class Admission {
  private readonly around: Surroundings;
  private readonly classes = new ClassTable();
  private readonly ledgers: Ledgers;
  private cancelTick: (() => void) | undefined;
  private expiryDueMs = 0;

  constructor({ seats, probes, clock = systemClock, random = Math.random }: AdmissionOptions) {
    const salt = Math.floor(random() * 2 ** 32);
    const scheduler = new Scheduler({
      limit: seats.min,
      maxQueued: MAX_QUEUED,
      remainderShares: REMAINDER_SHARES,
      salt,
    });
    const running = new Roll<Execution>();
    const controller = new ConcurrencyController(scheduler, { seats }, clock, () =>
      inFlightOf(running, clock.nowMs()),
    );
    if (probes) controller.addServer({ ...probes, load: 0, seatLimit: 0 });
    const rateLimiter = new RateLimiter();
    this.around = { scheduler, controller, rateLimiter, clock, random, running };
    this.ledgers = new Ledgers(scheduler);
  }

  get controller(): ConcurrencyController {
    return this.around.controller;
  }

  get seatLimit(): number {
    return this.around.controller.seatLimit;
  }

  /** The server is slow even with next to nothing in flight from this proxy. */
  get seesOutsideLoad(): boolean {
    return this.around.controller.seesOutsideLoad;
  }

  addServer(server: LimitedServer): void {
    this.around.controller.addServer(server);
  }

  removeServer(server: LimitedServer): void {
    this.around.controller.removeServer(server);
  }

  /**
   * Call it for each new policy, and when tenants of the roster go or change. It drops nothing: what a
   * departed tenant has waiting or open goes on under its last terms.
   */
  configure(policy: Pick<Policy, 'seats' | 'targetSlowdown' | 'rateLimits'>, roster: Roster): void {
    const { controller, rateLimiter, clock, running } = this.around;
    rateLimiter.overallLimits = policy.rateLimits;
    const seatsBefore = inFlightOf(running, clock.nowMs()).seats;
    this.ledgers.follow(roster);
    if (inFlightOf(running, clock.nowMs()).seats > seatsBefore) controller.remeasure();
    controller.configure(policy);
  }

  admit(demand: Demand, applicant: Applicant): Ticket {
    const { around, ledgers } = this;
    const { payer, request } = demand;
    const nowMs = around.clock.nowMs();
    ledgers.sweepIfGrown();
    const paying = ledgers.of(payer.tenant);
    const limiting = payer.limitedBy === payer.tenant ? paying : ledgers.of(payer.limitedBy);
    const requestClass = this.classes.classOf(payer, request);
    const passage = new Passage(around, paying, limiting, demand, requestClass, applicant, nowMs);
    const stranger = limiting.tenant.limitsPerFlow ? payer.flow : limiting.tenant.name;
    around.controller.noteDemand(stranger, nowMs);
    passage.begin();
    around.controller.noteLoad(nowMs);
    this.cancelTick ??= around.clock.after(TICK_MS, this.tick);
    return passage;
  }

  /** One for each tenant that has sent a request. */
  standings(): Standing[] {
    this.ledgers.follow();
    return Array.from(this.ledgers.all(), (ledger) => ledger.standing);
  }

  /** One for each tenant that has anything open, or has used seats since the last call. */
  takeLoads(): TenantLoad[] {
    const loads: TenantLoad[] = [];
    for (const ledger of this.ledgers.all()) {
      const load = ledger.takeLoad();
      if (load !== undefined) loads.push(load);
    }
    return loads;
  }

  /** By tenant name, in place of those set before. A tenant that is absent works at this replica alone. */
  setGroupTerms(terms: ReadonlyMap<string, GroupTerms>): void {
    this.ledgers.setGroupTerms(terms);
    this.around.scheduler.dispatch(this.around.clock.nowMs());
  }

  stop(): void {
    this.around.controller.stop();
    this.cancelTick?.();
  }

  /** One timer serves all requests, and only while there are any. */
  private readonly tick = (): void => {
    const { scheduler, controller, clock, running } = this.around;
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
