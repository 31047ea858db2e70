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
import type { RunName } from '../targets/target-names.ts';
import type { Admin } from '../testbed/admin.ts';
import { openSandboxTestbed } from '../testbed/testbed.ts';
import { compareAndReport } from './compare.ts';
import { POLICY_NAME, POLICY_NAMESPACE, stayUp, TEAMS } from './demo-stay.ts';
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
    .description(
      'flood a sandbox API server: without Evenkeel, with no client changed, and with all routed',
    )
    .option('--stay', 'afterwards keep it all running, and print commands to try')
    .option('--repeats <count>', 'runs of each', repeatsFlag, 1)
    .option('--duration <time>', 'measured time of a run (default: 6s)', durationFlag)
    .option('--output <folder>', 'where results go (default: results/TIME)')
    .action(demo);
}

async function demo({ stay, repeats, duration = 6000, output: folder }: DemoFlags): Promise<void> {
  const scenarios = [
    // The requests that were in the server before the confinement take a while to leave it.
    demoScenario('direct-list', 'Evenkeel runs, but no client is changed.', duration, 5 * duration),
    demoScenario('list-flood', 'Both teams go through Evenkeel.', duration, duration / 3),
  ];
  const output = new Output(folder);
  await interruptibly(async (signal) => {
    process.stderr.write('Starting etcd and kube-apiserver.\n');
    const users = TEAMS.map(({ team, user }) => ({ name: user, groups: [team] }));
    const testbed = await openSandboxTestbed(users);
    try {
      await storePolicy(testbed.admin);
      const results = await compareAndReport(testbed, output, {
        scenarios,
        targets: ['direct', 'evenkeel'],
        repeats,
        primingMs: Math.min(duration, 3000),
        reuseServer: true,
        signal,
      });
      process.stdout.write(verdictOf(results.scenarios));
      if (stay) await stayUp(testbed.sandbox, testbed.admin, signal);
    } finally {
      await testbed.close();
    }
  });
}

function demoScenario(
  name: string,
  setting: string,
  durationMs: number,
  warmUpMs: number,
): Scenario {
  const { tenants, ...flood } = readScenario(name);
  return {
    ...flood,
    description: `team-a keeps 200 LISTs of 3 MB in flight; team-b sends 50 small GETs a second. ${setting}`,
    durationMs,
    warmUpMs,
    tenants: tenants.map((tenant, at) => ({
      ...tenant,
      name: TEAMS[at]?.team ?? tenant.name,
      loads: tenant.loads.slice(0, 1),
    })),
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

function verdictOf([unchanged, routed]: readonly ScenarioRuns[]): string {
  const p99 = (results: ScenarioRuns | undefined, target: RunName): string =>
    `${formatCell(results && summarize(results).find(({ id }) => id === 'quiet.p99Ms')?.targets[target])[0]} ms`;
  return `
team-b's p99 is ${p99(unchanged, 'idle')} on an idle server. Under team-a's flood it is:
    ${p99(unchanged, 'direct')} without Evenkeel
    ${p99(unchanged, 'evenkeel')} once Evenkeel runs and has confined team-a, with no client changed
    ${p99(routed, 'evenkeel')} once both teams are routed through it
`;
}
