import { Option, type Command } from 'commander';
import type { CheckFlags } from './check-action.ts';

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('check a policy: print it as understood, or else each fault with its line')
    .argument('<file>', 'YAML or JSON, bare or in a ConfigMap manifest; - for standard input')
    .option('--against <old>', "in place of the policy, print how each tenant's share would change")
    .addOption(
      new Option('--sub-tenants', 'the file is what a tenantsFrom ConfigMap holds').conflicts(
        'against',
      ),
    )
    .action(async (file: string, flags: CheckFlags) => {
      await (await import('./check-action.ts')).check(file, flags);
    });
}
