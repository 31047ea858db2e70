import { Argument, type Command } from 'commander';
import { CASES, type CaseName } from './cases.ts';

export function addBurstsCommand(program: Command): void {
  program
    .command('bursts')
    .description(
      'measure what comes all at once: storms, new tokens, and the initial events of a watch',
    )
    .addArgument(new Argument('[cases...]', 'which to run').choices(CASES).default(CASES, 'all'))
    .action(async (names: readonly CaseName[]) => {
      await (await import('./measure.ts')).measureBursts(names);
    });
}
