import { Leaderboard } from './top-k.ts';
import { Sheet, type Origin } from './activity-window.ts';
import { mapBoards, rankSpenders, type Spenders } from './consumers.ts';
import {
  busynessOfOpen,
  noActivity,
  rounded,
  roundedRates,
  type Cost,
  type OpenNow,
  type TenantActivity,
} from './tenant-activity.ts';

const PERIOD_MS = 5000;
const PERIODS_KEPT = 3;
/** The tenants of a period that get leaderboards. The busy ones are among the first to come. */
const MAX_TENANTS_WITH_BOARDS = 1000;
const NO_COST: Cost = { heldSeatMs: 0, workSeatMs: 0 };

/** What each tenant has done in the last 10 to 15 seconds. Idle tenants cost nothing. */
export class Activity {
  private readonly startMs: number;
  private periods: { readonly index: number; readonly sheets: Map<string, Sheet> }[] = [];

  constructor(
    private readonly admission: { standings(): readonly OpenNow[] },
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
    const sheet = this.sheetOf(origin);
    sheet.requests++;
    sheet.waitMs += waitedMs;
    if (wouldRefuse !== undefined) sheet.wouldRefuse = counted(sheet.wouldRefuse, wouldRefuse);
    sheet.charge(origin, 1, 0, cost);
  }

  /** What a watch or stream has cost since it was last noted. */
  noteCost(origin: Origin, cost: Cost): void {
    this.sheetOf(origin).charge(origin, 0, 0, cost);
  }

  noteRefused(origin: Origin, reason: string): void {
    const sheet = this.sheetOf(origin);
    sheet.refused = counted(sheet.refused, reason);
    sheet.charge(origin, 0, 1, NO_COST);
  }

  /** Each tenant that has lately sent a request, or has one waiting or open. */
  byTenant(): Map<string, TenantActivity> {
    const rows = new Map<string, TenantActivity>();
    for (const open of this.admission.standings()) {
      if (open.queued + open.watches + open.streams > 0) rows.set(open.tenant, rowOf(open));
    }
    for (const sheets of this.recentSheets()) {
      for (const tenant of sheets.keys())
        if (!rows.has(tenant)) rows.set(tenant, noActivity(tenant));
    }
    this.addSheetsTo([...rows.values()]);
    return rows;
  }

  /** For other replicas to read. It runs at each Lease renewal, so only those chosen get a row. */
  busiest(count: number): TenantActivity[] {
    const perSecond = 1 / this.windowSeconds;
    const scores = new Map<string, { open: OpenNow; score: number }>();
    for (const open of this.admission.standings()) {
      const score = busynessOfOpen(open);
      if (score > 0) scores.set(open.tenant, { open, score });
    }
    for (const sheets of this.recentSheets()) {
      sheets.forEach((sheet, tenant) => {
        let entry = scores.get(tenant);
        if (!entry) {
          entry = { open: { tenant, queued: 0, watches: 0, streams: 0 }, score: 0 };
          scores.set(tenant, entry);
        }
        entry.score += (sheet.rankSeatMs / 1000) * perSecond;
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
    this.addSheetsTo(rows);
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
  spendersOf(tenants: readonly string[]): Spenders {
    const perSecond = 1 / this.windowSeconds;
    const boards = this.recentSheets().flatMap((sheets) =>
      tenants.flatMap((tenant) => sheets.get(tenant)?.boards ?? []),
    );
    return mapBoards((board) =>
      rankSpenders(
        boards
          .flatMap((each) => [...each[board].scores.values()])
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

  private addSheetsTo(rows: readonly TenantActivity[]): void {
    const perSecond = 1 / this.windowSeconds;
    for (const sheets of this.recentSheets()) {
      for (const row of rows) sheets.get(row.tenant)?.addTo(row, perSecond);
    }
  }

  private sheetOf({ payer }: Origin): Sheet {
    const index = this.periodIndex();
    let [period] = this.periods;
    if (period?.index !== index) {
      period = { index, sheets: new Map() };
      this.periods = [period, ...this.periods.slice(0, PERIODS_KEPT - 1)];
    }
    let sheet = period.sheets.get(payer.tenant.name);
    if (!sheet) {
      const hasBoards = period.sheets.size < MAX_TENANTS_WITH_BOARDS;
      sheet = new Sheet(hasBoards ? mapBoards(() => new Leaderboard()) : undefined);
      period.sheets.set(payer.tenant.name, sheet);
    }
    return sheet;
  }

  private recentSheets(): Map<string, Sheet>[] {
    const oldest = this.periodIndex() - PERIODS_KEPT + 1;
    return this.periods.filter(({ index }) => index >= oldest).map(({ sheets }) => sheets);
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
