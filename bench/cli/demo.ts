import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { POLICY_KEY } from '../../src/policy/read-policy.ts';
import { configMapsPath } from '../load/calls.ts';
import { formatCell } from '../report/format.ts';
import { Output } from '../report/output.ts';
import { summarize } from '../report/summary.ts';
import type { ScenarioRuns } from '../run/results.ts';
import { PACKAGE_URL } from '../sandbox/package-paths.ts';
import { readScenario } from '../scenario/read-scenario.ts';
import type { Scenario } from '../scenario/scenario.ts';
import type { Admin } from '../testbed/admin.ts';
import { openSandboxTestbed } from '../testbed/testbed.ts';
import { compareAndReport } from './compare.ts';
import { POLICY_FLAGS, POLICY_NAME, POLICY_NAMESPACE, stayUp, TEAMS } from './demo-stay.ts';
import { durationFlag, repeatsFlag } from './flags.ts';
import { interruptibly } from './interruption.ts';

interface DemoFlags {
  readonly stay?: boolean;
  readonly repeats: number;
  readonly duration?: number;
  readonly output?: string;
}

export function addDemoCommand(program: Command): void {
  program
    .command('demo')
    .description('flood a sandbox API server, first directly and then through Evenkeel')
    .option('--stay', 'afterwards keep it all running, and print commands to try')
    .option('--repeats <count>', 'runs of each', repeatsFlag, 3)
    .option('--duration <time>', 'measured time of a run (default: 6s)', durationFlag)
    .option('--output <folder>', 'where results go (default: results/TIME)')
    .action(demo);
}

async function demo({ stay, repeats, duration = 6000, output: folder }: DemoFlags): Promise<void> {
  const scenario = demoScenario(duration);
  const output = new Output(folder);
  await interruptibly(async (signal) => {
    process.stderr.write('Starting etcd and kube-apiserver.\n');
    const users = TEAMS.map(({ team, user }) => ({ name: user, groups: [team] }));
    const testbed = await openSandboxTestbed(users);
    try {
      await storePolicy(testbed.admin);
      const results = await compareAndReport(testbed, output, {
        scenarios: [scenario],
        targets: ['direct', 'evenkeel'],
        repeats,
        primingMs: Math.min(duration, 6000),
        policyFlags: POLICY_FLAGS,
        signal,
      });
      process.stdout.write(results.scenarios.map(verdictOf).join(''));
      if (stay) await stayUp(testbed.sandbox, testbed.admin, signal);
    } finally {
      await testbed.close();
    }
  });
}

function demoScenario(durationMs: number): Scenario {
  const { tenants, ...listFlood } = readScenario('list-flood');
  return {
    ...listFlood,
    description: 'team-a keeps 200 LISTs of 3 MB in flight; team-b sends 50 small GETs a second.',
    durationMs,
    warmUpMs: durationMs / 3,
    tenants: tenants.map((tenant, at) => ({ ...tenant, name: TEAMS[at]?.team ?? tenant.name })),
  };
}

async function storePolicy(admin: Admin): Promise<void> {
  const policy = readFileSync(new URL('config/example.yaml', PACKAGE_URL), 'utf8');
  await admin.call('POST', '/api/v1/namespaces', { metadata: { name: POLICY_NAMESPACE } });
  await admin.call('POST', configMapsPath(POLICY_NAMESPACE), {
    metadata: { name: POLICY_NAME },
    data: { [POLICY_KEY]: policy },
  });
}

function verdictOf(results: ScenarioRuns): string {
  const p99 = summarize(results).find(({ id }) => id === 'quiet.p99Ms')?.targets ?? {};
  const [idle, direct, proxied] = [p99.idle, p99.direct, p99.evenkeel].map(
    (cell) => `${formatCell(cell)[0]} ms`,
  ) as [string, string, string];
  return (
    `\nteam-b's p99 is ${idle} on an idle server. Under team-a's flood it is ${direct} directly, ` +
    `and ${proxied} through Evenkeel.\n`
  );
}
