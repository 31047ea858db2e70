import { kindOf, type Origin } from '../../telemetry/activity/activity-window.ts';
import type { Cost } from '../../telemetry/activity/tenant-activity.ts';
import { clipped, coarsen, RowTable, type UsageRow } from '../rows.ts';
import {
  LEAST_OVERLOAD_MS,
  MINUTE_MS,
  overloadOf,
  type Span,
  type TimelineEvent,
} from '../timeline.ts';
import { MAX_LINE_BYTES, type HistoryFiles } from './files.ts';
import { lineOf, type Period } from './format.ts';
import { UserSeries } from './user-series.ts';

export const TICK_MS = 1000;
const MAX_OPEN_ROWS = 4000;
/** Of a minute's rows, so many are stored whole, and so many more by user. */
export const STORED_ROWS = 300;
const MAX_EVENTS_PER_MINUTE = 100;
const MAX_MESSAGE_LENGTH = 1000;

/** What this replica has served, by the minute. */
export class History {
  readonly userSeries = new UserSeries(() => this.table.rows());
  private table = new RowTable(MAX_OPEN_ROWS);
  private events: TimelineEvent[] = [];
  private overloadedAtMs: number[] = [];
  private sinceMs: number;
  private unwritten: { readonly period: Period; readonly written: Promise<void> } | undefined;

  constructor(
    readonly files: HistoryFiles,
    private readonly epochMs: () => number = Date.now,
  ) {
    this.sinceMs = epochMs();
  }

  charge({ payer, userAgent, info }: Origin, requests: number, refused: number, cost: Cost): void {
    this.table.add({
      tenant: (payer.onBehalfOf ?? payer.tenant).name,
      user: clipped(payer.user),
      userAgent: clipped(userAgent),
      kind: clipped(kindOf(info)),
      requests,
      refused,
      workSeconds: cost.workSeatMs / 1000,
      directWorkSeconds: 0,
    });
  }

  /** APF's dump shows no user agent, and samples cannot count requests. */
  chargeDirect(
    { tenant, user, kind }: Pick<UsageRow, 'tenant' | 'user' | 'kind'>,
    workSeconds: number,
  ): void {
    const amounts = { requests: 0, refused: 0, workSeconds, directWorkSeconds: workSeconds };
    this.table.add({
      tenant,
      user: clipped(user),
      userAgent: '(direct)',
      kind: clipped(kind),
      ...amounts,
    });
  }

  note({ reason, tenant, message }: Omit<TimelineEvent, 'atMs'>): void {
    if (this.events.length >= MAX_EVENTS_PER_MINUTE) return;
    this.events.push({
      atMs: this.epochMs(),
      reason,
      tenant,
      message: message.slice(0, MAX_MESSAGE_LENGTH),
    });
  }

  /** Call it every `TICK_MS`. */
  tick(isOverloaded: boolean): void {
    const nowMs = this.epochMs();
    if (isOverloaded) this.overloadedAtMs.push(nowMs);
    if (Math.floor(nowMs / MINUTE_MS) !== Math.floor(this.sinceMs / MINUTE_MS)) this.closeMinute();
  }

  async stop(): Promise<void> {
    await this.unwritten?.written;
    this.closeMinute();
    await this.unwritten?.written;
  }

  /** The periods that start within the span, the open one included. */
  async *read(span: Span): AsyncGenerator<Period> {
    const inMemory = [this.unwritten?.period ?? [], this.openPeriod(MAX_OPEN_ROWS)].flat();
    const isAsked = ({ sinceMs }: Period): boolean => sinceMs >= span[0] && sinceMs < span[1];
    for await (const period of this.files.read(span)) {
      if (isAsked(period) && inMemory.every(({ sinceMs }) => sinceMs !== period.sinceMs))
        yield period;
    }
    yield* inMemory.filter(isAsked);
  }

  private openPeriod(rowCount: number): Period {
    const { sinceMs, overloadedAtMs } = this;
    const rows = coarsen(this.table.rows(), rowCount).map((row) => ({ ...row }));
    const events = [...this.events];
    if (overloadedAtMs.length * TICK_MS >= LEAST_OVERLOAD_MS)
      events.push(
        overloadOf([Math.min(...overloadedAtMs) - TICK_MS, Math.max(...overloadedAtMs)], rows),
      );
    return { sinceMs, untilMs: this.epochMs(), rows, events };
  }

  private closeMinute(): void {
    let period = this.openPeriod(STORED_ROWS);
    // Callers choose names, and long ones must not push the week off the disk.
    for (
      let rows = STORED_ROWS;
      rows >= 1 && Buffer.byteLength(lineOf({ ...period, events: [] })) > MAX_LINE_BYTES;
    )
      period = this.openPeriod((rows = Math.floor(rows * 0.75)));
    this.userSeries.closeMinute();
    [this.table, this.events, this.overloadedAtMs] = [new RowTable(MAX_OPEN_ROWS), [], []];
    this.sinceMs = period.untilMs;
    // A disk that hangs holds one thread and one minute, and no more.
    this.unwritten ??= {
      period,
      written: this.files.append(period).then(() => (this.unwritten = undefined)),
    };
  }
}
