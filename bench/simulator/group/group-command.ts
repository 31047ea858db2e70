import Table from 'cli-table3';
import type { Command } from 'commander';
import { formatNumber } from '../../report/format.ts';
import { simulateLargeGroup, type LargeGroupResult } from './large-group.ts';

const GROUP_SIZES = [3, 10, 50];
const TENANTS = 10_000;
const WARM_UP_MS = 12_000;
const DURATION_MS = 20_000;

const perSecond = (amount: number): number => (1000 * amount) / DURATION_MS;

const ROWS: Readonly<Record<string, (result: LargeGroupResult) => number>> = {
  'Responses a second': ({ responsesPerSecond }) => responsesPerSecond,
  'Replies at the wrong replica, %': ({ misplacedPart }) => 100 * misplacedPart,
  'Tenants on several replicas, won/owed': ({ spreadRatio }) => spreadRatio,
  'Largest Lease, kB': ({ traffic }) => traffic.largestLeaseBytes / 1000,
  'Lease writes a second': ({ traffic }) => perSecond(traffic.writes),
  'Written, kB a second': ({ traffic }) => perSecond(traffic.writtenBytes) / 1000,
  'Watch events a second': ({ traffic }) => perSecond(traffic.events),
  'Watched, kB a second': ({ traffic }) => perSecond(traffic.eventBytes) / 1000,
  'Idle: Lease writes a second': ({ idleTraffic }) => perSecond(idleTraffic.writes),
  'Idle: watched, kB a second': ({ idleTraffic }) => perSecond(idleTraffic.eventBytes) / 1000,
};

export function addGroupCommand(program: Command): void {
  program
    .command('group')
    .description('simulate replica groups with 10,000 busy tenants: their shares and their cost')
    .action(() => {
      const results = GROUP_SIZES.map((replicas) =>
        simulateLargeGroup({
          replicas,
          tenants: TENANTS,
          warmUpMs: WARM_UP_MS,
          durationMs: DURATION_MS,
        }),
      );
      const table = new Table({
        head: ['Replicas', ...GROUP_SIZES.map(String)],
        colAligns: ['left', ...GROUP_SIZES.map(() => 'right' as const)],
        style: { head: [], border: [], compact: true },
      });
      for (const [label, figureOf] of Object.entries(ROWS))
        table.push([label, ...results.map((result) => formatNumber(figureOf(result)))]);
      process.stdout.write(`${table.toString()}\n`);
    });
}
