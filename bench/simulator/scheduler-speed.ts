import type { Command } from 'commander';
import { MAX_QUEUED } from '../../src/admission/admission.ts';
import { Account } from '../../src/scheduler/account.ts';
import { Claim, type Job } from '../../src/scheduler/claim.ts';
import { Scheduler } from '../../src/scheduler/scheduler.ts';
import { formatNumber } from '../report/format.ts';
import { seededRandom } from './seeded-random.ts';

const FEW_TENANTS = 10;
const MANY_TENANTS = 10_000;
const SEATS = 32;
const WARM_UP_ADMISSIONS = 200_000;
const ADMISSIONS = 400_000;
const REPEATS = 3;

class SmallRead implements Job {
  readonly kind = 'read';
  readonly mayUseHeadroom = true;
  readonly deadlineMs = Infinity;
  readonly width = 1;
  readonly expectedMs = 2;
  readonly tendsToStall = false;
  readonly claim: Claim;

  constructor(
    account: Account,
    readonly flow: string,
    private readonly running: Claim[],
  ) {
    this.claim = new Claim(account, this);
  }

  started(): void {
    this.running.push(this.claim);
  }

  shed(): void {
    throw new Error('nothing is shed from an unbounded queue');
  }
}

export function addSchedulerCommand(program: Command): void {
  program
    .command('scheduler')
    .description('measure the speed of the scheduler alone, with few and with many busy tenants')
    .action(() => {
      const rounds = Array.from({ length: REPEATS }, () =>
        [FEW_TENANTS, MANY_TENANTS].map(admissionsPerSecond),
      );
      for (const [few = 0, many = 0] of rounds) {
        process.stdout.write(
          `admissions a second: ${formatNumber(few)} with ${FEW_TENANTS} busy tenants, ` +
            `${formatNumber(many)} with ${formatNumber(MANY_TENANTS)}; ` +
            `cost ratio ${formatNumber(few / many)}\n`,
        );
      }
    });
}

/** An admission is a job's whole life: it is queued, started in fair order, charged and finished. The backlog is the most that the proxy allows, however many tenants share it. */
function admissionsPerSecond(tenants: number): number {
  const random = seededRandom(1);
  const scheduler = new Scheduler({ limit: SEATS, maxQueued: Infinity, salt: 1 });
  const running: Claim[] = [];
  let nowMs = 0;

  for (let tenant = 0; tenant < tenants; tenant++) {
    const shares = 1 + (tenant % 5);
    const account = new Account({
      shares,
      exempt: false,
      queues: 64,
      handSize: 6,
      maxQueued: Infinity,
    });
    const flow = `system:serviceaccount:tenant-${tenant}:controller`;
    for (let count = 0; count < MAX_QUEUED / tenants; count++)
      scheduler.submit(new SmallRead(account, flow, running).claim, nowMs);
  }
  const admit = (admissions: number): void => {
    for (let count = 0; count < admissions; count++) {
      const claim = running.shift();
      if (claim === undefined) throw new Error('the scheduler left its seats idle');
      nowMs += (4 * random()) / SEATS;
      scheduler.finish(claim, true, nowMs);
      scheduler.submit(new SmallRead(claim.account, claim.job.flow, running).claim, nowMs);
    }
  };
  admit(WARM_UP_ADMISSIONS);
  const startMs = performance.now();
  admit(ADMISSIONS);
  return (1000 * ADMISSIONS) / (performance.now() - startMs);
}
