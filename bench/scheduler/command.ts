import type { Command } from 'commander';
import { MAX_QUEUED } from '../../src/admission/admission.ts';
import { Scheduler } from '../../src/scheduler/scheduler.ts';
import { QueuedRequest, SchedulerNode, SeatQuota } from '../../src/scheduler/tree.ts';
import type { Work } from '../../src/scheduler/work.ts';
import { formatNumber } from '../report/format.ts';
import { seededRandom } from '../simulator/seeded-random.ts';

const FEW_TENANTS = 10;
const MANY_TENANTS = 10_000;
const SUB_TENANTS_EACH = 5;
const SEATS = 32;
const WARM_UP_ADMISSIONS = 200_000;
const ADMISSIONS = 400_000;
const REPEATS = 3;

interface BusyTenant {
  readonly node: SchedulerNode;
  readonly flow: string;
  usedSeatMs: number;
}

class SmallRead implements Work {
  readonly kind = 'read';
  readonly mayUseHeadroom = true;
  readonly deadlineMs = Infinity;
  readonly width = 1;
  readonly expectedSeatMs = 2;
  readonly stallingSeats = 0;
  readonly flow: string;
  readonly request: QueuedRequest;

  constructor(
    readonly tenant: BusyTenant,
    private readonly running: SmallRead[],
  ) {
    this.flow = tenant.flow;
    this.request = new QueuedRequest(tenant.node, this);
  }

  started(): void {
    this.running.push(this);
  }

  held(seatMs: number): void {
    this.tenant.usedSeatMs += seatMs;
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
      for (const areSubTenants of [false, true]) {
        for (let round = 0; round < REPEATS; round++) {
          const few = admissionsPerSecond(FEW_TENANTS, areSubTenants);
          const many = admissionsPerSecond(MANY_TENANTS, areSubTenants);
          process.stdout.write(
            `admissions a second: ${formatNumber(few)} with ${FEW_TENANTS} busy ` +
              `${areSubTenants ? 'sub-tenants' : 'tenants'}, ` +
              `${formatNumber(many)} with ${formatNumber(MANY_TENANTS)}; ` +
              `cost ratio ${formatNumber(few / many)}\n`,
          );
        }
      }
    });
}

/**
 * An admission is a request's whole life: it is queued, started in fair order, charged and finished. The
 * backlog is the most that the proxy allows, however many tenants share it.
 */
function admissionsPerSecond(tenants: number, areSubTenants: boolean): number {
  const random = seededRandom(1);
  const options = { limit: SEATS, maxQueued: Infinity, remainderShares: 1, salt: 1 };
  const scheduler = new Scheduler(options);
  const running: SmallRead[] = [];
  let nowMs = 0;

  let parent: SchedulerNode | undefined;
  for (let index = 0; index < tenants; index++) {
    const config = { shares: 1 + (index % 5), isExempt: false, queues: 64, handSize: 6 };
    if (areSubTenants && index % SUB_TENANTS_EACH === 0) parent = new SchedulerNode(config);
    const node = parent
      ? scheduler.addChild(parent, config, new SeatQuota(Infinity, parent.quota))
      : new SchedulerNode(config);
    const tenant = {
      node,
      flow: `system:serviceaccount:tenant-${index}:controller`,
      usedSeatMs: 0,
    };
    for (let count = 0; count < MAX_QUEUED / tenants; count++)
      scheduler.submit(new SmallRead(tenant, running).request, nowMs);
  }
  const admit = (admissions: number): void => {
    for (let count = 0; count < admissions; count++) {
      const work = running.shift();
      if (work === undefined) throw new Error('the scheduler left its seats idle');
      nowMs += (4 * random()) / SEATS;
      scheduler.finish(work.request, work.expectedSeatMs, nowMs);
      scheduler.submit(new SmallRead(work.tenant, running).request, nowMs);
    }
  };
  admit(WARM_UP_ADMISSIONS);
  const startMs = performance.now();
  admit(ADMISSIONS);
  return (1000 * ADMISSIONS) / (performance.now() - startMs);
}
