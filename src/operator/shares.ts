import { REMAINDER_SHARES, type Roster, type Tenant } from '../policy/tenant.ts';
import {
  busyness,
  rounded,
  roundedRates,
  totalRate,
  type RatesByReason,
  type TenantActivity,
} from '../telemetry/tenant-activity.ts';

/** Headroom and a moving limit put even a tenant that is held to its share a little above it. */
const OVER_SHARE_MARGIN = 1.1;

/** With more seats free than this leaves, nobody would wait, however uneven the use. */
const FULL_AT = 0.9;

/** One row of `top`. */
export interface TenantRow {
  readonly tenant: string;
  readonly mode: Tenant['mode'];
  readonly exempt: boolean;
  readonly shares: number;
  /** Its part by weight among the tenants that are active: the least that it gets if it asks. */
  readonly shareOwed: number;
  /** Its part of the seats that those tenants use. Both are 0 for an exempt tenant. */
  readonly shareUsed: number;
  /** The seats are full, and it uses more of them than it is owed. */
  readonly overShare: boolean;
  readonly usedSeats: number;
  readonly requestsPerSecond: number;
  readonly queued: number;
  readonly meanWaitMs: number;
  readonly refusedPerSecond: number;
  readonly refusedByReason: RatesByReason;
  readonly wouldRefusePerSecond: number;
  readonly wouldRefuseByReason: RatesByReason;
  readonly watches: number;
  readonly streams: number;
}

/** Sets each tenant's activity against its share, busiest first. Tenants that are gone drop out. */
export function weighTenants(
  activities: Iterable<TenantActivity>,
  roster: Roster,
  seatLimit: number,
): TenantRow[] {
  const known = [...activities].flatMap((activity) => {
    const tenant = roster.tenantNamed(activity.tenant);
    return tenant ? [{ tenant, activity, busyness: busyness(activity) }] : [];
  });
  const rivals = known.filter(({ tenant, activity }) => !tenant.exempt && isAsking(activity));
  const owed = owedShares(rivals.map(({ tenant }) => tenant));
  const allSeats = rivals.reduce((sum, { activity }) => sum + activity.usedSeats, 0);
  const isFull = allSeats >= seatLimit * FULL_AT;
  return known
    .sort((a, b) => b.busyness - a.busyness)
    .map(({ tenant, activity }) => {
      const shareOwed = owed.get(tenant.name) ?? 0;
      const usedSeats = tenant.exempt ? 0 : activity.usedSeats;
      return rowOf(tenant, activity, {
        shareOwed: rounded(shareOwed),
        shareUsed: rounded(usedSeats > 0 ? usedSeats / allSeats : 0),
        overShare: isFull && usedSeats > shareOwed * seatLimit * OVER_SHARE_MARGIN,
      });
    });
}

export function rowOf(
  { mode, exempt, shares }: Tenant,
  activity: TenantActivity,
  standing = { shareOwed: 0, shareUsed: 0, overShare: false },
): TenantRow {
  const { requestsPerSecond, waitMsPerSecond, refusedPerSecond, wouldRefusePerSecond } = activity;
  return {
    tenant: activity.tenant,
    mode,
    exempt,
    shares,
    ...standing,
    usedSeats: rounded(activity.usedSeats),
    requestsPerSecond: rounded(requestsPerSecond),
    queued: activity.queued,
    meanWaitMs: rounded(requestsPerSecond > 0 ? waitMsPerSecond / requestsPerSecond : 0),
    refusedPerSecond: rounded(totalRate(refusedPerSecond)),
    refusedByReason: roundedRates(refusedPerSecond),
    wouldRefusePerSecond: rounded(totalRate(wouldRefusePerSecond)),
    wouldRefuseByReason: roundedRates(wouldRefusePerSecond),
    watches: activity.watches,
    streams: activity.streams,
  };
}

function isAsking({ usedSeats, requestsPerSecond, queued }: TenantActivity): boolean {
  return usedSeats + requestsPerSecond + queued > 0;
}

/** The top level divides the whole, and each family divides its part. */
function owedShares(tenants: readonly Tenant[]): Map<string, number> {
  const weightInFamily = (tenant: Tenant): number =>
    tenant.parent ? tenant.shares : REMAINDER_SHARES;
  const familyWeights = new Map<string, number>();
  let allShares = 0;
  for (const tenant of tenants) {
    const { name, shares } = tenant.parent ?? tenant;
    if (!familyWeights.has(name)) allShares += shares;
    familyWeights.set(name, (familyWeights.get(name) ?? 0) + weightInFamily(tenant));
  }
  return new Map(
    tenants.map((tenant) => {
      const { name, shares } = tenant.parent ?? tenant;
      const partOfFamily = weightInFamily(tenant) / (familyWeights.get(name) ?? Infinity);
      return [tenant.name, (shares / allShares) * partOfFamily];
    }),
  );
}
