import { REMAINDER_SHARES, type Tenant } from '../policy/tenant.ts';
import { Account, type Terms } from '../scheduler/node.ts';
import { HEAVY_WIDTH } from '../scheduler/seats.ts';
import { Ceiling } from '../scheduler/seat-quota.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { Standing } from '../telemetry/tenant-snapshot.ts';
import { FLOWS_AT_THEIR_LIMIT, OpenCount } from './open-count.ts';

/** Idle side accounts keep their debts until there are this many, or twice as many as are busy. */
const SIDE_ACCOUNTS_KEPT = 1024;

/** What a tenant's work at the other replicas of a group leaves it at this one. */
export interface GroupTerms {
  /** Its weight here is its shares times this. */
  readonly sharePart: number;
  readonly seatsElsewhere: number;
  readonly watchesElsewhere: number;
  readonly streamsElsewhere: number;
}

export const ALONE: GroupTerms = {
  sharePart: 1,
  seatsElsewhere: 0,
  watchesElsewhere: 0,
  streamsElsewhere: 0,
};

/** A tenant's demand at this replica, without its sub-tenants'. */
export interface TenantLoad {
  readonly tenant: Tenant;
  /** Since the loads were last taken; 0 if it takes no seats from others. */
  readonly usedSeatMs: number;
  readonly waitingSeats: number;
  readonly watches: number;
  readonly streams: number;
}

/** All that admission keeps about one tenant. The open counts include its sub-tenants'. */
export class Ledger {
  readonly account: Account;
  readonly waiting: OpenCount;
  readonly watches: OpenCount;
  readonly streams: OpenCount;
  /** The requests that observe mode has let into the server, and that still hold seats. */
  readonly observed: OpenCount;
  /** Requests not yet settled that it pays for or limits. A departed tenant's ledger stays for them. */
  open = 0;
  heldSeatMs = 0;
  workSeatMs = 0;
  group = ALONE;
  private reportedSeatMs = 0;
  private subs: Set<Ledger> | undefined;
  /** For a shared tenant, one in each tenant that it works for. For `default`, one for each flow. */
  private sideAccounts: Map<Ledger | string, Account> | undefined;
  private sideAccountsKept = SIDE_ACCOUNTS_KEPT;

  constructor(
    public tenant: Tenant,
    readonly parent: Ledger | undefined,
    private readonly scheduler: Scheduler,
  ) {
    const { limitsPerFlow } = tenant;
    this.waiting = new OpenCount(limitsPerFlow, parent?.waiting);
    this.watches = new OpenCount(limitsPerFlow, parent?.watches);
    this.streams = new OpenCount(limitsPerFlow, parent?.streams);
    this.observed = new OpenCount(limitsPerFlow, parent?.observed);
    const ceiling = new Ceiling(this.maxSeats, parent?.account.ceiling);
    this.account = parent
      ? scheduler.addMember(parent.account, this.terms, ceiling)
      : new Account(this.terms, ceiling);
    if (parent) (parent.subs ??= new Set()).add(this);
  }

  get isObserved(): boolean {
    return this.tenant.mode === 'observe';
  }

  /** Of those under its limits, the account in which most jobs wait. */
  get fullestAccount(): Account {
    let fullest = this.account;
    if (this.tenant.limitsPerFlow) return fullest;
    for (const account of this.sideAccounts?.values() ?? [])
      if (account.queued > fullest.queued) fullest = account;
    return fullest;
  }

  get standing(): Standing {
    return {
      tenant: this.tenant.name,
      queued: this.own(({ account }) => account.queued),
      seats: this.own(({ account }) => account.seats),
      parkedSeats: this.own(({ account }) => account.parkedSeats),
      seatSeconds: this.heldSeatMs / 1000,
      workSeconds: this.workSeatMs / 1000,
      watches: this.own(({ watches }) => watches.total),
      streams: this.own(({ streams }) => streams.total),
    };
  }

  private get terms(): Terms {
    const { shares, exempt, queuing } = this.tenant;
    const { queues, handSize } = queuing;
    const isExempt = exempt || this.isObserved;
    return { shares: shares * this.group.sharePart, isExempt, queues, handSize };
  }

  private get sideTerms(): Terms {
    return { ...this.terms, shares: this.parent ? this.tenant.shares : REMAINDER_SHARES };
  }

  private get maxFlowSeats(): number {
    return this.isObserved ? Infinity : this.tenant.limits.seats;
  }

  private get maxSeats(): number {
    const seats = this.maxFlowSeats * (this.tenant.limitsPerFlow ? FLOWS_AT_THEIR_LIMIT : 1);
    return Math.max(1, seats - this.group.seatsElsewhere);
  }

  /** Where a job waits that is under this tenant's limits and spends the share of `payer`. */
  accountFor(payer: Ledger, flow: string): Account {
    const { account, scheduler } = this;
    const needsOwnCeiling = this.tenant.limitsPerFlow && this.maxFlowSeats < Infinity;
    if (payer === this && !needsOwnCeiling) return account;
    const key = payer === this ? flow : payer;
    // Sub-tenants divide the one part that their parent has in a host.
    const host = this.parent?.accountFor(payer, flow) ?? payer.account;
    const known = this.sideAccounts?.get(key);
    if (known?.parent === host) return known;
    const ceiling =
      payer === this ? new Ceiling(this.maxFlowSeats, account.ceiling) : account.ceiling;
    const added = scheduler.addMember(host, this.sideTerms, ceiling);
    this.forgetIdleSideAccounts();
    (this.sideAccounts ??= new Map()).set(key, added);
    return added;
  }

  setTerms(tenant: Tenant, group: GroupTerms): void {
    if (tenant === this.tenant && group === this.group) return;
    const hasNewTenant = tenant !== this.tenant;
    this.tenant = tenant;
    this.group = group;
    this.scheduler.setTerms(this.account, this.terms, this.maxSeats);
    if (!hasNewTenant) return;
    for (const account of this.sideAccounts?.values() ?? []) {
      const hasOwnCeiling = account.ceiling !== this.account.ceiling;
      this.scheduler.setTerms(
        account,
        this.sideTerms,
        hasOwnCeiling ? this.maxFlowSeats : this.maxSeats,
      );
    }
  }

  countOpen(change: 1 | -1): void {
    this.open += change;
    this.parent?.countOpen(change);
  }

  takeLoad(): TenantLoad | undefined {
    const usedSeatMs = this.heldSeatMs - this.reportedSeatMs;
    if (usedSeatMs === 0 && this.open === 0) return undefined;
    this.reportedSeatMs = this.heldSeatMs;
    return {
      tenant: this.tenant,
      usedSeatMs: this.account.top.isExempt ? 0 : usedSeatMs,
      waitingSeats: this.own(
        ({ account: { queued, lightQueued } }) =>
          lightQueued + (queued - lightQueued) * HEAVY_WIDTH,
      ),
      watches: this.own(({ watches }) => watches.total),
      streams: this.own(({ streams }) => streams.total),
    };
  }

  close(): void {
    this.parent?.subs?.delete(this);
  }

  private own(count: (ledger: Ledger) => number): number {
    let own = count(this);
    for (const sub of this.subs ?? []) own -= count(sub);
    return own;
  }

  private forgetIdleSideAccounts(): void {
    const { sideAccounts } = this;
    if (sideAccounts === undefined || sideAccounts.size < this.sideAccountsKept) return;
    for (const [key, account] of sideAccounts) if (account.isIdle) sideAccounts.delete(key);
    this.sideAccountsKept = Math.max(SIDE_ACCOUNTS_KEPT, 2 * sideAccounts.size);
  }
}
