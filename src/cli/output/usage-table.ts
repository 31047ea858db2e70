import {
  caveatsOf,
  conclusionOf,
  figure,
  nameOf,
  percent,
  timeOf,
} from '../../usage/output/words.ts';
import { costliestFirst, type Amounts } from '../../usage/rows.ts';
import type { TenantUsage, UsageReport } from '../../usage/tally.ts';
import { printable } from '../../util/printable.ts';
import { tableText, type Column } from './terminal.ts';

type Row = Amounts & { readonly tenant: string; readonly name?: string };

/** `limit` is the rows of each ranking. Tenants get five times as many. */
export function usageTable(report: UsageReport, limit: number): string {
  const { tenants, timeline } = report;
  const numbers = (title: string, cell: (row: Row) => string): Column<Row> => ({
    title,
    cell,
    isNumber: true,
  });
  const columns = [
    { title: 'TENANT', cell: ({ tenant }: Row) => tenant },
    numbers('SHARE', ({ workSeconds }) => percent(workSeconds / (report.workSeconds || 1))),
    numbers('WORK S', ({ workSeconds }) => figure(workSeconds)),
    ...(report.directWorkSeconds > 0
      ? [numbers('DIRECT S', (row) => figure(row.directWorkSeconds))]
      : []),
    numbers('REQUESTS', ({ requests }) => figure(requests)),
    numbers('REFUSED', ({ refused }) => figure(refused)),
  ];
  const more = (count: number): string => (count > 0 ? `and ${count} more\n` : '');
  const ranking = (
    title: string,
    rowsOf: (tenant: TenantUsage) => (Amounts & { name: string })[],
  ): string => {
    const rows = tenants.flatMap((each) =>
      rowsOf(each).map((row) => ({ ...row, tenant: each.tenant })),
    );
    // The name comes last, as callers choose its length.
    const named = [...columns, { title, cell: ({ name = '' }: Row) => nameOf(name) }];
    return tableText(named, rows.sort(costliestFirst).slice(0, limit)) + more(rows.length - limit);
  };
  const lines = (texts: readonly string[]): string =>
    texts.map((text) => `${printable(text)}\n`).join('');
  const events = timeline
    .slice(-limit)
    .map(
      ({ at, until, message }) => `${timeOf(at)}${until ? ` to ${timeOf(until)}` : ''}  ${message}`,
    );
  const tables = [
    tableText(columns, tenants.slice(0, 5 * limit)) + more(tenants.length - 5 * limit),
    ranking('USER', ({ users }) => users.map((each) => ({ ...each, name: each.user }))),
    ...(report.source === 'prometheus'
      ? []
      : [
          ranking('USER AGENT', ({ userAgents }) =>
            userAgents.map((each) => ({ ...each, name: each.userAgent })),
          ),
          ranking('REQUEST', ({ requestKinds }) =>
            requestKinds.map((each) => ({ ...each, name: each.kind })),
          ),
        ]),
  ];
  return [
    lines([`From ${timeOf(report.since)} to ${timeOf(report.until)} UTC.`, conclusionOf(report)]),
    ...(tenants.length > 0 ? tables : []),
    lines(events) + more(timeline.length - limit),
    lines(caveatsOf(report)),
  ]
    .filter((section) => section !== '')
    .join('\n');
}
