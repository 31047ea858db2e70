import { Argument, type Command } from 'commander';

const CASES = ['requests', 'watches', 'unknown-tokens', 'new-tokens', 'initial-events'] as const;
export type CaseName = (typeof CASES)[number];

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
