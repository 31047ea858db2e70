import type { Cell } from './cells.ts';
import { checkCell, type CellResult, type Check } from './checks.ts';
import type { PhaseName, Precision, Runner } from './trials.ts';

/** What can be chosen, and the idle phase that its bounds rest on. */
const IDLE_PHASES = {
  light: ['idle'],
  lone: [],
  flood: ['idle'],
  far: ['far-idle'],
  outside: [],
  'outside-ended': ['idle'],
  burst: [],
} satisfies Partial<Record<PhaseName | 'burst', PhaseName[]>>;
export type TrialName = keyof typeof IDLE_PHASES;
export const TRIAL_NAMES = Object.keys(IDLE_PHASES) as TrialName[];

/** As `checkCell`, but runs no more than the chosen checks need. */
export async function checkChosen(
  cell: Cell,
  runner: Runner,
  precision: Precision,
  chosen: readonly TrialName[],
): Promise<CellResult> {
  const needed = new Set<string>(chosen.flatMap((name) => [name, ...IDLE_PHASES[name]]));
  const sparing: Runner = {
    async run(_, trial, isProxied) {
      // A phase tests the change from those before it, so they run too.
      const count = trial.phases.findLastIndex(({ name }) => needed.has(name)) + 1;
      if (count === 0) return [];
      return runner.run(cell, { ...trial, phases: trial.phases.slice(0, count) }, isProxied);
    },
    burst: async (_, kind, isProxied) =>
      needed.has('burst') ? runner.burst(cell, kind, isProxied) : NaN,
  };
  const isChosen = ({ target, phase }: Check): boolean =>
    needed.has(target === 'burst' ? target : phase);
  const { checks } = await checkCell(cell, sparing, precision);
  return { cell, checks: checks.filter(isChosen) };
}
