import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Policy } from '../../src/policy/policy.ts';
import { UserError } from '../../src/util/errors.ts';
import { interruptibly } from '../cli/interruption.ts';
import { Progress } from '../run/progress.ts';
import { policyFrom } from '../scenario/policy-from.ts';
import { DISCIPLINES, type Discipline } from '../simulator/model/workers.ts';
import { CELL_SYNTAX, cellsNamed, fullNameOf } from './cell-names.ts';
import { gridCells, randomCells, type Cell } from './cells.ts';
import { checkChosen, TRIAL_NAMES, type TrialName } from './chosen-trials.ts';
import { forecast } from './live/forecast.ts';
import { LIVE_PRECISION, LiveRunner } from './live/live-runner.ts';
import { MatrixOutput } from './matrix-output.ts';
import { isMiss } from './summary.ts';
import { VIRTUAL_PRECISION, VirtualRunner } from './virtual-runner.ts';
import { POLICY } from './workload.ts';

const RANDOM_CELLS = 24;
const MAX_RANDOM_CELLS = 1000;
const MAX_SEED = 1_000_000;

interface MatrixFlags {
  readonly live?: boolean;
  readonly random?: number;
  readonly seed: number;
  readonly discipline: Discipline;
  readonly trials?: TrialName[];
  readonly output?: string;
}

export function addMatrixCommand(program: Command): void {
  program
    .command('matrix')
    .description('hold Evenkeel against no proxy, on model servers of many sizes and distances')
    .argument('[cell...]', 'the whole grid if none is named')
    .option('--live', 'in real time, through the built proxy; needs named cells')
    .option(
      '--random <count>',
      `further cells, drawn at random (default: ${RANDOM_CELLS}, or 0 beside named cells)`,
      wholeNumber(0, MAX_RANDOM_CELLS),
    )
    .option('--seed <number>', 'for random cells, costs and noise', wholeNumber(1, MAX_SEED), 1)
    .addOption(
      new Option('--discipline <name>', "how the server's workers treat a backlog")
        .choices(DISCIPLINES)
        .default('shared'),
    )
    .option('--trials <names>', `some of ${TRIAL_NAMES.join(',')}`, trialsFlag)
    .option('--output <folder>', 'where results go (default: results/TIME)')
    .addHelpText('after', `\n${CELL_SYNTAX}`)
    .action(runMatrix);
}

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

function trialsFlag(text: string): TrialName[] {
  return text.split(',').map((name) => {
    const trial = TRIAL_NAMES.find((known) => known === name.trim());
    if (trial) return trial;
    throw new InvalidArgumentError(
      `Choose from ${TRIAL_NAMES.join(', ')}; the idle phases run when a bound needs them.`,
    );
  });
}

async function runMatrix(names: string[], flags: MatrixFlags): Promise<void> {
  const { live, seed, discipline, trials = TRIAL_NAMES } = flags;
  const cells = chooseCells(names, flags);
  const precision = live ? LIVE_PRECISION : VIRTUAL_PRECISION;
  const settings = {
    clock: live ? 'live' : 'virtual',
    seed,
    discipline,
    trials,
    precision,
  } as const;
  const output = new MatrixOutput(flags.output, settings, cells.length);
  const progress = new Progress();
  const say = (line: string): void => progress.say(line);
  if (live) (await forecast(cells, trials)).forEach(say);

  await interruptibly(async (signal) => {
    const runner = live ? new LiveRunner(seed, signal, say) : new VirtualRunner(policy(), seed);
    try {
      for (const [at, cell] of cells.entries()) {
        const result = await checkChosen(cell, runner, precision, trials);
        output.add(result);
        const { length } = result.checks;
        const passes = length - result.checks.filter(isMiss).length;
        say(`[${at + 1}/${cells.length}] ${fullNameOf(cell)}: ${passes} of ${length} checks pass`);
        // The virtual clock never yields, so Ctrl-C would go unheard.
        await nextTurn(undefined, { signal });
      }
    } finally {
      output.report();
    }
  });
}

function chooseCells(names: string[], flags: MatrixFlags): Cell[] {
  const { live, seed, discipline, trials, random = names.length > 0 ? 0 : RANDOM_CELLS } = flags;
  if (live && names.length === 0) {
    throw new UserError('--live takes minutes for each cell; name some, such as 64/80/0/5/get.');
  }
  const cells = [
    ...(names.length > 0 ? cellsNamed(names, discipline) : gridCells(discipline)),
    ...randomCells(random, seed, discipline),
  ];
  if (trials?.every((name) => name === 'far') && cells.every((cell) => cell.roundTripMs === 0)) {
    throw new UserError('The far trial triples the round trip; name a cell that has one.');
  }
  return cells;
}

function policy(): Policy {
  return policyFrom(JSON.stringify(POLICY), 'the matrix');
}
