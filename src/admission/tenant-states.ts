import type { Tenant, TenantRegistry } from '../policy/tenant.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { ALONE, TenantState, type GroupAllocation } from './tenant-state.ts';

const MIN_SWEEP_SIZE = 1024;

/** A state for each tenant that has sent a request, for as long as the registry has that tenant. */
export class TenantStates {
  private readonly byName = new Map<string, TenantState>();
  /** Unknown until a policy has been applied. */
  private registry: TenantRegistry | undefined;
  private allocations: ReadonlyMap<string, GroupAllocation> = new Map();
  private sweepSize = MIN_SWEEP_SIZE;

  constructor(private readonly scheduler: Scheduler) {}

  all(): Iterable<TenantState> {
    return this.byName.values();
  }

  /** The registry's settings count: the policy may have changed since `tenant` was chosen, while a body came. */
  of(tenant: Tenant): TenantState {
    const known = this.byName.get(tenant.name);
    if (known?.tenant === tenant) return known;
    const present = this.registry?.tenantNamed(tenant.name) ?? known?.tenant ?? tenant;
    const parent = present.parent && this.of(present.parent);
    const state = known ?? new TenantState(present, parent, this.scheduler);
    state.configure(present, this.allocations.get(tenant.name) ?? ALONE);
    this.byName.set(tenant.name, state);
    return state;
  }

  /** Takes time for each state, and none for the tenants that have been silent. */
  follow(registry = this.registry): void {
    this.registry = registry;
    if (registry === undefined) return;
    for (const [name, state] of this.byName) {
      const present = registry.tenantNamed(name);
      if (present !== undefined) state.configure(present, state.group);
      else if (state.open === 0) {
        state.close();
        this.byName.delete(name);
      }
    }
    this.sweepSize = Math.max(MIN_SWEEP_SIZE, 2 * this.byName.size);
  }

  /** Tenants may leave the registry unannounced, or while they have requests open. */
  sweepIfGrown(): void {
    if (this.byName.size >= this.sweepSize) this.follow();
  }

  setGroupAllocation(allocations: ReadonlyMap<string, GroupAllocation>): void {
    const changed = [...this.allocations.keys(), ...allocations.keys()];
    this.allocations = allocations;
    for (const name of changed) {
      const state = this.byName.get(name);
      state?.configure(state.tenant, allocations.get(name) ?? ALONE);
    }
  }
}
