import { asciiJson } from '../../util/json.ts';
import { printable } from '../../util/printable.ts';

export interface Column<Row> {
  readonly title: string;
  readonly isNumber?: boolean;
  readonly cell: (row: Row) => string;
}

/**
 * As kubectl prints one. No cell can drive the terminal. cli-table3 is not used, as its time grows
 * with the square of the rows.
 */
export function tableText<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const padded = columns.map(({ title, isNumber, cell }) => {
    const cells = [title, ...rows.map((row) => printable(cell(row)))];
    const width = cells.reduce((most, text) => Math.max(most, text.length), 0);
    return cells.map((text) => (isNumber ? text.padStart(width) : text.padEnd(width)));
  });
  return Array.from({ length: rows.length + 1 }, (_, at) => {
    const line = padded.map((cells) => cells[at]).join('  ');
    return `${line.trimEnd()}\n`;
  }).join('');
}

export function jsonText(value: object, indent = 2): string {
  return `${asciiJson(value, indent)}\n`;
}
