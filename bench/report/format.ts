import type { Spread } from './statistics.ts';

/** About three significant digits, and never an exponent. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  const maximumFractionDigits = size >= 100 ? 0 : size >= 10 ? 1 : 2;
  return value.toLocaleString('en-US', { maximumFractionDigits });
}

export interface Cell extends Spread {
  /** Some requests never finished, so the truth is higher. */
  readonly isLowerBound: boolean;
}

/** The median, and the range if the repeats differ. */
export function formatCell(cell: Cell | undefined): [median: string, range?: string] {
  if (!cell) return ['–'];
  const median = `${cell.isLowerBound ? '≥' : ''}${formatNumber(cell.median)}`;
  const [min, max] = [formatNumber(cell.min), formatNumber(cell.max)];
  return min === max ? [median] : [median, `${min}–${max}`];
}
