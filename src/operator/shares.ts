import { REMAINDER_SHARES, type Tenant, type TenantRegistry } from '../policy/tenant.ts';
import {
  busyness,
  rounded,
  roundedRates,
  totalRate,
  type RatesByReason,
  type TenantActivity,
} from '../telemetry/activity/tenant-activity.ts';

/** Headroom and a moving limit put even a tenant that is held to its share a little above it. */
const OVER_SHARE_MARGIN = 1.1;

/** With more seats free than this leaves, nobody would wait, however uneven the use. */
const FULL_AT = 0.9;

/** Less work than one worker does cannot be what slows a server. */
const LEAST_FLOOD_WORK_SEATS = 1;

export interface ServerLoad {
  readonly seatLimit: number;
  /** Beyond `targetSlowdown`. The limit does not show it while the load is only observed. */
  readonly isServerSlow: boolean;
}

/** One row of `top`. */
export interface TenantRow {
  readonly tenant: string;
  readonly mode: Tenant['mode'];
  readonly exempt: boolean;
  readonly shares: number;
  /** Its part by weight among the tenants that are active: the least that it gets if it asks. */
  readonly shareOwed: number;
  /** Its part of the work that those tenants cause. Both are 0 for an exempt tenant. */
  readonly shareUsed: number;
  /** The server is full, and it causes more of the work than it is owed. */
  readonly overShare: boolean;
  readonly usedSeats: number;
  /** Absent if a replica that serves the tenant does not report it. */
  readonly workSeats?: number;
  readonly requestsPerSecond: number;
  readonly queued: number;
  readonly meanWaitMs: number;
  readonly refusedPerSecond: number;
  readonly refusedByReason: RatesByReason;
  readonly wouldRefusePerSecond: number;
  readonly wouldRefuseByReason: RatesByReason;
  readonly watches: number;
  readonly streams: number;
  /** APF's seats, held by requests that bypass the proxy. These two are absent in version 0.1.0. */
  readonly directSeats?: number;
  /** Some of its users are in APF's narrow level. */
  readonly confined?: boolean;
}

/** Sets each tenant's activity against its share, busiest first. Tenants that are gone drop out. */
export function weighTenants(
  activities: Iterable<TenantActivity>,
  registry: TenantRegistry,
  { seatLimit, isServerSlow }: ServerLoad,
): TenantRow[] {
  const known = [...activities].flatMap((activity) => {
    const tenant = registry.tenantNamed(activity.tenant);
    return tenant ? [{ tenant, activity }] : [];
  });
  const workOf = measureOfWork(known.map(({ activity }) => activity));
  const rivals = known.filter(({ tenant, activity }) => !tenant.exempt && isAsking(activity));
  const owed = owedShares(rivals.map(({ tenant }) => tenant));
  const allWork = rivals.reduce((sum, { activity }) => sum + workOf(activity), 0);
  const allSeats = rivals.reduce((sum, { activity }) => sum + activity.usedSeats, 0);
  // The limit is that of this moment and may just have leapt, whereas the waits span the window.
  const wasFull = rivals.some(({ tenant, activity }) => queuedForTheLimit(tenant, activity));
  const fullness = Math.max(allSeats / seatLimit, wasFull ? 1 : 0);
  const isFlooded = isServerSlow && allWork >= LEAST_FLOOD_WORK_SEATS;
  return known
    .map((each) => ({ ...each, busyness: busyness(each.activity, workOf(each.activity)) }))
    .sort((a, b) => b.busyness - a.busyness)
    .map(({ tenant, activity }) => {
      const shareOwed = owed.get(tenant.name) ?? 0;
      const work = tenant.exempt ? 0 : workOf(activity);
      const shareUsed = work > 0 ? work / allWork : 0;
      const wouldWait = isFlooded && tenant.mode === 'observe';
      return rowOf(tenant, activity, {
        shareOwed: rounded(shareOwed),
        shareUsed: rounded(shareUsed),
        overShare: isOverShare(shareUsed, shareOwed, wouldWait ? Infinity : fullness),
      });
    });
}

/** Work and seats held do not add up, so where a replica reports no work, seats stand in for all. */
function measureOfWork(all: readonly TenantActivity[]): (activity: TenantActivity) => number {
  const isKnown =
    all.every(({ workSeats }) => workSeats !== undefined) &&
    all.some(({ workSeats }) => workSeats !== 0);
  return ({ workSeats = 0, usedSeats }) => (isKnown ? workSeats : usedSeats);
}

/** On average a request of its waited, and no seat quota of its own can be the reason. */
function queuedForTheLimit({ limits, parent }: Tenant, activity: TenantActivity): boolean {
  const quota = Math.min(limits.seats, parent?.limits.seats ?? Infinity);
  return quota === Infinity && activity.waitMsPerSecond >= 1000;
}

/** `fullness` is the seats held as a multiple of the limit. */
function isOverShare(shareUsed: number, shareOwed: number, fullness: number): boolean {
  const tolerated = shareOwed * OVER_SHARE_MARGIN;
  // One that is owed nearly everything has no room for the whole margin.
  const isCause = shareUsed >= Math.min(tolerated, (1 + shareOwed) / 2);
  return fullness >= FULL_AT && isCause && shareUsed * fullness > tolerated;
}

export function rowOf(
  { mode, exempt, shares }: Tenant,
  activity: TenantActivity,
  share = { shareOwed: 0, shareUsed: 0, overShare: false },
): TenantRow {
  const { requestsPerSecond, waitMsPerSecond, refusedPerSecond, wouldRefusePerSecond } = activity;
  return {
    tenant: activity.tenant,
    mode,
    exempt,
    shares,
    ...share,
    usedSeats: rounded(activity.usedSeats),
    workSeats: activity.workSeats && rounded(activity.workSeats),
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
