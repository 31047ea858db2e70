import { Argument, type Command } from 'commander';

const CASES = ['audit-shares', 'audit-speed', 'history', 'init'] as const;

export function addUsageCommand(program: Command): void {
  program
    .command('usage')
    .description(
      'measure the reports: estimates from an audit log, their speed, the history, and init',
    )
    .addArgument(new Argument('[cases...]', 'which to run').choices(CASES).default(CASES, 'all'))
    .action(async (names: readonly (typeof CASES)[number][]) => {
      const cases = {
        'audit-shares': async () => (await import('./audit-shares.ts')).measureAuditShares(),
        'audit-speed': async () => (await import('./audit-speed.ts')).measureAuditSpeed(),
        history: async () => (await import('./history.ts')).measureHistory(),
        init: async () => (await import('./init.ts')).measureInit(),
      };
      for (const name of names) {
        const lines = await cases[name]();
        process.stdout.write(`${name}\n${lines.map((line) => `  ${line}\n`).join('')}`);
      }
    });
}
