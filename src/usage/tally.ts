// The one report, whatever its source.
import { rounded } from '../telemetry/activity/tenant-activity.ts';
import { addAmounts, noAmounts, RowTable, sumBy, type Amounts, type UsageRow } from './rows.ts';
import { mergeEvents, MINUTE_MS, type Span, type TimelineEvent } from './timeline.ts';

const MAX_ROWS = 40_000;
const MAX_STEPS = 200;
const MAX_EVENTS = 10_000;
const CLIENTS_LISTED = 100;
/** Each is a multiple of the one before. */
const STEPS_MS = [1, 5, 15, 60, 360, 1440, 10_080].map((minutes) => minutes * MINUTE_MS);

export interface TenantUsage extends Amounts {
  readonly tenant: string;
  /** Its part of all work, from 0 to 1. */
  readonly share: number;
  readonly users: readonly (Amounts & { readonly user: string })[];
  readonly userAgents: readonly (Amounts & { readonly userAgent: string })[];
  readonly requestKinds: readonly (Amounts & { readonly kind: string })[];
}

/** Times are in ISO 8601. docs/usage.md describes this format. */
export interface UsageReport extends Amounts {
  readonly version: 1;
  readonly source: 'history' | 'prometheus' | 'audit-log';
  readonly isEstimate: boolean;
  readonly since: string;
  readonly until: string;
  readonly notes: readonly string[];
  readonly gaps: readonly { since: string; until: string; replica?: string | undefined }[];
  /** An audit log's entries that are not in the figures, by the reason. */
  readonly skipped?: readonly { reason: string; count: number; firstAt: string }[];
  readonly tenants: readonly TenantUsage[];
  /** The costliest. */
  readonly clients: readonly (Amounts & Pick<UsageRow, 'tenant' | 'user' | 'userAgent'>)[];
  readonly stepSeconds: number;
  readonly series: readonly { at: string; workSeconds: Readonly<Record<string, number>> }[];
  readonly timeline: readonly (Omit<TimelineEvent, 'atMs' | 'untilMs'> & {
    at: string;
    until?: string | undefined;
  })[];
}

export const isoOf = (epochMs: number): string => new Date(epochMs).toISOString();

export function stepMsFor([sinceMs, untilMs]: Span): number {
  return (
    STEPS_MS.find((stepMs) => untilMs - sinceMs <= stepMs * MAX_STEPS) ?? Math.max(...STEPS_MS)
  );
}

/** Takes rows in any order, in bounded memory. */
export class Tally {
  readonly notes: string[] = [];
  private readonly table = new RowTable(MAX_ROWS);
  private readonly events: TimelineEvent[] = [];
  private readonly gaps: UsageReport['gaps'][number][] = [];
  private workByStep = new Map<number, Map<string, number>>();
  private firstMs = Infinity;
  private lastMs = -Infinity;

  constructor(private stepMs = MINUTE_MS) {}

  /** From the first row to the last. */
  get span(): Span {
    return [this.firstMs, this.lastMs];
  }

  add(atMs: number, row: UsageRow): void {
    this.table.add(row);
    if (atMs < this.firstMs || atMs > this.lastMs) this.widenTo(atMs);
    this.addToStep(atMs, row.tenant, row.workSeconds);
  }

  addEvent(event: TimelineEvent): void {
    if (this.events.length < MAX_EVENTS) this.events.push(event);
  }

  addGap([sinceMs, untilMs]: Span, replica?: string): void {
    if (this.gaps.length < MAX_EVENTS)
      this.gaps.push({ since: isoOf(sinceMs), until: isoOf(untilMs), replica });
  }

  report(source: UsageReport['source'], [sinceMs, untilMs]: Span): UsageReport {
    const rows = [...this.table.rows()];
    const total = noAmounts();
    const rowsByTenant = new Map<string, UsageRow[]>();
    for (const row of rows) {
      addAmounts(total, row);
      if (rowsByTenant.get(row.tenant)?.push(row) === undefined)
        rowsByTenant.set(row.tenant, [row]);
    }
    const tenants = sumBy(rows, 'tenant').map((sum) => {
      const own = rowsByTenant.get(sum.tenant) ?? [];
      return {
        ...tidied(sum),
        share: rounded(sum.workSeconds / (total.workSeconds || 1)),
        users: sumBy(own, 'user').map(tidied),
        userAgents: sumBy(own, 'userAgent').map(tidied),
        requestKinds: sumBy(own, 'kind').map(tidied),
      };
    });
    const series = [...this.workByStep]
      .sort(([a], [b]) => a - b)
      .map(([atMs, work]) => ({
        at: isoOf(atMs),
        workSeconds: Object.fromEntries(
          Array.from(work, ([tenant, seconds]) => [tenant, rounded(seconds)]),
        ),
      }));
    return {
      ...{ version: 1, source, isEstimate: source === 'audit-log' },
      ...{ since: isoOf(sinceMs), until: isoOf(untilMs), notes: this.notes, gaps: this.gaps },
      ...tidied(total),
      tenants,
      clients: sumBy(rows, 'tenant', 'user', 'userAgent').slice(0, CLIENTS_LISTED).map(tidied),
      stepSeconds: this.stepMs / 1000,
      series,
      timeline: mergeEvents(this.events).map(({ atMs, untilMs: endMs, ...event }) => ({
        at: isoOf(atMs),
        until: endMs === undefined ? undefined : isoOf(endMs),
        ...event,
      })),
    };
  }

  private widenTo(atMs: number): void {
    this.firstMs = Math.min(this.firstMs, atMs);
    this.lastMs = Math.max(this.lastMs, atMs);
    if (this.lastMs - this.firstMs <= this.stepMs * MAX_STEPS) return;
    const stepMs = stepMsFor(this.span);
    if (stepMs <= this.stepMs) return;
    const finer = this.workByStep;
    [this.stepMs, this.workByStep] = [stepMs, new Map<number, Map<string, number>>()];
    for (const [startMs, work] of finer)
      for (const [tenant, seconds] of work) this.addToStep(startMs, tenant, seconds);
  }

  private addToStep(atMs: number, tenant: string, seconds: number): void {
    const startMs = Math.floor(atMs / this.stepMs) * this.stepMs;
    let work = this.workByStep.get(startMs);
    if (!work) this.workByStep.set(startMs, (work = new Map<string, number>()));
    work.set(tenant, (work.get(tenant) ?? 0) + seconds);
  }
}

function tidied<T extends Amounts>(sum: T): T {
  const micro = (seconds: number): number => Math.round(seconds * 1e6) / 1e6;
  return {
    ...sum,
    ...{ requests: Math.round(sum.requests), refused: Math.round(sum.refused) },
    ...{ workSeconds: micro(sum.workSeconds), directWorkSeconds: micro(sum.directWorkSeconds) },
  };
}
