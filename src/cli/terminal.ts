import Table from 'cli-table3';
import { printable } from '../policy/fault.ts';
import { asciiJson } from '../telemetry/ascii-json.ts';

const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];
const NO_LINES = { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' };

export interface Column<Row> {
  readonly title: string;
  readonly isNumber?: boolean;
  readonly cell: (row: Row) => string;
}

/** As kubectl prints one. No cell can drive the terminal. */
export function tableText<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const table = new Table({
    chars: NO_LINES,
    colAligns: columns.map(({ isNumber }) => (isNumber ? 'right' : 'left')),
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  table.push(columns.map(({ title }) => title));
  for (const row of rows) table.push(columns.map(({ cell }) => printable(cell(row))));
  return table
    .toString()
    .split('\n')
    .map((line) => `${line.trimEnd()}\n`)
    .join('');
}

export function jsonText(value: object, indent = 2): string {
  return `${asciiJson(value, indent)}\n`;
}
