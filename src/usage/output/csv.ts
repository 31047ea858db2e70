import { stringify } from 'csv-stringify/sync';
import { printable } from '../../util/printable.ts';
import type { UsageReport } from '../tally.ts';

const COLUMNS = ['by', 'tenant', 'name', 'requests', 'refused', 'workSeconds', 'directWorkSeconds'];

/** The rows of one `by` add up to the whole. */
export function usageCsv({ tenants }: UsageReport): string {
  const rows = tenants.flatMap(({ users, userAgents, requestKinds, ...sum }) =>
    [
      { ...sum, by: 'tenant', name: sum.tenant },
      ...users.map((each) => ({ ...each, by: 'user', name: each.user })),
      ...userAgents.map((each) => ({ ...each, by: 'userAgent', name: each.userAgent })),
      ...requestKinds.map((each) => ({ ...each, by: 'requestKind', name: each.kind })),
    ].map((row) => ({ ...row, tenant: sum.tenant, name: asText(row.name) })),
  );
  return stringify(rows, { header: true, columns: COLUMNS, escape_formulas: true });
}

/** Some spreadsheets trim a cell, and some split it at semicolons whatever its quotes. */
function asText(name: string): string {
  return printable(name)
    .trim()
    .replaceAll(/;(?=[\s"]*[=+@-])/g, ";'");
}
