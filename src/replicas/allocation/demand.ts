import type { TenantLoad } from '../../admission/tenant-state.ts';
import { REMAINDER_SHARES, type Tenant } from '../../policy/tenant.ts';
import { rounded } from '../../telemetry/activity/tenant-activity.ts';
import type { OpenCounts, Want } from '../lease/report.ts';

const NAMED_TENANTS = 32;
const NAMED_SUB_TENANTS = 6;
const NAMED_OPEN_COUNTS = 16;
/** Demand rises at once and falls by degrees, so that a dip does not cost a tenant its seats. */
const FALL_HALF_LIFE_MS = 400;
const SILENT_HALF_LIFE_MS = 100;
const LEAST_SEATS = 0.001;
/** A tenant is named for its seats or for nearing its ceiling: this many seats weigh like reaching it. */
const LARGE_SEATS = 100;

interface TenantDemand {
  readonly tenant: Tenant;
  readonly seats: number;
}

/** Follows how many seats each tenant uses or waits for at this replica. */
export class DemandMeter {
  private demands = new Map<string, TenantDemand>();

  /** `loads` covers the last `spanMs`. The result is short, however many tenants are busy. */
  measure(loads: readonly TenantLoad[], spanMs: number): Want[] {
    const demands = new Map<string, TenantDemand>();
    for (const { tenant, usedSeatMs, waitingSeats } of loads) {
      const seats = usedSeatMs / spanMs + waitingSeats;
      if (seats > 0 && !tenant.exempt)
        demands.set(tenant.name, { tenant, seats: Math.max(seats, LEAST_SEATS) });
    }
    for (const [name, before] of this.demands) {
      const { tenant, seats } = demands.get(name) ?? { tenant: before.tenant, seats: 0 };
      if (seats >= before.seats) continue;
      const kept = 0.5 ** (spanMs / (seats > 0 ? FALL_HALF_LIFE_MS : SILENT_HALF_LIFE_MS));
      const fallen = seats + (before.seats - seats) * kept;
      if (fallen >= LEAST_SEATS) demands.set(name, { tenant, seats: fallen });
    }
    this.demands = demands;
    // Tenants that want about the same for each share are sated together, so they can go as one.
    const bandOf = ({ seats, shares }: Want): number => Math.floor(Math.log2(seats / shares));
    return condense(byTopTenant(demands.values()), NAMED_TENANTS, bandOf);
  }
}

/** The watches and streams of the tenants that are nearest to a limit on them. */
export function openCountsOf(loads: readonly TenantLoad[]): OpenCounts[] {
  const counts = new Map<string, OpenCounts & { fullness: number }>();
  const add = ({ name, limits }: Tenant, load: TenantLoad): void => {
    const watches = load.watches + (counts.get(name)?.watches ?? 0);
    const streams = load.streams + (counts.get(name)?.streams ?? 0);
    const fullness = Math.max(watches / (limits.watches + 1), streams / (limits.streams + 1));
    if (fullness > 0) counts.set(name, { name, watches, streams, fullness });
  };
  for (const load of loads) {
    if (load.tenant.limitsPerFlow) continue;
    add(load.tenant, load);
    if (load.tenant.parent) add(load.tenant.parent, load);
  }
  return [...counts.values()]
    .sort((a, b) => b.fullness - a.fullness)
    .slice(0, NAMED_OPEN_COUNTS)
    .map(({ name, watches, streams }) => ({ name, watches, streams }));
}

function byTopTenant(demands: Iterable<TenantDemand>): Want[] {
  const families = new Map<string, { top: Tenant; members: Want[] }>();
  for (const { tenant, seats } of demands) {
    const top = tenant.parent ?? tenant;
    let family = families.get(top.name);
    if (family === undefined) families.set(top.name, (family = { top, members: [] }));
    family.members.push(
      tenant.parent ? wantOf(tenant, seats) : { name: top.name, shares: REMAINDER_SHARES, seats },
    );
  }
  return Array.from(families.values(), ({ top, members }) => {
    const want = wantOf(
      top,
      members.reduce((sum, { seats }) => sum + seats, 0),
    );
    if (members.some(({ name }) => name !== top.name))
      want.within = condense(members, NAMED_SUB_TENANTS, () => 0);
    return want;
  });
}

function wantOf({ name, shares, limits, limitsPerFlow }: Tenant, seats: number): Want {
  const hasCeiling = limits.seats < Infinity && !limitsPerFlow;
  return { name, shares, seats, ceiling: hasCeiling ? limits.seats : undefined };
}

/** Names the `named` largest, and adds up the others within each band. */
function condense(wants: Want[], named: number, bandOf: (want: Want) => number): Want[] {
  const size = ({ seats, ceiling = Infinity }: Want): number =>
    seats / Math.min(ceiling, LARGE_SEATS);
  wants.sort((a, b) => size(b) - size(a));
  const bands = new Map<number, Want>();
  for (const { shares, seats, ceiling = Infinity } of wants.slice(named)) {
    const want = { shares, seats: Math.min(seats, ceiling) };
    const band = bands.get(bandOf(want));
    if (band === undefined) bands.set(bandOf(want), want);
    else {
      band.shares += want.shares;
      band.seats += want.seats;
    }
  }
  const rows = [...wants.slice(0, named), ...bands.values()];
  for (const row of rows) row.seats = rounded(row.seats);
  return rows;
}
