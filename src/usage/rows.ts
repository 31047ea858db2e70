import { SEAT_MS_PER_REQUEST } from '../telemetry/activity/tenant-activity.ts';

/** Stands for the names that were too small to keep, or that the source does not know. */
export const OTHERS = '(others)';
const MAX_NAME_LENGTH = 200;

export interface Amounts {
  requests: number;
  refused: number;
  /** Seats times how long an idle server would have taken. It includes the direct work. */
  workSeconds: number;
  directWorkSeconds: number;
}

/** What one client did of one kind of request. No two rows count the same request. */
export interface UsageRow extends Amounts {
  readonly tenant: string;
  readonly user: string;
  readonly userAgent: string;
  readonly kind: string;
}

export const noAmounts = (): Amounts => ({
  requests: 0,
  refused: 0,
  workSeconds: 0,
  directWorkSeconds: 0,
});

export function addAmounts(sum: Amounts, more: Amounts): void {
  sum.requests += more.requests;
  sum.refused += more.refused;
  sum.workSeconds += more.workSeconds;
  sum.directWorkSeconds += more.directWorkSeconds;
}

export function rankOf({ requests, refused, workSeconds }: Amounts): number {
  return workSeconds + ((requests + refused) * SEAT_MS_PER_REQUEST) / 1000;
}

export const costliestFirst = (a: Amounts, b: Amounts): number => rankOf(b) - rankOf(a);

export function clipped(name: string): string {
  return name.length > MAX_NAME_LENGTH ? name.slice(0, MAX_NAME_LENGTH) : name;
}

/** Adds up the rows that agree in these names, costliest first. */
export function sumBy<Name extends Exclude<keyof UsageRow, keyof Amounts>>(
  rows: Iterable<UsageRow>,
  ...names: Name[]
): (Pick<UsageRow, Name> & Amounts)[] {
  const sums = new Map<string, Pick<UsageRow, Name> & Amounts>();
  for (const row of rows) {
    const key = names.map((name) => row[name]).join('\n');
    let sum = sums.get(key);
    if (!sum) {
      const named = Object.fromEntries(names.map((name) => [name, row[name]]));
      sums.set(key, (sum = { ...(named as Pick<UsageRow, Name>), ...noAmounts() }));
    }
    addAmounts(sum, row);
  }
  return [...sums.values()].sort(costliestFirst);
}

/**
 * The costliest `count` rows stay whole. The rest are added up for the `count` costliest users, and then
 * by tenant. So names are lost, and never any of a tenant's total.
 */
export function coarsen(rows: Iterable<UsageRow>, count: number): UsageRow[] {
  const sorted = [...rows].sort(costliestFirst);
  const unnamed = { userAgent: OTHERS, kind: OTHERS };
  const byUser = sumBy(sorted.slice(count), 'tenant', 'user').map((sum) => ({
    ...sum,
    ...unnamed,
  }));
  const byTenant = sumBy(byUser.slice(count), 'tenant').map((sum) => ({
    ...sum,
    user: OTHERS,
    ...unnamed,
  }));
  return [...sorted.slice(0, count), ...byUser.slice(0, count), ...byTenant];
}

/** Any number of rows in bounded memory. */
export class RowTable {
  private rowsByKey = new Map<string, UsageRow>();
  private fullAt: number;

  constructor(private readonly maxRows: number) {
    this.fullAt = maxRows;
  }

  add(row: UsageRow): void {
    this.insert(row);
    if (this.rowsByKey.size <= this.fullAt) return;
    const kept = coarsen(this.rows(), this.maxRows / 4);
    this.rowsByKey = new Map();
    for (const each of kept) this.insert(each);
    // Each tenant keeps a row, however many there are.
    this.fullAt = Math.max(this.maxRows, 2 * kept.length);
  }

  rows(): IterableIterator<UsageRow> {
    return this.rowsByKey.values();
  }

  private insert(row: UsageRow): void {
    const key = `${row.tenant}\n${row.user}\n${row.userAgent}\n${row.kind}`;
    const sum = this.rowsByKey.get(key);
    if (sum) addAmounts(sum, row);
    // A slice of a request's head, or of a log, would keep the whole of it alive.
    else this.rowsByKey.set(key, structuredClone(row));
  }
}
