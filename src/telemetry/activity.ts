import type { RequestInfo } from '../kube/request-info.ts';
import { Leaderboard } from './leaderboard.ts';
import {
  addRates,
  busyness,
  noActivity,
  rounded,
  roundedRates,
  SEAT_MS_PER_REQUEST,
  type TenantActivity,
} from './tenant-activity.ts';

const PERIOD_MS = 5000;
const PERIODS_KEPT = 3;
/** The tenants of a period that get leaderboards. The busy ones are among the first to come. */
const MAX_TENANTS_WITH_BOARDS = 1000;

export const BOARDS = ['users', 'userAgents', 'requestKinds'] as const;
export type BoardName = (typeof BOARDS)[number];

/** Who asks for what. */
export interface Origin {
  readonly payer: { readonly tenant: { readonly name: string }; readonly user: string };
  readonly userAgent: string;
  readonly request: RequestInfo;
}

export interface Spender {
  readonly name: string;
  usedSeats: number;
  requestsPerSecond: number;
  refusedPerSecond: number;
}

export type Spenders = Record<BoardName, Spender[]>;

interface OpenNow {
  readonly tenant: string;
  readonly queued: number;
  readonly watches: number;
  readonly streams: number;
}

/** One tenant in one period. */
class Sheet {
  requests = 0;
  waitMs = 0;
  seatMs = 0;
  refused: Map<string, number> | undefined;
  wouldRefuse: Map<string, number> | undefined;

  constructor(readonly boards: Readonly<Record<BoardName, Leaderboard>> | undefined) {}

  rank({ payer, userAgent, request }: Origin, requests: number, refused: number, ms: number): void {
    const { boards } = this;
    if (!boards) return;
    boards.users.add(payer.user, requests, refused, ms);
    boards.userAgents.add(userAgent, requests, refused, ms);
    boards.requestKinds.add(kindOf(request), requests, refused, ms);
  }
}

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

  noteServed(origin: Origin, waitedMs: number, seatMs: number, wouldRefuse?: string): void {
    const sheet = this.sheetOf(origin);
    sheet.requests++;
    sheet.waitMs += waitedMs;
    sheet.seatMs += seatMs;
    if (wouldRefuse !== undefined) sheet.wouldRefuse = counted(sheet.wouldRefuse, wouldRefuse);
    sheet.rank(origin, 1, 0, seatMs);
  }

  /** What a watch or stream has cost since it was last noted. */
  noteCost(origin: Origin, seatMs: number): void {
    const sheet = this.sheetOf(origin);
    sheet.seatMs += seatMs;
    sheet.rank(origin, 0, 0, seatMs);
  }

  noteRefused(origin: Origin, reason: string): void {
    const sheet = this.sheetOf(origin);
    sheet.refused = counted(sheet.refused, reason);
    sheet.rank(origin, 0, 1, 0);
  }

  /** Each tenant that has lately sent a request, or has one waiting or open. */
  byTenant(): Map<string, TenantActivity> {
    const perSecond = 1 / this.windowSeconds;
    const rows = new Map<string, TenantActivity>();
    for (const { tenant, queued, watches, streams } of this.admission.standings()) {
      if (queued + watches + streams === 0) continue;
      rows.set(tenant, { ...noActivity(tenant), queued, watches, streams });
    }
    for (const sheets of this.recentSheets()) {
      for (const [tenant, sheet] of sheets) {
        const row = rows.get(tenant) ?? noActivity(tenant);
        rows.set(tenant, row);
        row.usedSeats += (sheet.seatMs / 1000) * perSecond;
        row.requestsPerSecond += sheet.requests * perSecond;
        row.waitMsPerSecond += sheet.waitMs * perSecond;
        if (sheet.refused) addRates(row.refusedPerSecond, sheet.refused, perSecond);
        if (sheet.wouldRefuse) addRates(row.wouldRefusePerSecond, sheet.wouldRefuse, perSecond);
      }
    }
    return rows;
  }

  /** For other replicas to read. */
  busiest(count: number): TenantActivity[] {
    return [...this.byTenant().values()]
      .map((row) => ({ row, busyness: busyness(row) }))
      .sort((a, b) => b.busyness - a.busyness)
      .slice(0, count)
      .map(({ row }) => ({
        ...row,
        usedSeats: rounded(row.usedSeats),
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
          .map(({ name, requests, refused, seatMs }) => ({
            name,
            usedSeats: (seatMs / 1000) * perSecond,
            requestsPerSecond: requests * perSecond,
            refusedPerSecond: refused * perSecond,
          })),
      ),
    );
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

export function mapBoards<T>(make: (board: BoardName) => T): Record<BoardName, T> {
  return {
    users: make('users'),
    userAgents: make('userAgents'),
    requestKinds: make('requestKinds'),
  };
}

/** Adds up the entries of each name, and puts the costliest first. */
export function rankSpenders(entries: readonly Spender[]): Spender[] {
  const byName = new Map<string, Spender>();
  for (const { name, usedSeats, requestsPerSecond, refusedPerSecond } of entries) {
    const sum = byName.get(name);
    byName.set(name, {
      name,
      usedSeats: rounded(usedSeats + (sum?.usedSeats ?? 0)),
      requestsPerSecond: rounded(requestsPerSecond + (sum?.requestsPerSecond ?? 0)),
      refusedPerSecond: rounded(refusedPerSecond + (sum?.refusedPerSecond ?? 0)),
    });
  }
  const workOf = ({ usedSeats, requestsPerSecond, refusedPerSecond }: Spender): number =>
    usedSeats * 1000 + (requestsPerSecond + refusedPerSecond) * SEAT_MS_PER_REQUEST;
  return [...byName.values()].sort((a, b) => workOf(b) - workOf(a));
}

/** Such as `list deployments.apps`, `create pods/exec` or `get /version`. */
function kindOf(request: RequestInfo): string {
  const { verb, apiGroup, resource, subresource } = request;
  if (!request.isResourceRequest) return `${verb} ${request.path}`;
  return `${verb} ${resource}${apiGroup && `.${apiGroup}`}${subresource && `/${subresource}`}`;
}

function counted(counts: Map<string, number> | undefined, reason: string): Map<string, number> {
  return (counts ?? new Map<string, number>()).set(reason, (counts?.get(reason) ?? 0) + 1);
}
