import { ActivityWindow, type Origin } from './activity-window.ts';
import { mapRankings, rankConsumers, type Consumers } from './consumers.ts';
import { RoutedUsers } from './routed-users.ts';
import {
  busynessOfOpen,
  noActivity,
  rounded,
  roundedRates,
  type Cost,
  type OpenNow,
  type TenantActivity,
} from './tenant-activity.ts';
import { TopK } from './top-k.ts';

const PERIOD_MS = 5000;
const PERIODS_KEPT = 3;
/** The tenants of a period that get rankings. The busy ones are among the first to come. */
const MAX_TENANTS_WITH_RANKINGS = 1000;
const NO_COST: Cost = { heldSeatMs: 0, workSeatMs: 0 };

/** What each tenant has done in the last 10 to 15 seconds. Idle tenants cost nothing. */
export class Activity {
  readonly routed = new RoutedUsers();
  /** Hears of each request, and of each cost that comes later. */
  onCharge: ((origin: Origin, requests: number, refused: number, cost: Cost) => void) | undefined;
  private readonly startMs: number;
  private periods: { readonly index: number; readonly windows: Map<string, ActivityWindow> }[] = [];

  constructor(
    private readonly admission: { snapshots(): readonly OpenNow[] },
    private readonly nowMs: () => number = () => performance.now(),
  ) {
    this.startMs = nowMs();
  }

  /** The time that the means are taken over. */
  get windowSeconds(): number {
    const ageMs = this.nowMs() - this.startMs;
    const windowMs = Math.min(ageMs, (ageMs % PERIOD_MS) + (PERIODS_KEPT - 1) * PERIOD_MS);
    return Math.max(1, windowMs / 1000);
  }

  noteServed(origin: Origin, waitedMs: number, cost: Cost, wouldRefuse?: string): void {
    const window = this.windowOf(origin);
    window.requests++;
    window.waitMs += waitedMs;
    if (wouldRefuse !== undefined) window.wouldRefuse = counted(window.wouldRefuse, wouldRefuse);
    window.charge(origin, 1, 0, cost);
    this.onCharge?.(origin, 1, 0, cost);
  }

  /** What a watch or stream has cost since it was last noted. */
  noteCost(origin: Origin, cost: Cost): void {
    this.windowOf(origin).charge(origin, 0, 0, cost);
    this.onCharge?.(origin, 0, 0, cost);
  }

  noteRefused(origin: Origin, reason: string): void {
    const window = this.windowOf(origin);
    window.refused = counted(window.refused, reason);
    window.charge(origin, 0, 1, NO_COST);
    this.onCharge?.(origin, 0, 1, NO_COST);
  }

  /** Each tenant that has lately sent a request, or has one waiting or open. */
  byTenant(): Map<string, TenantActivity> {
    const rows = new Map<string, TenantActivity>();
    for (const open of this.admission.snapshots()) {
      if (open.queued + open.watches + open.streams > 0) rows.set(open.tenant, rowOf(open));
    }
    for (const windows of this.recentWindows()) {
      for (const tenant of windows.keys())
        if (!rows.has(tenant)) rows.set(tenant, noActivity(tenant));
    }
    this.addWindowsTo([...rows.values()]);
    return rows;
  }

  /** For other replicas to read. It runs at each Lease renewal, so only those chosen get a row. */
  busiest(count: number): TenantActivity[] {
    const perSecond = 1 / this.windowSeconds;
    const scores = new Map<string, { open: OpenNow; score: number }>();
    for (const open of this.admission.snapshots()) {
      const score = busynessOfOpen(open);
      if (score > 0) scores.set(open.tenant, { open, score });
    }
    for (const windows of this.recentWindows()) {
      windows.forEach((window, tenant) => {
        let entry = scores.get(tenant);
        if (!entry) {
          entry = { open: { tenant, queued: 0, watches: 0, streams: 0 }, score: 0 };
          scores.set(tenant, entry);
        }
        entry.score += (window.rankSeatMs / 1000) * perSecond;
      });
    }
    const entries = [...scores.values()];
    const least =
      Float64Array.from(entries.map(({ score }) => score))
        .sort()
        .at(-count) ?? 0;
    const rows = entries
      .filter(({ score }) => score >= least)
      .sort((a, b) => b.score - a.score)
      .slice(0, count)
      .map(({ open }) => rowOf(open));
    this.addWindowsTo(rows);
    return rows.map((row) => ({
      ...row,
      usedSeats: rounded(row.usedSeats),
      workSeats: row.workSeats && rounded(row.workSeats),
      requestsPerSecond: rounded(row.requestsPerSecond),
      waitMsPerSecond: rounded(row.waitMsPerSecond),
      refusedPerSecond: roundedRates(row.refusedPerSecond),
      wouldRefusePerSecond: roundedRates(row.wouldRefusePerSecond),
    }));
  }

  /** Within these tenants together, costliest first. */
  consumersOf(tenants: readonly string[]): Required<Consumers> {
    const perSecond = 1 / this.windowSeconds;
    const rankings = this.recentWindows().flatMap((windows) =>
      tenants.flatMap((tenant) => windows.get(tenant)?.rankings ?? []),
    );
    return mapRankings((ranking) =>
      rankConsumers(
        rankings
          .flatMap((each) => [...each[ranking].scores.values()])
          .map(({ name, requests, refused, heldSeatMs, workSeatMs }) => ({
            name,
            usedSeats: (heldSeatMs / 1000) * perSecond,
            workSeats: (workSeatMs / 1000) * perSecond,
            requestsPerSecond: requests * perSecond,
            refusedPerSecond: refused * perSecond,
          })),
      ),
    );
  }

  private addWindowsTo(rows: readonly TenantActivity[]): void {
    const perSecond = 1 / this.windowSeconds;
    for (const windows of this.recentWindows()) {
      for (const row of rows) windows.get(row.tenant)?.addTo(row, perSecond);
    }
  }

  private windowOf({ payer }: Origin): ActivityWindow {
    const index = this.periodIndex();
    let [period] = this.periods;
    if (period?.index !== index) {
      period = { index, windows: new Map() };
      this.periods = [period, ...this.periods.slice(0, PERIODS_KEPT - 1)];
    }
    let window = period.windows.get(payer.tenant.name);
    if (!window) {
      const hasRankings = period.windows.size < MAX_TENANTS_WITH_RANKINGS;
      window = new ActivityWindow(hasRankings ? mapRankings(() => new TopK()) : undefined);
      period.windows.set(payer.tenant.name, window);
    }
    return window;
  }

  private recentWindows(): Map<string, ActivityWindow>[] {
    const oldest = this.periodIndex() - PERIODS_KEPT + 1;
    return this.periods.filter(({ index }) => index >= oldest).map(({ windows }) => windows);
  }

  private periodIndex(): number {
    return Math.floor((this.nowMs() - this.startMs) / PERIOD_MS);
  }
}

function rowOf({ tenant, queued, watches, streams }: OpenNow): TenantActivity {
  return Object.assign(noActivity(tenant), { queued, watches, streams });
}

function counted(counts: Map<string, number> | undefined, reason: string): Map<string, number> {
  return (counts ?? new Map<string, number>()).set(reason, (counts?.get(reason) ?? 0) + 1);
}
