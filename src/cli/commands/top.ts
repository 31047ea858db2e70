import { setTimeout as delay } from 'node:timers/promises';
import { Option, type Command } from 'commander';
import type { TopReport } from '../../operator/reports.ts';
import { mapRankings, rankConsumers } from '../../telemetry/activity/consumers.ts';
import { UserError } from '../../util/errors.ts';
import type { ConnectionFlags } from '../client/connection.ts';
import { askReplicas, type Answer } from '../client/each-replica.ts';
import { connect, type ProxyClient } from '../client/proxy-client.ts';
import {
  addConnectionOptions,
  addGroupOption,
  durationFlag,
  outputOption,
  parseCount,
} from '../flags.ts';
import { jsonText } from '../output/terminal.ts';
import { renderDirectUsers, renderTop, renderUsers } from '../output/top-table.ts';

interface TopFlags extends ConnectionFlags {
  readonly output: 'table' | 'json';
  readonly once?: boolean;
  readonly direct?: boolean;
  readonly users?: boolean;
  readonly watch?: boolean;
  readonly interval: number;
  readonly limit?: number;
  readonly allReplicas?: boolean;
}

const HOME = '\x1b[H';
const CLEAR_LINE = '\x1b[K';
const CLEAR_BELOW = '\x1b[J';
/** What the heading and the last lines take of a screen. */
const FRAME_LINES = 7;

export function addCommand(program: Command): void {
  const top = program
    .command('top')
    .description('show what each tenant is owed and uses: live on a terminal, and else once')
    .argument('[tenant]', 'also show its costliest users, user agents and request kinds')
    .option('--direct', 'list the users who call the API server directly')
    .addOption(new Option('--users', 'rank users and pods across all tenants').conflicts('direct'))
    .addOption(outputOption())
    .addOption(new Option('--once', 'print once, even on a terminal').conflicts('watch'))
    .option('-w, --watch', 'print again and again, even into a pipe; JSON as one line each time')
    .addOption(
      new Option('--interval <time>', 'between updates')
        .argParser(durationFlag(100, 3_600_000, '100ms to 1h'))
        .default(2000, '2s'),
    )
    .option('--limit <count>', 'the most tenants to show (default: what fits, or 1000)', parseCount)
    .action(showTop);
  addConnectionOptions(addGroupOption(top));
}

async function showTop(tenant: string | undefined, flags: TopFlags): Promise<void> {
  const { stdout, stderr } = process;
  const isJson = flags.output === 'json';
  const isLive = stdout.isTTY && !isJson && flags.once !== true;
  const clients = await connect(flags);

  async function frame(): Promise<string> {
    const fitting = isLive && stdout.rows > 0 ? Math.max(1, stdout.rows - FRAME_LINES) : undefined;
    const query = new URLSearchParams(tenant === undefined ? {} : { tenant });
    if (flags.direct) query.set('direct', 'true');
    if (flags.users) query.set('users', 'true');
    const limit = flags.limit ?? fitting;
    if (limit !== undefined) query.set('limit', String(limit));
    const ask = (client: ProxyClient): Promise<TopReport> =>
      client.call('GET', `top?${query.toString()}`);
    const answers = await askReplicas(clients, flags.allReplicas === true, ask);
    const report = combine(answers);
    const faults = answers
      .flatMap((each) => ('error' in each ? [`warning: ${each.error.message}\n`] : []))
      .join('');
    if (!isLive) stderr.write(faults);
    if (isJson) return jsonText(report, flags.watch ? 0 : 2);
    return (
      (flags.direct
        ? renderDirectUsers(report)
        : (flags.users ? renderUsers : renderTop)(report, fitting)) + (isLive ? faults : '')
    );
  }

  // The first failure is a mistake in the command. Later ones pass, as when a replica restarts.
  let text = await frame();
  for (;;) {
    stdout.write(isLive ? redrawn(text) : text);
    if (!isLive && !flags.watch) return;
    await delay(flags.interval);
    try {
      text = (isLive || isJson ? '' : '\n') + (await frame());
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      text = isLive ? `error: ${error.message}\n` : '';
      if (!isLive) stderr.write(`error: ${error.message}\n`);
    }
  }
}

/** Each replica knows its whole group's tenants, but only its own costliest callers. */
function combine(answers: readonly Answer<TopReport>[]): TopReport {
  const reports = answers.flatMap((answer) => ('report' in answer ? [answer.report] : []));
  const [first] = reports;
  if (!first) {
    const faults = answers.flatMap((answer) => ('error' in answer ? [answer.error.message] : []));
    throw new UserError([...new Set(faults)].join('; '));
  }
  if (!first.costliest) return first;
  const costliest = mapRankings((ranking) =>
    rankConsumers(reports.flatMap((report) => report.costliest?.[ranking] ?? [])),
  );
  return { ...first, costliest };
}

/** Overwrites the screen in place, which does not flicker, and never lets a line wrap or scroll. */
function redrawn(text: string): string {
  const { rows, columns } = process.stdout;
  const lines = text
    .trimEnd()
    .split('\n')
    .slice(0, rows > 1 ? rows - 1 : undefined);
  const fitted = lines.map((line) => `${CLEAR_LINE}${line.slice(0, columns || undefined)}\n`);
  return HOME + fitted.join('') + CLEAR_BELOW;
}
