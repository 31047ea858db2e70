import { STALE_PEER_SECONDS, type TopReport } from '../../operator/reports.ts';
import type { TenantRow } from '../../operator/shares.ts';
import {
  RANKINGS,
  type Consumer,
  type Consumers,
  type RankingName,
} from '../../telemetry/activity/consumers.ts';
import type { DirectUser } from '../../telemetry/activity/direct-view.ts';
import type { RatesByReason } from '../../telemetry/activity/tenant-activity.ts';
import { printable } from '../../util/printable.ts';
import { tableText, type Column } from './terminal.ts';

const CONSUMERS_SHOWN = 10;
const RANKING_TITLES: Record<RankingName, string> = {
  users: 'USER',
  userAgents: 'USER AGENT',
  requestKinds: 'REQUEST',
  pods: 'POD',
};

function figure(value: number): string {
  if (value === 0 || value >= 9.95) return value.toFixed(0);
  return value < 0.05 ? '<0.1' : value.toFixed(1);
}

function numbers<Row>(title: string, cell: (row: Row) => string): Column<Row> {
  return { title, isNumber: true, cell };
}

function workColumn<Row extends { readonly workSeats?: number }>(): Column<Row> {
  return numbers('WORK', ({ workSeats }) => (workSeats === undefined ? '-' : figure(workSeats)));
}

function shareColumn(title: string, field: 'shareOwed' | 'shareUsed'): Column<TenantRow> {
  return numbers(title, (row) => (row.shareOwed > 0 ? `${(row[field] * 100).toFixed(0)}%` : '-'));
}

function noteOn(row: TenantRow): string {
  const reasons = (what: string, rates: RatesByReason): string | false => {
    const names = Object.entries(rates)
      .sort(([, a], [, b]) => b - a)
      .map(([reason]) => reason);
    return names.length > 0 && `${what}: ${names.join(', ')}`;
  };
  const notes = [
    row.exempt && 'exempt',
    row.mode === 'observe' && 'observe',
    row.overShare && 'over share',
    row.confined === true && 'confined',
    reasons('refused', row.refusedByReason),
    reasons('would refuse', row.wouldRefuseByReason),
  ];
  return notes.filter((note) => note !== false).join('; ');
}

function tenantColumns({ tenants: rows, direct }: TopReport): Column<TenantRow>[] {
  const isDirectSeen =
    direct?.routedRatio !== undefined || (direct?.mode !== 'ignore' && !direct?.problem);
  const isObserving = rows.some((row) => row.mode === 'observe');
  return [
    { title: 'TENANT', cell: (row) => row.tenant },
    shareColumn('OWED', 'shareOwed'),
    shareColumn('USED', 'shareUsed'),
    numbers('SEATS', (row) => figure(row.usedSeats)),
    numbers('REQ/S', (row) => figure(row.requestsPerSecond)),
    numbers('QUEUE', (row) => String(row.queued)),
    numbers('WAIT', ({ meanWaitMs: ms }) =>
      ms < 1000 ? `${ms.toFixed(0)}ms` : `${figure(ms / 1000)}s`,
    ),
    numbers('REFUSED/S', (row) => figure(row.refusedPerSecond)),
    ...(isObserving
      ? [numbers<TenantRow>('WOULD/S', (row) => figure(row.wouldRefusePerSecond))]
      : []),
    numbers('WATCHES', (row) => String(row.watches)),
    workColumn(),
    numbers('DIRECT', ({ directSeats }) =>
      isDirectSeen && directSeats !== undefined ? figure(directSeats) : '-',
    ),
    { title: 'NOTE', cell: noteOn },
  ];
}

/** The name comes last, as callers choose its length. */
function consumerColumns(ranking: RankingName): Column<Consumer>[] {
  return [
    numbers('SEATS', (row) => figure(row.usedSeats)),
    numbers('REQ/S', (row) => figure(row.requestsPerSecond)),
    numbers('REFUSED/S', (row) => figure(row.refusedPerSecond)),
    workColumn(),
    { title: RANKING_TITLES[ranking], cell: (row) => row.name || '(none)' },
  ];
}

function heading({
  replica,
  peers,
  usedSeats,
  seatLimit,
  windowSeconds,
  brakes,
  direct,
  policyRejectedAt,
}: TopReport): string {
  const silent = peers.filter(({ ageSeconds }) => ageSeconds > STALE_PEER_SECONDS);
  const parts = [
    `${figure(usedSeats)} seats in use, limit ${seatLimit.toFixed(0)}`,
    `means of the last ${windowSeconds} s`,
    ...(replica === undefined ? [] : [`replicas: ${1 + peers.length - silent.length}`]),
    ...(silent.length > 0
      ? [`silent and left out: ${silent.map(({ name }) => name).join(', ')}`]
      : []),
    ...(brakes > 0 ? [`brakes: ${brakes}`] : []),
    ...(direct?.routedRatio === undefined
      ? []
      : [`routed: ${(direct.routedRatio * 100).toFixed(0)}%`]),
  ];
  const lines = [
    parts.join('; '),
    ...(policyRejectedAt
      ? [
          `the policy of ${policyRejectedAt.replace(/\.\d+/, '')} was rejected, so the one before it is in force`,
        ]
      : []),
    ...(direct?.problem ? [`direct traffic: ${direct.problem}`] : []),
  ];
  return lines.map((line) => `${printable(line)}\n`).join('');
}

const DIRECT_COLUMNS: Column<DirectUser>[] = [
  numbers('DIRECT', ({ directSeats }) => figure(directSeats)),
  { title: 'TENANT', cell: ({ tenant, isGuess }) => (isGuess ? `${tenant} (guess)` : tenant) },
  { title: 'LAST SEEN', cell: ({ lastSeen }) => lastSeen.replace(/\.\d+/, '') },
  { title: 'DIRECT USER', cell: ({ user, confined }) => (confined ? `${user} (confined)` : user) },
  { title: 'REQUESTS', cell: ({ requestKinds }) => requestKinds.join(', ') },
];

export function renderDirectUsers(report: TopReport): string {
  const { mode, users = [], omittedUsers = 0 } = report.direct ?? {};
  if (mode === undefined || mode === 'ignore')
    return 'This proxy does not look at direct traffic.\n';
  const table =
    users.length > 0 ? tableText(DIRECT_COLUMNS, users) : 'Nobody has been seen going direct.\n';
  return `${heading(report)}\n${table}${omittedUsers > 0 ? `and ${omittedUsers} more\n` : ''}`;
}

function rankingTables(
  costliest: Consumers,
  rankings: readonly RankingName[],
  count: number,
): string[] {
  return rankings.flatMap((ranking) => {
    const rows = costliest[ranking] ?? [];
    return ranking === 'pods' && rows.length === 0
      ? []
      : tableText(consumerColumns(ranking), rows.slice(0, count));
  });
}

export function renderUsers(report: TopReport, lines = Infinity): string {
  if (!report.costliest) return 'This proxy is too old to rank users across tenants.\n';
  const count = Math.max(1, Math.floor(lines / 2) - 1);
  return [heading(report), ...rankingTables(report.costliest, ['users', 'pods'], count)].join('\n');
}

/** `lines` is how many rows fit on the screen, if that matters. */
export function renderTop(report: TopReport, lines?: number): string {
  const { tenants, omittedTenants, costliest } = report;
  const more = omittedTenants > 0 ? `and ${omittedTenants} more\n` : '';
  const sections = [heading(report), tableText(tenantColumns(report), tenants) + more];
  if (costliest) {
    const fitting = Math.floor(((lines ?? Infinity) - tenants.length) / RANKINGS.length) - 1;
    const count = Math.max(1, Math.min(CONSUMERS_SHOWN, fitting));
    sections.push(...rankingTables(costliest, RANKINGS, count));
    const users = report.direct?.users ?? [];
    if (users.length > 0) sections.push(tableText(DIRECT_COLUMNS, users.slice(0, count)));
  }
  return sections.join('\n');
}
