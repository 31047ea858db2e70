import Table from 'cli-table3';
import { printable } from '../../src/policy/fault.ts';
import type { ScenarioRuns } from '../run/results.ts';
import { RUN_TITLES } from '../testbed/target-names.ts';
import { formatCell } from './format.ts';
import { summarize, targetsIn } from './summary.ts';

/** A scenario's figures for a terminal: medians, each above its range. */
export function renderTable(results: ScenarioRuns): string {
  const targets = targetsIn(results.runs);
  const table = new Table({
    head: ['', ...targets.map((target) => RUN_TITLES[target].replace(', ', ',\n'))],
    colAligns: ['left', ...targets.map(() => 'right' as const)],
    style: { head: [], border: [], compact: true },
  });
  for (const row of summarize(results)) {
    const cells = targets.map((target) => {
      const [median, range] = formatCell(row.targets[target]);
      return range ? `${median}\n(${range})` : median;
    });
    table.push([row.label, ...cells]);
  }
  const { name, description } = results.scenario;
  return `${printable(description ? `${name}: ${description}` : name)}\n${table.toString()}\n`;
}
