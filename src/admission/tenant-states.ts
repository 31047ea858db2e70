import type { Roster, Tenant } from '../policy/tenant.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { ALONE, Ledger, type GroupTerms } from './tenant-state.ts';

const MIN_SWEEP_SIZE = 1024;

/** A ledger for each tenant that has sent a request, for as long as the roster has that tenant. */
export class Ledgers {
  private readonly byName = new Map<string, Ledger>();
  /** Unknown until a policy has been applied. */
  private roster: Roster | undefined;
  private groupTerms: ReadonlyMap<string, GroupTerms> = new Map();
  private sweepSize = MIN_SWEEP_SIZE;

  constructor(private readonly scheduler: Scheduler) {}

  all(): Iterable<Ledger> {
    return this.byName.values();
  }

  /** The roster's terms count: the policy may have changed since `tenant` was chosen, while a body came. */
  of(tenant: Tenant): Ledger {
    const known = this.byName.get(tenant.name);
    if (known?.tenant === tenant) return known;
    const present = this.roster?.tenantNamed(tenant.name) ?? known?.tenant ?? tenant;
    const parent = present.parent && this.of(present.parent);
    const ledger = known ?? new Ledger(present, parent, this.scheduler);
    ledger.setTerms(present, this.groupTerms.get(tenant.name) ?? ALONE);
    this.byName.set(tenant.name, ledger);
    return ledger;
  }

  /** Takes time for each ledger, and none for the tenants that have been silent. */
  follow(roster = this.roster): void {
    this.roster = roster;
    if (roster === undefined) return;
    for (const [name, ledger] of this.byName) {
      const present = roster.tenantNamed(name);
      if (present !== undefined) ledger.setTerms(present, ledger.group);
      else if (ledger.open === 0) {
        ledger.close();
        this.byName.delete(name);
      }
    }
    this.sweepSize = Math.max(MIN_SWEEP_SIZE, 2 * this.byName.size);
  }

  /** Tenants may leave the roster unannounced, or while they have requests open. */
  sweepIfGrown(): void {
    if (this.byName.size >= this.sweepSize) this.follow();
  }

  setGroupTerms(groupTerms: ReadonlyMap<string, GroupTerms>): void {
    const changed = [...this.groupTerms.keys(), ...groupTerms.keys()];
    this.groupTerms = groupTerms;
    for (const name of changed) {
      const ledger = this.byName.get(name);
      ledger?.setTerms(ledger.tenant, groupTerms.get(name) ?? ALONE);
    }
  }
}
