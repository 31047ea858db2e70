import type { Sender } from '../admission/brakes/brake.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import type { ConcurrencyController } from '../concurrency/controller.ts';
import { notFound } from '../kube/status.ts';
import type { Tenant, TenantRegistry } from '../policy/tenant.ts';
import type { Activity } from '../telemetry/activity/activity.ts';
import { mapRankings, type Consumers } from '../telemetry/activity/consumers.ts';
import type { DirectUser, DirectView } from '../telemetry/activity/direct-view.ts';
import {
  addActivity,
  noActivity,
  rounded,
  type TenantActivity,
} from '../telemetry/activity/tenant-activity.ts';
import { isOfNamespaces } from '../tenancy/discovery/discovered-names.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { quote } from '../util/printable.ts';
import { brakesOn, isInTeam, ownViewOf, type OwnBrake } from './own-view.ts';
import { rowOf, weighTenants, type TenantRow } from './shares.ts';

/** A replica that has been silent for longer is named, but its figures are left out. */
export const STALE_PEER_SECONDS = 20;
/** The table is kept for this many times what it took to make, so readers get 5% of the CPU at most. */
const REUSE_FACTOR = 20;

/** This replica's knowledge of its group. */
export interface GroupView {
  readonly name: string;
  peers(): readonly {
    readonly name: string;
    readonly address: string | undefined;
    readonly ageMs: number;
    readonly activity: readonly TenantActivity[];
  }[];
}

/** Who answers, and the rest of its group. */
export interface ReplicaInfo {
  readonly replica?: string;
  readonly peers: readonly {
    readonly name: string;
    readonly address?: string;
    readonly ageSeconds: number;
  }[];
}

export interface TopReport extends ReplicaInfo {
  readonly windowSeconds: number;
  readonly seatLimit: number;
  readonly usedSeats: number;
  readonly brakes: number;
  readonly tenants: readonly TenantRow[];
  readonly omittedTenants: number;
  /** Set while the policy's source holds a bad one, or none. */
  readonly policyRejectedAt?: string | undefined;
  /** Within the tenant that was asked for, or of all tenants, at this replica. */
  readonly costliest?: Consumers;
  /** Absent in version 0.1.0. */
  readonly direct?: Pick<DirectView, 'mode' | 'problem' | 'routedRatio'> & {
    /** Only if a tenant, or the list itself, was asked for. */
    readonly users?: readonly DirectUser[];
    readonly omittedUsers?: number;
  };
}

export interface SelfReport extends TenantRow, Pick<Tenant, 'limits' | 'rateLimits'> {
  readonly user: string;
  readonly flow: string;
  readonly brakes: readonly OwnBrake[];
  readonly costliest: Consumers;
}

export interface ReportSources {
  readonly activity: Activity;
  readonly brakes: Brakes;
  readonly controller: Pick<ConcurrencyController, 'groupLimit' | 'workClock' | 'targetSlowdown'>;
  readonly tenancy: Tenancy;
  readonly direct: DirectView;
  readonly policy: { readonly rejectedAt: string | undefined };
}

/** What the proxy tells of its tenants: for the whole group, if it is in one. */
export class Reports {
  group: GroupView | undefined;
  private table:
    { readonly rows: ReadonlyMap<string, TenantRow>; readonly untilMs: number } | undefined;

  constructor(private readonly sources: ReportSources) {}

  get replicaInfo(): ReplicaInfo {
    const peers = (this.group?.peers() ?? []).map(({ name, address, ageMs }) => ({
      name,
      address,
      ageSeconds: Math.round(ageMs / 1000),
    }));
    return { replica: this.group?.name, peers };
  }

  /** A tenant that `discover` finds in its callers is in force only at the replicas that they call. */
  private groupRegistry(): TenantRegistry {
    const { tenancy } = this.sources;
    const { discover, unlisted } = tenancy.index.policy;
    if (!this.group || discover.every(isOfNamespaces)) return tenancy;
    const elsewhere = new Set(
      this.group.peers().flatMap(({ activity }) => activity.map(({ tenant }) => tenant)),
    );
    return {
      tenantNamed: (name) =>
        tenancy.tenantNamed(name) ?? (elsewhere.has(name) ? { ...unlisted, name } : undefined),
    };
  }

  tenantNamed(name: string): Tenant {
    const tenant = this.groupRegistry().tenantNamed(name);
    if (tenant) return tenant;
    throw notFound(`There is no tenant ${quote(name)}. "evenkeel top" lists them.`);
  }

  /** Busiest first. */
  activeRows(): ReadonlyMap<string, TenantRow> {
    const startMs = performance.now();
    if (this.table && startMs < this.table.untilMs) return this.table.rows;
    const sums = this.sources.activity.byTenant();
    for (const peer of this.group?.peers() ?? []) {
      if (peer.ageMs > STALE_PEER_SECONDS * 1000) continue;
      for (const more of peer.activity) {
        const sum = sums.get(more.tenant) ?? noActivity(more.tenant);
        sums.set(more.tenant, sum);
        addActivity(sum, more);
      }
    }
    const { workClock, targetSlowdown } = this.sources.controller;
    const directSeats = this.sources.direct.seatsByTenant();
    const confined = this.sources.direct.confinedByTenant();
    for (const tenant of [...directSeats.keys(), ...confined.keys()])
      sums.set(tenant, sums.get(tenant) ?? noActivity(tenant));
    const weighed = weighTenants(sums.values(), this.groupRegistry(), {
      seatLimit: this.sources.controller.groupLimit,
      isServerSlow: workClock.slowdown > targetSlowdown,
    });
    // Whole seats, so that a trickle of direct traffic leaves the order as it is.
    const rankOf = ({ tenant }: TenantRow): number =>
      confined.has(tenant) ? Number.MAX_SAFE_INTEGER : Math.floor(directSeats.get(tenant) ?? 0);
    const rows = new Map(
      weighed
        .sort((a, b) => rankOf(b) - rankOf(a))
        .map((row) => [
          row.tenant,
          this.withDirect(row, directSeats.get(row.tenant), confined.has(row.tenant)),
        ]),
    );
    const endMs = performance.now();
    this.table = { rows, untilMs: endMs + Math.min(1000, (endMs - startMs) * REUSE_FACTOR) };
    return rows;
  }

  /** The active tenants, then idle ones. */
  top(limit: number, listsDirectUsers = false): TopReport {
    const { tenancy } = this.sources;
    const active = this.activeRows();
    const tenants = [...active.values()].slice(0, limit);
    for (const tenant of tenancy.tenants()) {
      if (tenants.length >= limit) break;
      if (!active.has(tenant.name)) tenants.push(this.rowOf(tenant, active));
    }
    const onlyElsewhere = [...active.keys()].filter((name) => !tenancy.tenantNamed(name)).length;
    const users = listsDirectUsers ? this.sources.direct.users() : undefined;
    return this.report(tenants, tenancy.tenantCount + onlyElsewhere - tenants.length, users, limit);
  }

  /** A tenant with its active sub-tenants, and what costs most within them. */
  topOf(name: string, limit: number): TopReport {
    const tenant = this.tenantNamed(name);
    const active = this.activeRows();
    const subTenants = [...active.values()].filter((row) => row.tenant.startsWith(`${name}/`));
    const family = [this.rowOf(tenant, active), ...subTenants];
    const tenants = family.slice(0, limit);
    const users = this.sources.direct
      .users()
      .filter((user) => `${user.tenant}/`.startsWith(`${name}/`));
    return {
      ...this.report(tenants, family.length - tenants.length, users, limit),
      costliest: this.sources.activity.consumersOf(family.map((row) => row.tenant)),
    };
  }

  costliestOfAll(limit: number): Consumers {
    const all = this.sources.activity.consumersOf([...this.activeRows().keys()]);
    return mapRankings((ranking) => all[ranking].slice(0, limit));
  }

  /** Names no other tenant. Someone who is in no team hears of no other user either. */
  self(sender: Sender): SelfReport {
    const { limitedBy: tenant, user, flow } = sender.payer;
    const { activity, direct } = this.sources;
    const brakes = brakesOn(sender, this.sources.brakes, (name) => direct.tenantOf(name));
    const view = ownViewOf(sender);
    const own = [...this.activeRows().keys()].filter(
      (name) => name !== tenant.name && view.isOwn({ tenant: name }),
    );
    const consumers = activity.consumersOf([tenant.name, ...own]);
    const costliest = isInTeam(sender)
      ? consumers
      : { users: consumers.users.filter(({ name }) => name === user) };
    const { limits, rateLimits } = tenant;
    const row = this.rowOf(tenant, this.activeRows());
    const confined = tenant.limitsPerFlow ? this.sources.direct.isConfined(user) : row.confined;
    return { user, flow, ...row, confined, limits, rateLimits, brakes, costliest };
  }

  private rowOf(tenant: Tenant, active: ReadonlyMap<string, TenantRow>): TenantRow {
    return active.get(tenant.name) ?? this.withDirect(rowOf(tenant, noActivity(tenant.name)));
  }

  private withDirect(row: TenantRow, seats = 0, confined = false): TenantRow {
    return { ...row, directSeats: rounded(seats), confined };
  }

  private report(
    tenants: readonly TenantRow[],
    omittedTenants: number,
    users: readonly DirectUser[] | undefined,
    limit: number,
  ): TopReport {
    const { activity, brakes, direct } = this.sources;
    const { mode, problem, routedRatio } = direct;
    const listed = users && {
      users: users.slice(0, limit),
      omittedUsers: Math.max(0, users.length - limit),
    };
    const usedSeats = [...this.activeRows().values()].reduce((sum, row) => sum + row.usedSeats, 0);
    return {
      ...this.replicaInfo,
      windowSeconds: Math.round(activity.windowSeconds),
      seatLimit: rounded(this.sources.controller.groupLimit),
      usedSeats: rounded(usedSeats),
      brakes: brakes.list().length,
      policyRejectedAt: this.sources.policy.rejectedAt,
      tenants,
      omittedTenants,
      direct: { mode, problem, routedRatio, ...listed },
    };
  }
}
