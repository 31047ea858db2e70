import { UserError } from '../../src/util/errors.ts';
import { nearestTo } from '../../src/util/nearest.ts';
import type { ScenarioRuns } from '../run/results.ts';
import { loadsOf, type Scenario, type Threshold } from '../scenario/scenario.ts';
import { RUN_TITLES, type RunName } from '../targets/target-names.ts';
import { formatCell, formatNumber } from './format.ts';
import { figuresOf, summarize, targetsIn } from './summary.ts';

export interface Judged extends Threshold {
  readonly isMet: boolean;
  readonly text: string;
}

/** Evenkeel, alone or as a fleet, unless the threshold names another target. */
function targetOf(threshold: Threshold, scenario: Scenario): RunName {
  return threshold.target ?? (scenario.fleet ? 'fleet' : 'evenkeel');
}

/** Before any load, as a threshold that cannot be judged would fail only at the end. */
export function checkThresholds(scenario: Scenario, targets: readonly RunName[]): void {
  const ids = figuresOf(scenario).map(({ id }) => id);
  for (const threshold of scenario.thresholds ?? []) {
    const { figure } = threshold;
    const target = targetOf(threshold, scenario);
    if (!ids.includes(figure))
      throw new UserError(`${scenario.name} has no figure ${figure}${nearestTo(figure, ids)}.`);
    if (!scenario.fleet && !targets.includes(target))
      throw new UserError(`${scenario.name} has a threshold for ${target}; add that to --targets.`);
  }
}

/** By the median. A figure that was not measured meets nothing, and a lower bound meets no `max`. */
export function judgeThresholds(results: ScenarioRuns): Judged[] {
  const rows = summarize(results, true);
  return (results.scenario.thresholds ?? []).map((threshold) => {
    const { figure, min, max } = threshold;
    const target = targetOf(threshold, results.scenario);
    const cell = rows.find(({ id }) => id === figure)?.targets[target];
    const isMet =
      cell !== undefined &&
      cell.median >= (min ?? -Infinity) &&
      (max === undefined || (cell.median <= max && !cell.isLowerBound));
    const bounds = [
      min !== undefined && `at least ${formatNumber(min)}`,
      max !== undefined && `at most ${formatNumber(max)}`,
    ];
    const measured = cell ? `is ${formatCell(cell)[0]}` : 'was not measured';
    const text = `${isMet ? 'Met' : 'MISSED'}: ${figure} of ${RUN_TITLES[target]} ${measured}, and must be ${bounds.filter(Boolean).join(' and ')}.`;
    return { ...threshold, isMet, text };
  });
}

/** The scenario's result in a few sentences. */
export function conclusionOf(results: ScenarioRuns): string {
  const rows = summarize(results);
  const targets = targetsIn(results.runs).filter((target) => target !== 'idle');
  const sentence = (id: string, subject: string, unit: string): string[] => {
    const cells = rows.find((row) => row.id === id)?.targets ?? {};
    const parts = targets.flatMap((target) =>
      cells[target] ? [`${formatCell(cells[target])[0]}${unit} with ${RUN_TITLES[target]}`] : [],
    );
    return parts.length > 0 ? [`${subject} ${parts.join(', ')}.`] : [];
  };
  const loads = loadsOf(results.scenario);
  const floods = loads.filter(({ quiet }) => !quiet);
  return [
    ...loads
      .filter(({ quiet }) => quiet)
      .slice(0, 2)
      .flatMap(({ name }) => sentence(`${name}.p99Ms`, `The p99 of ${name} is`, ' ms')),
    ...sentence(
      `${floods.length > 1 ? '*' : floods[0]?.name}.perSecond`,
      'The other load gets',
      ' responses a second',
    ),
    ...judgeThresholds(results).map(({ text }) => text),
  ].join(' ');
}
