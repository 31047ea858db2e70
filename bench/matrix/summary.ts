import { formatNumber } from '../report/format.ts';
import { fullNameOf } from './cell-names.ts';
import type { Cell } from './cells.ts';
import { TARGETS, type CellResult, type Check } from './checks.ts';

/** A check that has no score has shown nothing, and so is the worst of misses. */
export function scoreOf({ score }: Check): number {
  return Number.isNaN(score) ? Infinity : score;
}

export function isMiss(check: Check): boolean {
  return scoreOf(check) > 1;
}

/** For each target: how many checks pass, the worst of them, and each miss, worst first. */
export function renderSummary(results: readonly CellResult[]): string {
  const all = results
    .flatMap(({ cell, checks }) => checks.map((check) => ({ cell, check })))
    .sort((a, b) => scoreOf(b.check) - scoreOf(a.check) || 0);
  const sections = Object.entries(TARGETS).flatMap(([target, title]) => {
    const ofTarget = all.filter(({ check }) => check.target === target);
    if (ofTarget.length === 0) return [];
    const misses = ofTarget.filter(({ check }) => isMiss(check)).length;
    return [
      `${target}: ${ofTarget.length - misses} of ${ofTarget.length} checks pass. ${title}.`,
      ...ofTarget.slice(0, Math.max(1, misses)).map(({ cell, check }) => lineOf(cell, check)),
      '',
    ];
  });
  const passes = all.filter(({ check }) => !isMiss(check)).length;
  const cells = results.length === 1 ? '1 cell' : `${results.length} cells`;
  return `${[...sections, `In ${cells}, ${passes} of ${all.length} checks pass.`].join('\n')}\n`;
}

function lineOf(cell: Cell, check: Check): string {
  const { phase, unit, direct, proxied, bound, score } = check;
  return [
    isMiss(check) ? '  MISS ' : '  worst',
    fullNameOf(cell).padEnd(22),
    phase.padEnd(13),
    `score ${score.toFixed(3)}:`,
    `${formatNumber(proxied)} ${unit},`,
    `direct ${formatNumber(direct)},`,
    `bound ${formatNumber(bound)}`,
  ].join(' ');
}
