import { z } from 'zod';

const amount = z.number().nonnegative();
const ratesByReason = z.record(z.string().regex(/^[a-z-]{1,32}$/), amount);

/** What one tenant does at one replica. Every figure adds up over replicas. */
export const tenantActivitySchema = z.object({
  tenant: z.string().max(512),
  /** These are means over the last seconds. */
  usedSeats: amount,
  /** The seats that an idle server next door would have needed. Version 0.1.0 does not report it. */
  workSeats: amount.optional(),
  requestsPerSecond: amount,
  waitMsPerSecond: amount,
  refusedPerSecond: ratesByReason,
  wouldRefusePerSecond: ratesByReason,
  /** These hold now. */
  queued: amount,
  watches: amount,
  streams: amount,
});

export type TenantActivity = z.output<typeof tenantActivitySchema>;
export type OpenNow = Pick<TenantActivity, 'tenant' | 'queued' | 'watches' | 'streams'>;
/** What a request has cost: the seats that it held times how long, and the work in that. */
export interface Cost {
  readonly heldSeatMs: number;
  readonly workSeatMs: number;
}
export type RatesByReason = TenantActivity['refusedPerSecond'];

export function noActivity(tenant: string): TenantActivity {
  return {
    tenant,
    usedSeats: 0,
    workSeats: 0,
    requestsPerSecond: 0,
    waitMsPerSecond: 0,
    refusedPerSecond: {},
    wouldRefusePerSecond: {},
    queued: 0,
    watches: 0,
    streams: 0,
  };
}

export function addActivity(sum: TenantActivity, more: TenantActivity): void {
  sum.usedSeats += more.usedSeats;
  sum.workSeats = sumOfWork(sum.workSeats, more.workSeats);
  sum.requestsPerSecond += more.requestsPerSecond;
  sum.waitMsPerSecond += more.waitMsPerSecond;
  addRates(sum.refusedPerSecond, Object.entries(more.refusedPerSecond));
  addRates(sum.wouldRefusePerSecond, Object.entries(more.wouldRefusePerSecond));
  sum.queued += more.queued;
  sum.watches += more.watches;
  sum.streams += more.streams;
}

/** Unknown if either part is. */
export function sumOfWork(seats: number | undefined, more: number | undefined): number | undefined {
  return seats === undefined || more === undefined ? undefined : rounded(seats + more);
}

export function addRates(sum: RatesByReason, rates: Iterable<[string, number]>, scale = 1): void {
  for (const [reason, rate] of rates) {
    sum[reason] = (Object.hasOwn(sum, reason) ? (sum[reason] ?? 0) : 0) + rate * scale;
  }
}

export function totalRate(rates: RatesByReason): number {
  return Object.values(rates).reduce((sum, rate) => sum + rate, 0);
}

/** A request counts as this much work besides its cost, so that a caller who is only refused ranks too. */
export const SEAT_MS_PER_REQUEST = 0.5;

/** Orders tenants: the work that one causes, its queue, and a little for all else that it does. */
export function busyness(activity: TenantActivity, workSeats: number): number {
  const requests = activity.requestsPerSecond + totalRate(activity.refusedPerSecond);
  return workSeats + (requests * SEAT_MS_PER_REQUEST) / 1000 + busynessOfOpen(activity);
}

export function busynessOfOpen({ queued, watches, streams }: OpenNow): number {
  return (queued + (watches + streams) / 100) / 1000;
}

/** Four digits, which keeps the JSON short. */
export function rounded(value: number): number {
  return Number.isInteger(value) ? value : Number(value.toPrecision(4));
}

export function roundedRates(rates: RatesByReason): RatesByReason {
  return Object.fromEntries(Object.entries(rates).map(([reason, rate]) => [reason, rounded(rate)]));
}
