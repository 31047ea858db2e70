import { Option, type Command } from 'commander';
import type { ExplainFlags } from './explain-action.ts';
import { addConnectionOptions, outputOption } from '../flags.ts';

/** No list with commas, as a group from a directory has commas in its name. */
function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function addExplainCommand(program: Command): void {
  const explain = program
    .command('explain')
    .description('show which tenant, flow and limits a caller gets, and by which rule')
    .option('--user <name>', "the caller's user name")
    .addOption(
      new Option(
        '--serviceaccount <namespace:name>',
        'the caller, if it is a service account',
      ).conflicts('user'),
    )
    .option('--group <name>', 'a group of the caller (repeats)', repeated)
    .option('--extra <key=value>', "an entry of the caller's extra (repeats)", repeated)
    .option('-n, --namespace <name>', "the request's namespace (default: none)")
    .addOption(outputOption())
    .optionsGroup('Offline, in place of asking the running proxy:')
    .addOption(
      new Option('--policy <file>', 'the policy; - for standard input').conflicts([
        'server',
        'operatorTokenFile',
      ]),
    )
    .option(
      '--label <[namespace:]key=value>',
      "a label of a namespace, by default the request's or else the service account's (repeats)",
      repeated,
    )
    .option(
      '--tenants-from <tenant=file>',
      "what a tenant's tenantsFrom ConfigMap holds (repeats)",
      repeated,
    )
    .action(async (flags: ExplainFlags) => {
      await (await import('./explain-action.ts')).showExplanation(flags);
    });
  addConnectionOptions(explain);
}
