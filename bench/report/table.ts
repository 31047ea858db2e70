import Table from 'cli-table3';
import { printable } from '../../src/util/printable.ts';
import type { ScenarioRuns } from '../run/results.ts';
import { RUN_TITLES } from '../targets/target-names.ts';
import { formatCell, formatNumber } from './format.ts';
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
  const { name, description, distanceMs } = results.scenario;
  const title = distanceMs > 0 ? `${name}, ${formatNumber(distanceMs)} ms away` : name;
  return `${printable(description ? `${title}: ${description}` : title)}\n${table.toString()}\n`;
}
