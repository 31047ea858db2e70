import type { Command } from 'commander';

export function addTenancyCommand(program: Command): void {
  program
    .command('tenancy')
    .description(
      'measure resolving a request and applying a policy, with 10 and with 10,000 tenants',
    )
    .action(async () => {
      await (await import('./measure.ts')).measureTenancy();
    });
}
