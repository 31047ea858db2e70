import { SingleBar } from 'cli-progress';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { createReadStream, statSync } from 'node:fs';
import { unescape as unescapeUrl } from 'node:querystring';
import { completePolicy } from '../../policy/complete-policy.ts';
import { readPolicyEntries } from '../../policy/read-policy.ts';
import { readNamespaceLabels } from '../../survey/read-cluster.ts';
import { usageInAuditLogs } from '../../usage/audit/audit-log.ts';
import { usageCsv } from '../../usage/output/csv.ts';
import { usageHtml } from '../../usage/output/html.ts';
import { caveatsOf } from '../../usage/output/words.ts';
import { usageInPrometheus } from '../../usage/prometheus.ts';
import type { UsageReport } from '../../usage/tally.ts';
import type { Span } from '../../usage/timeline.ts';
import { parseDurationMs } from '../../util/duration.ts';
import { UserError } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';
import { printable } from '../../util/printable.ts';
import { askClusterOf } from '../client/cluster-client.ts';
import type { ConnectionFlags } from '../client/connection.ts';
import { usageInHistory } from '../client/history-client.ts';
import { connect } from '../client/proxy-client.ts';
import { addConnectionOptions, addGroupOption, parseCount } from '../flags.ts';
import { jsonText } from '../output/terminal.ts';
import { usageTable } from '../output/usage-table.ts';
import { readOrComplain } from '../read-input.ts';

const DAY_MS = 24 * 3_600_000;
const ISO_TIME = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/i;

interface UsageFlags extends ConnectionFlags {
  readonly since?: number;
  readonly until?: number;
  readonly prometheus?: string;
  readonly prometheusTokenFile?: string;
  readonly selector?: string;
  readonly auditLog?: readonly string[];
  readonly policy?: string;
  readonly cluster?: boolean;
  readonly allReplicas?: boolean;
  readonly limit: number;
  readonly output: 'table' | 'json' | 'csv' | 'html';
}

export function addCommand(program: Command): void {
  const usage = program
    .command('usage')
    .description(
      "report who used the control plane, from the proxy's history, Prometheus or an audit log",
    )
    .option(
      '--since <time>',
      'such as 90m, 7d or 2026-03-01T09:00, in UTC (default: 24h, or all of a log)',
      parseTime,
    )
    .option('--until <time>', 'in the same form (default: now)', parseTime)
    .addOption(
      new Option('--prometheus <url>', "read Evenkeel's metrics there").conflicts('auditLog'),
    )
    .option('--prometheus-token-file <file>', 'a bearer token for it')
    .option('--selector <matchers>', 'only these series of it, such as cluster="prod"')
    .option('--audit-log <file...>', 'read these logs, gzipped or not; - for standard input')
    .option('--policy <file>', 'the tenants of that log (default: one for each namespace)')
    .option(
      '--cluster',
      "read the namespaces' labels for that policy from the kubeconfig's cluster",
    )
    .addOption(
      new Option('-o, --output <format>', 'how to print')
        .choices(['table', 'json', 'csv', 'html'])
        .default('table'),
    )
    .option('--limit <count>', 'the rows of each ranking in the table', parseCount, 10)
    .action(printUsage);
  addConnectionOptions(addGroupOption(usage));
}

function parseTime(typed: string): number {
  const text = typed.trim();
  const inHours = text
    .replace(/^-/, '')
    .replaceAll(
      /([\d.]+)([dw])/g,
      (_, count, unit) => `${Number(count) * (unit === 'd' ? 24 : 168)}h`,
    );
  const agoMs = text === 'now' ? 0 : parseDurationMs(inHours);
  const iso = ISO_TIME.exec(text);
  const epochMs = iso
    ? Date.parse(text.replace(' ', 'T') + (iso[1] || text.length === 10 ? '' : 'Z'))
    : Date.now() - (agoMs ?? NaN);
  if (epochMs >= 0) return epochMs;
  throw new InvalidArgumentError(
    'Write how long ago, such as 90m or 7d, or a time such as 2026-03-01T09:00Z.',
  );
}

async function printUsage(flags: UsageFlags): Promise<void> {
  const report = await reportFor(flags);
  if (!report) return;
  const render = {
    table: () => usageTable(report, flags.limit),
    json: () => jsonText(report),
    csv: () => usageCsv(report),
    html: () => usageHtml(report),
  };
  process.stdout.write(render[flags.output]());
  // The other forms hold these themselves.
  if (flags.output === 'csv')
    for (const caveat of caveatsOf(report)) process.stderr.write(`${printable(caveat)}\n`);
}

async function reportFor(flags: UsageFlags): Promise<UsageReport | undefined> {
  const { since, until, auditLog, prometheus } = flags;
  if (!auditLog && (flags.policy ?? flags.cluster))
    throw new UserError('--policy and --cluster need --audit-log');
  if (prometheus === undefined && (flags.selector ?? flags.prometheusTokenFile))
    throw new UserError('--selector and --prometheus-token-file need --prometheus');
  const untilMs = Math.min(until ?? Infinity, auditLog ? Infinity : Date.now());
  const span = [since ?? (auditLog ? -Infinity : untilMs - DAY_MS), untilMs] as const;
  if (span[0] >= span[1]) throw new UserError('--since must lie before --until, and in the past');
  if (auditLog) return fromAuditLogs(auditLog, span, flags);
  if (prometheus !== undefined) return fromPrometheus(prometheus, span, flags);
  return usageInHistory(await connect(flags), flags.allReplicas === true, span);
}

function fromPrometheus(
  address: string,
  span: Span,
  { prometheusTokenFile: tokenFile, selector = '' }: UsageFlags,
): Promise<UsageReport> {
  const url = URL.parse(address.includes('://') ? address : `http://${address}`);
  if (!url?.protocol.startsWith('http'))
    throw new UserError('--prometheus must have the form http://HOST:PORT');
  const login =
    url.username && Buffer.from(unescapeUrl(`${url.username}:${url.password}`)).toString('base64');
  const token = tokenFile && readText(tokenFile, '--prometheus-token-file').trim();
  const authorization = token ? `Bearer ${token}` : login ? `Basic ${login}` : undefined;
  return usageInPrometheus(
    { url, authorization, selector: selector.trim().replace(/^\{(.*)\}$/s, '$1') },
    span,
  );
}

async function fromAuditLogs(
  paths: readonly string[],
  span: Span,
  flags: UsageFlags,
): Promise<UsageReport | undefined> {
  if ([...paths, flags.policy].filter((path) => path === '-').length > 1)
    throw new UserError('standard input can be read only once');
  const entries =
    flags.policy === undefined ? undefined : await readOrComplain(flags.policy, readPolicyEntries);
  if (flags.policy !== undefined && !entries) return undefined;
  const labelsByNamespace = flags.cluster
    ? await askClusterOf(flags, readNamespaceLabels)
    : undefined;

  const sizes = paths.map((path) => (path === '-' ? 0 : sizeOf(path)));
  const isSized = sizes.every((size) => size > 0);
  const format = isSized
    ? '{bar} {percentage}% of the log, {eta_formatted} left'
    : '{value} bytes of the log';
  const bar = new SingleBar({ format, clearOnComplete: true });
  async function* read(path: string): AsyncGenerator<Buffer> {
    for await (const chunk of (path === '-'
      ? process.stdin
      : createReadStream(path)) as AsyncIterable<Buffer>) {
      bar.increment(chunk.length);
      yield chunk;
    }
  }
  const inputs = paths.map((path) => ({
    name: path === '-' ? 'standard input' : path,
    open: () => read(path),
  }));
  bar.start(isSized ? sizes.reduce((sum, size) => sum + size) : Number.MAX_SAFE_INTEGER, 0);
  const options = { policy: entries && completePolicy(entries.value), labelsByNamespace, span };
  return usageInAuditLogs(inputs, options).finally(() => bar.stop());
}

/** So that a misspelt last file does not show only after an hour. */
function sizeOf(path: string): number {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file && !file.isDirectory()) return file.size;
  throw new UserError(
    `cannot read ${printable(path)}: ${file ? 'it is a folder; name the files in it' : 'there is no such file'}`,
  );
}
