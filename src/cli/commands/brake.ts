import { InvalidArgumentError, Option, type Command } from 'commander';
import {
  brakeIdSchema,
  MAX_BRAKE_MS,
  namesCallers,
  newBrakeId,
  type BrakeRequest,
} from '../../admission/brakes/brake.ts';
import { effectOf, scopeOf } from '../../admission/brakes/brake-text.ts';
import type { BrakesReport, DryRunReport } from '../../operator/actions.ts';
import { UserError } from '../../util/errors.ts';
import { printable, quote } from '../../util/printable.ts';
import { checkBrake, printDryRun } from '../client/brake-check.ts';
import type { ConnectionFlags } from '../client/connection.ts';
import { askReplicas, unaskedPeers, type Answer } from '../client/each-replica.ts';
import { connect, RefusedError, type ProxyClient } from '../client/proxy-client.ts';
import {
  addConnectionOptions,
  addGroupOption,
  collect,
  durationFlag,
  outputOption,
} from '../flags.ts';
import { brakeColumns, type ListedBrake } from '../output/brake-table.ts';
import { jsonText, tableText } from '../output/terminal.ts';

interface BrakeFlags extends ConnectionFlags {
  readonly output: 'table' | 'json';
  readonly allReplicas?: boolean;
}

interface SetFlags extends BrakeFlags {
  readonly tenant?: string;
  readonly user?: string;
  readonly serviceaccount?: string;
  readonly userAgent?: string;
  readonly verb?: string[];
  readonly resource?: string[];
  readonly namespace?: string[];
  readonly qps?: number;
  readonly block?: boolean;
  readonly endOpen?: boolean;
  readonly for?: number;
  readonly reason?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

const EXAMPLES = `
Examples:
  evenkeel brake set --user-agent my-operator --verb list --qps 1 --for 30m
  evenkeel brake set --tenant team-a --block --for 5m --reason "incident 42"
  evenkeel brake list
  evenkeel brake lift b-1f2e3d4c`;

export function addCommand(program: Command): void {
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
      singleOption('--serviceaccount <namespace:name>', 'in place of --user').conflicts('user'),
    )
    .addOption(
      singleOption('--user-agent <name>', 'a user agent, or its first word; * matches any text'),
    )
    .option('--verb <verb>', 'only this verb, such as list (repeats)', collect)
    .option(
      '--resource <name>',
      'only this resource, such as pods, cm or deployments.apps (repeats)',
      collect,
    )
    .option('-n, --namespace <name>', 'only this namespace (repeats)', collect)
    .addOption(
      new Option('--qps <rate>', 'slow them to this many a second at each replica')
        .argParser(parseQps)
        .conflicts('block'),
    )
    .option('--block', 'refuse them all')
    .option('--end-open', 'with --block, also end their open watches and streams')
    .option(
      '--for <time>',
      'how long it holds, such as 15m',
      durationFlag(1000, MAX_BRAKE_MS, '1s to 168h'),
    )
    .option('--reason <text>', 'logged, and shown to the callers that it refuses')
    .option('--dry-run', 'set nothing, and show the recent requests that it would hold')
    .option('-y, --yes', 'do not ask before it holds system, everyone or you')
    .addHelpText('after', EXAMPLES)
    .action(setBrake);
  const list = brake.command('list').description('list the brakes in force').action(listBrakes);
  const lift = brake
    .command('lift')
    .description('end a brake now')
    .argument('[id]', 'as "set" and "list" print it')
    .option('--all', 'end every brake')
    .action(liftBrakes);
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

async function setBrake(flags: SetFlags): Promise<void> {
  const typed = requestOf(flags);
  const clients = await connect(flags);
  const allReplicas = flags.allReplicas === true;
  if (flags.dryRun) {
    const runs = await askReplicas(clients, allReplicas, (client) =>
      client.call<DryRunReport>('POST', 'dryrun', typed),
    );
    for (const run of runs) if ('error' in run) printFailure(run.label, run.error);
    const reports = runs.flatMap((run) => ('report' in run ? [run.report] : []));
    if (reports.length > 0) printDryRun(reports, flags.output);
    return;
  }
  const asked = await checkBrake(clients[0], typed, flags.yes === true);
  const answers = await askReplicas(clients, allReplicas, (client) =>
    client.call<BrakesReport>('POST', 'brakes', asked),
  );
  const { brake, directTraffic } = answers.find((each) => 'report' in each)?.report ?? {};
  if (brake && flags.output === 'table') {
    const summary = `${brake.id}: ${effectOf(brake)} ${scopeOf(brake)} until ${brake.expiresAt}`;
    process.stdout.write(`${printable(summary)}\n`);
  }
  printOutcome(flags, answers, () => 'took it', { ...brake, directTraffic });
  if (directTraffic && flags.output === 'table')
    process.stderr.write(`${printable(directTraffic)}\n`);
}

async function liftBrakes(
  id: string | undefined,
  flags: BrakeFlags & { all?: boolean },
): Promise<void> {
  if ((id === undefined) !== (flags.all === true))
    throw new UserError("give a brake's id, or --all");
  if (id !== undefined) return liftBrake(id, flags);
  const ids = new Set<string>();
  const answers = await askAll(flags, async (client) => {
    let report = await client.call<BrakesReport>('GET', 'brakes');
    for (const brake of report.brakes) {
      report = await client.call('DELETE', `brakes/${brake.id}`);
      ids.add(brake.id);
    }
    return report;
  });
  if (flags.output === 'table' && ids.size > 0)
    process.stdout.write(`Lifted ${[...ids].join(', ')}\n`);
  printOutcome(flags, answers, () => 'has no brake now', { ids: [...ids] });
}

async function liftBrake(id: string, flags: BrakeFlags): Promise<void> {
  if (!brakeIdSchema.safeParse(id).success) {
    throw new UserError(`${quote(id)} is no brake's id; "evenkeel brake list" prints them`);
  }
  const lacksIt = new Set<BrakesReport>();
  const answers = await askAll(flags, async (client) => {
    try {
      return await client.call('DELETE', `brakes/${id}`);
    } catch (error) {
      if (!(error instanceof RefusedError) || error.status !== 404) throw error;
      // The brake may be at other replicas only, and this one knows where they are.
      const report = await client.call<BrakesReport>('GET', 'brakes');
      lacksIt.add(report);
      return report;
    }
  });
  if (answers.every((answer) => 'report' in answer && lacksIt.has(answer.report))) {
    throw new UserError(`there is no brake ${id}; it may have expired`);
  }
  printOutcome(
    flags,
    answers,
    (report) => (lacksIt.has(report) ? 'did not have it' : 'lifted it'),
    { id },
  );
}

async function listBrakes(flags: BrakeFlags): Promise<void> {
  const answers = await askAll(flags, (client) => client.call('GET', 'brakes'));
  const byId = new Map<string, ListedBrake>();
  for (const answer of answers) {
    if ('error' in answer) {
      printFailure(answer.label, answer.error);
      continue;
    }
    for (const brake of answer.report.brakes) {
      const listed = byId.get(brake.id) ?? { ...brake, refused: 0, replicas: [] };
      byId.set(brake.id, listed);
      listed.refused += brake.refused;
      listed.replicas.push(answer.label);
    }
  }
  if (answers.every((answer) => 'error' in answer)) return;
  const brakes = [...byId.values()];
  if (flags.output === 'json') process.stdout.write(jsonText({ brakes }));
  else if (brakes.length === 0) process.stdout.write('No brakes are set.\n');
  else process.stdout.write(tableText(brakeColumns(answers.length), brakes));
}

function requestOf(flags: SetFlags): BrakeRequest {
  const { tenant, userAgent, reason } = flags;
  const user =
    flags.serviceaccount === undefined ? flags.user : userOfAccount(flags.serviceaccount);
  if (!namesCallers({ tenant, user, userAgent })) {
    throw new UserError(
      'say whom to brake with --tenant, --user or --user-agent; or try "evenkeel brake list"',
    );
  }
  // Neither the rate nor the time changes what a brake matches.
  const qps = flags.block ? 0 : (flags.qps ?? (flags.dryRun ? 0 : undefined));
  const forMs = flags.for ?? (flags.dryRun ? MAX_BRAKE_MS : undefined);
  if (qps === undefined) throw new UserError('pass --qps RATE to slow them, or --block');
  if (flags.endOpen && qps !== 0) throw new UserError('--end-open needs --block');
  if (forMs === undefined) throw new UserError('say for how long, as in --for 15m');
  return {
    id: newBrakeId(),
    tenant,
    user,
    userAgent,
    verbs: flags.verb ?? [],
    resources: flags.resource ?? [],
    namespaces: flags.namespace ?? [],
    qps,
    endsOpen: flags.endOpen,
    reason: reason === '' ? undefined : reason,
    durationSeconds: forMs / 1000,
  };
}

function userOfAccount(text: string): string {
  const [, namespace, name] = /^(?:system:serviceaccount:)?([^:/]+)[:/]([^:/]+)$/.exec(text) ?? [];
  if (name === undefined) throw new UserError('--serviceaccount must have the form NAMESPACE:NAME');
  return `system:serviceaccount:${namespace}:${name}`;
}

async function askAll(
  flags: BrakeFlags,
  ask: (client: ProxyClient) => Promise<BrakesReport>,
): Promise<Answer<BrakesReport>[]> {
  return askReplicas(await connect(flags), flags.allReplicas === true, ask);
}

/** A line for each replica. The exit code is 1 unless all of them did as asked. */
function printOutcome(
  { output, allReplicas }: BrakeFlags,
  answers: readonly Answer<BrakesReport>[],
  deedOf: (report: BrakesReport) => string,
  subject: object,
): void {
  const replicas = answers.map((answer) => {
    const replica = answer.label;
    if ('error' in answer) {
      printFailure(replica, answer.error);
      return { replica, ok: false, result: answer.error.message };
    }
    const result = deedOf(answer.report);
    if (output === 'table') process.stdout.write(`${replica} ${result}\n`);
    return { replica, ok: true, result };
  });
  if (output === 'json') process.stdout.write(jsonText({ ...subject, replicas }));
  const others = unaskedPeers(answers).map(({ name }) => printable(name));
  if (others.length === 0 || allReplicas) return;
  process.stderr.write(
    `The rest of the group (${others.join(', ')}) follows through the API server. If that is down, pass --all-replicas.\n`,
  );
}

function printFailure(label: string, error: Error): void {
  process.stderr.write(`error: ${label}: ${error.message}\n`);
  process.exitCode = 1;
}
