import { InvalidArgumentError, Option, type Command } from 'commander';
import { addConnectionOptions, addGroupOption, durationFlag, outputOption } from '../flags.ts';
import type { TopFlags } from './top-action.ts';

export function addTopCommand(program: Command): void {
  const top = program
    .command('top')
    .description('show what each tenant is owed and uses: live on a terminal, and else once')
    .argument('[tenant]', 'also show its costliest users, user agents and request kinds')
    .addOption(outputOption())
    .addOption(new Option('--once', 'print once, even on a terminal').conflicts('watch'))
    .option('-w, --watch', 'print again and again, even into a pipe; JSON as one line each time')
    .addOption(
      new Option('--interval <time>', 'between updates')
        .argParser(durationFlag(100, 3_600_000, '100ms to 1h'))
        .default(2000, '2s'),
    )
    .option('--limit <count>', 'the most tenants to show (default: what fits, or 1000)', parseLimit)
    .action(async (tenant: string | undefined, flags: TopFlags) => {
      await (await import('./top-action.ts')).showTop(tenant, flags);
    });
  addConnectionOptions(addGroupOption(top));
}

function parseLimit(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Write a whole number above 0.');
}
