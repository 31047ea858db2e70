import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { OperatorError } from '../../src/kube/operator-error.ts';
import { POLICY_KEY } from '../../src/policy/read-policy.ts';
import { configMapsPath } from '../load/calls.ts';
import { formatCell } from '../report/format.ts';
import { Output } from '../report/output.ts';
import { summarize } from '../report/summary.ts';
import type { ScenarioRuns } from '../run/results.ts';
import { PACKAGE_URL } from '../sandbox/package-paths.ts';
import { startProxy } from '../sandbox/proxy-process.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { readScenario } from '../scenario/read-scenario.ts';
import type { Scenario } from '../scenario/scenario.ts';
import type { Admin } from '../testbed/admin.ts';
import { openSandboxTestbed } from '../testbed/testbed.ts';
import { compareAndReport } from './compare.ts';
import { durationFlag, repeatsFlag } from './flags.ts';
import { interruptibly } from './interruption.ts';

const POLICY_NAMESPACE = 'evenkeel';
const POLICY_NAME = 'policy';
const POLICY_FLAGS = [`--policy-configmap=${POLICY_NAMESPACE}/${POLICY_NAME}`];
/** The example policy's tenants, noisy one first. Each has a namespace and a group of its name. */
const TEAMS = [
  { team: 'team-a', user: 'alice' },
  { team: 'team-b', user: 'bob' },
];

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
    .option('--stay', 'afterwards keep it all running, and print kubectl commands to try')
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

async function stayUp(sandbox: Sandbox, admin: Admin, signal: AbortSignal): Promise<void> {
  const apiGroup = 'rbac.authorization.k8s.io';
  for (const { team } of TEAMS) {
    await admin.call('POST', `/apis/${apiGroup}/v1/namespaces/${team}/rolebindings`, {
      metadata: { name: 'team' },
      // `admin` and `edit` are empty without the controller that aggregates them.
      roleRef: { apiGroup, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ apiGroup, kind: 'Group', name: team }],
    });
  }
  const proxy = await startProxy(sandbox, { flags: POLICY_FLAGS });
  const kubectlAs = (user: string, namespace: string): string =>
    [
      sandbox.programPath('kubectl'),
      '--kubeconfig',
      sandbox.kubeconfigFor(user, proxy.url),
      '-n',
      namespace,
    ]
      .map(quoteForShell)
      .join(' ');
  const tries = TEAMS.map(
    ({ team, user }) => `As ${user} of ${team}:
  ${kubectlAs(user, team)} create configmap hello
  ${kubectlAs(user, team)} get configmaps -v=8 2>&1 | grep -E 'X-Evenkeel-Tenant|Server-Timing'
`,
  );
  process.stdout.write(`
Evenkeel is serving at ${proxy.url}. Try these in another terminal.

${tries.join('\n')}
Edit the shares, which apply at once:
  ${kubectlAs('admin', POLICY_NAMESPACE)} edit configmap ${POLICY_NAME}

See what each tenant has used:
  curl -s ${proxy.adminUrl}/metrics | grep seat_seconds_total

Evenkeel's log follows. Ctrl-C stops everything.
`);
  proxy.child.stderr?.pipe(process.stderr);
  await once(proxy.child, 'exit', { signal });
  throw new OperatorError('Evenkeel has ended; its log is above.');
}

function quoteForShell(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
