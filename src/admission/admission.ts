import type { SeatRange, Tenant } from '../policy/tenant.ts';
import type { Clock } from '../scheduler/clock.ts';
import { Scheduler } from '../scheduler/scheduler.ts';
import { ClassTable } from './class-table.ts';
import { Governor } from './governor.ts';
import { Ledger, termsOf } from './ledger.ts';
import { Passage, type Surroundings } from './passage.ts';
import type { Probe } from './prober.ts';
import type { GovernedServer } from './server-gauge.ts';
import { systemClock } from './system-clock.ts';
import type { Applicant, Demand, Ticket } from './ticket.ts';

export const MAX_QUEUED = 10_000;
const TICK_MS = 10;
/** Looking for requests that have waited too long takes a pass over all of them. */
const EXPIRY_INTERVAL_MS = 100;

export interface AdmissionOptions {
  readonly seats: SeatRange;
  /** For a lone server that is always ready, in place of `addServer`. */
  readonly probe?: Probe;
  readonly clock?: Clock;
  readonly random?: () => number;
}

export interface Standing {
  readonly tenant: string;
  readonly queued: number;
  readonly seats: number;
  readonly parkedSeats: number;
  readonly seatSeconds: number;
  readonly watches: number;
  readonly streams: number;
}

/** Decides when each request may go to the API server, or that it may not. */
export class Admission {
  private readonly around: Surroundings;
  private readonly classes = new ClassTable();
  private readonly ledgers = new Map<string, Ledger>();
  /** Unknown until a policy has been applied. */
  private tenants: ReadonlyMap<string, Tenant> | undefined;
  private cancelTick: (() => void) | undefined;
  private expiryDueMs = 0;

  constructor({ seats, probe, clock = systemClock, random = Math.random }: AdmissionOptions) {
    const salt = Math.floor(random() * 2 ** 32);
    const scheduler = new Scheduler({ limit: seats.min, maxQueued: MAX_QUEUED, salt });
    const governor = new Governor(scheduler, seats, clock);
    if (probe) governor.addServer({ probe, load: 0, seatLimit: 0 });
    this.around = { scheduler, governor, clock, random, running: new Set() };
  }

  get seatLimit(): number {
    return this.around.governor.seatLimit;
  }

  /** The server is slow even with next to nothing in flight from this proxy. */
  get seesOutsideLoad(): boolean {
    return this.around.governor.seesOutsideLoad;
  }

  addServer(server: GovernedServer): void {
    this.around.governor.addServer(server);
  }

  removeServer(server: GovernedServer): void {
    this.around.governor.removeServer(server);
  }

  /** Drops nothing: what a removed tenant has waiting or open goes on under its last terms. */
  configure(seats: SeatRange, tenants: readonly Tenant[]): void {
    const { scheduler, governor, clock } = this.around;
    const byName = (this.tenants = new Map(tenants.map((tenant) => [tenant.name, tenant])));
    for (const [name, ledger] of this.ledgers) {
      ledger.tenant = byName.get(name) ?? ledger.tenant;
      scheduler.setTerms(ledger.account, termsOf(ledger.tenant), clock.nowMs());
    }
    governor.setRange(seats);
    this.forgetRemovedTenants();
  }

  admit(demand: Demand, applicant: Applicant): Ticket {
    const { around } = this;
    const nowMs = around.clock.nowMs();
    const ledger = this.ledgerOf(demand.payer.tenant);
    const requestClass = this.classes.classOf(demand.payer, demand.request);
    const passage = new Passage(around, ledger, demand, requestClass, applicant, nowMs);
    const stranger = ledger.tenant.limitsPerFlow ? demand.payer.flow : '';
    around.governor.noteDemand(ledger.account, stranger, nowMs);
    passage.begin();
    around.governor.noteLoad(nowMs);
    this.cancelTick ??= around.clock.after(TICK_MS, this.tick);
    return passage;
  }

  /** One for each tenant that has sent a request. */
  standings(): Standing[] {
    this.forgetRemovedTenants();
    return Array.from(this.ledgers.values(), ({ tenant, account, watches, streams }) => ({
      tenant: tenant.name,
      queued: account.queued,
      seats: account.seats,
      parkedSeats: account.parkedSeats,
      seatSeconds: account.usedSeatMs / 1000,
      watches: watches.total,
      streams: streams.total,
    }));
  }

  stop(): void {
    this.around.governor.stop();
    this.cancelTick?.();
  }

  /** One timer serves all requests, and only while there are any. */
  private readonly tick = (): void => {
    const { scheduler, governor, clock, running } = this.around;
    const nowMs = clock.nowMs();
    for (const passage of running) passage.tick(nowMs);
    if (nowMs >= this.expiryDueMs) {
      this.expiryDueMs = nowMs + EXPIRY_INTERVAL_MS;
      scheduler.shedExpired(nowMs);
    }
    governor.noteLoad(nowMs);
    const isBusy = running.size > 0 || scheduler.queued > 0;
    this.cancelTick = isBusy ? clock.after(TICK_MS, this.tick) : undefined;
  };

  private ledgerOf(tenant: Tenant): Ledger {
    let ledger = this.ledgers.get(tenant.name);
    if (ledger === undefined) {
      // The policy may have changed since the payer was chosen, while the body came.
      ledger = new Ledger(this.tenants?.get(tenant.name) ?? tenant);
      this.ledgers.set(tenant.name, ledger);
    }
    return ledger;
  }

  private forgetRemovedTenants(): void {
    for (const [name, ledger] of this.ledgers) {
      if (this.tenants?.has(name) === false && ledger.open === 0) this.ledgers.delete(name);
    }
  }
}
