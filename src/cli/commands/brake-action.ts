import {
  brakeIdSchema,
  namesCallers,
  newBrakeId,
  type Brake,
  type BrakeRequest,
} from '../../admission/brakes/brake.ts';
import { UserError } from '../../util/errors.ts';
import type { BrakesReport } from '../../operator/actions.ts';
import { connect, RefusedError, type ProxyClient } from '../client/proxy-client.ts';
import type { ConnectionFlags } from '../client/connection.ts';
import { askReplicas, unaskedPeers, type Answer } from '../client/each-replica.ts';
import { printable, quote } from '../../policy/fault.ts';
import { jsonText, tableText, type Column } from '../output/terminal.ts';

export interface BrakeFlags extends ConnectionFlags {
  readonly output: 'table' | 'json';
  readonly allReplicas?: boolean;
}

export interface SetFlags extends BrakeFlags {
  readonly tenant?: string;
  readonly user?: string;
  readonly userAgent?: string;
  readonly verb?: string[];
  readonly resource?: string[];
  readonly namespace?: string[];
  readonly qps?: number;
  readonly block?: boolean;
  readonly for?: number;
  readonly reason?: string;
}

/** A brake as all the replicas that were asked know it. */
type Listed = Brake & { refused: number; readonly replicas: string[] };

export async function setBrake(flags: SetFlags): Promise<void> {
  const order = orderOf(flags);
  const answers = await askAll(flags, (client) => client.call('POST', 'brakes', order));
  const brake = answers.flatMap((each) => ('report' in each ? (each.report.brake ?? []) : []))[0];
  if (brake && flags.output === 'table') {
    const summary = `${brake.id}: ${effectOf(brake)} ${scopeOf(brake)} until ${brake.expiresAt}`;
    process.stdout.write(`${printable(summary)}\n`);
  }
  printOutcome(flags, answers, () => 'took it', brake ?? {});
}

export async function liftBrake(id: string, flags: BrakeFlags): Promise<void> {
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

export async function listBrakes(flags: BrakeFlags): Promise<void> {
  const answers = await askAll(flags, (client) => client.call('GET', 'brakes'));
  const byId = new Map<string, Listed>();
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
  else process.stdout.write(tableText(listColumns(answers.length), brakes));
}

function orderOf(flags: SetFlags): BrakeRequest {
  const { tenant, user, userAgent, reason } = flags;
  if (!namesCallers(flags)) {
    throw new UserError(
      'say whom to brake with --tenant, --user or --user-agent; or try "evenkeel brake list"',
    );
  }
  const qps = flags.block ? 0 : flags.qps;
  if (qps === undefined) throw new UserError('pass --qps RATE to slow them, or --block');
  if (flags.for === undefined) throw new UserError('say for how long, as in --for 15m');
  return {
    id: newBrakeId(),
    tenant,
    user,
    userAgent,
    verbs: flags.verb ?? [],
    resources: flags.resource ?? [],
    namespaces: flags.namespace ?? [],
    qps,
    reason: reason === '' ? undefined : reason,
    durationSeconds: flags.for / 1000,
  };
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

function listColumns(replicaCount: number): Column<Listed>[] {
  const spread: Column<Listed> = {
    title: 'REPLICAS',
    cell: ({ replicas }) => `${replicas.length}/${replicaCount}`,
  };
  return [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'EFFECT', cell: effectOf },
    { title: 'ON', cell: scopeOf },
    { title: 'LEFT', cell: ({ expiresAt }) => timeLeft(Date.parse(expiresAt) - Date.now()) },
    { title: 'REFUSED', isNumber: true, cell: ({ refused }) => String(refused) },
    ...(replicaCount > 1 ? [spread] : []),
    { title: 'SET BY', cell: ({ setBy }) => setBy },
    { title: 'REASON', cell: ({ reason = '' }) => reason },
  ];
}

function effectOf({ qps }: Brake): string {
  return qps === 0 ? 'block' : `${qps}/s`;
}

function scopeOf({ tenant, user, userAgent, verbs, resources, namespaces }: Brake): string {
  const parts = {
    tenant,
    user,
    'user-agent': userAgent,
    verb: verbs.join(','),
    resource: resources.join(','),
    namespace: namespaces.join(','),
  };
  return Object.entries(parts)
    .flatMap(([name, value]) => (value ? [`${name}=${value}`] : []))
    .join(' ');
}

function timeLeft(leftMs: number): string {
  const seconds = Math.max(0, Math.round(leftMs / 1000));
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}
