import { InvalidArgumentError, Option, type Command } from 'commander';
import { MAX_BRAKE_MS } from '../../admission/brakes/brake.ts';
import type { BrakeFlags, SetFlags } from './brake-action.ts';
import {
  addConnectionOptions,
  addGroupOption,
  collect,
  durationFlag,
  outputOption,
} from '../flags.ts';

const actions = (): Promise<typeof import('./brake-action.ts')> => import('./brake-action.ts');

const EXAMPLES = `
Examples:
  evenkeel brake set --user-agent my-operator --verb list --qps 1 --for 30m
  evenkeel brake set --tenant team-a --block --for 5m --reason "incident 42"
  evenkeel brake list
  evenkeel brake lift b-1f2e3d4c`;

export function addBrakeCommand(program: Command): void {
  const brake = program
    .command('brake')
    .description('slow or block a tenant, user or user agent for a set time')
    .addHelpText('after', EXAMPLES);
  const set = brake
    .command('set', { isDefault: true })
    .description('set a brake; it holds the requests that match every flag given')
    .addOption(singleOption('--tenant <name>', 'a tenant, with its sub-tenants'))
    .addOption(singleOption('--user <name>', 'a user; * matches any text'))
    .addOption(
      singleOption('--user-agent <name>', 'a user agent, or its first word; * matches any text'),
    )
    .option('--verb <verb>', 'only this verb, such as list (repeats)', collect)
    .option(
      '--resource <name>',
      'only this resource, such as pods or deployments.apps (repeats)',
      collect,
    )
    .option('-n, --namespace <name>', 'only this namespace (repeats)', collect)
    .addOption(
      new Option('--qps <rate>', 'slow them to this many a second at each replica')
        .argParser(parseQps)
        .conflicts('block'),
    )
    .option('--block', 'refuse them all')
    .option(
      '--for <time>',
      'how long it holds, such as 15m',
      durationFlag(1000, MAX_BRAKE_MS, '1s to 168h'),
    )
    .option('--reason <text>', 'logged, and shown to the callers that it refuses')
    .addHelpText('after', EXAMPLES)
    .action(async (flags: SetFlags) => (await actions()).setBrake(flags));
  const list = brake
    .command('list')
    .description('list the brakes in force')
    .action(async (flags: BrakeFlags) => (await actions()).listBrakes(flags));
  const lift = brake
    .command('lift')
    .description('end a brake now')
    .argument('<id>', 'as "set" and "list" print it')
    .action(async (id: string, flags: BrakeFlags) => (await actions()).liftBrake(id, flags));
  for (const command of [set, list, lift]) {
    addConnectionOptions(addGroupOption(command.addOption(outputOption())));
  }
}

/** Keeping only the last of two would leave a caller running that the operator thinks stopped. */
function singleOption(flag: string, description: string): Option {
  return new Option(flag, description).argParser((text: string, earlier: string | undefined) => {
    if (earlier !== undefined)
      throw new InvalidArgumentError('Give it once, and set a brake for each.');
    if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
    return text.trim();
  });
}

function parseQps(text: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Write a number, such as 5 or 0.2.');
}
