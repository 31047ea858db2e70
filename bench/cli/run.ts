import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { UserError } from '../../src/util/errors.ts';
import { Output } from '../report/output.ts';
import { checkThresholds, judgeThresholds } from '../report/verdict.ts';
import { readScenario, shippedScenarioNames } from '../scenario/read-scenario.ts';
import { fitsDistance, PROTOCOLS, type Protocol, type Scenario } from '../scenario/scenario.ts';
import { TARGET_NAMES, type TargetName } from '../targets/target-names.ts';
import { openClusterTestbed, openSandboxTestbed } from '../testbed/testbed.ts';
import { compareAndReport } from './compare.ts';
import { askToStart, checkFitsNamedCluster, describeTest } from './consent.ts';
import { distanceFlag, durationFlag, repeatsFlag, targetsFlag, warmUpFlag } from './flags.ts';
import { interruptibly } from './interruption.ts';
import { readPolicyFile } from './policy-file.ts';

/** The targets that change nothing outside the harness's own namespaces. */
const NAMED_CLUSTER_TARGETS: TargetName[] = ['direct', 'http-proxy', 'evenkeel'];

const LONG_SCENARIOS = ['soak', 'direct-healthy'];

interface RunFlags {
  readonly targets?: TargetName[];
  readonly repeats: number;
  readonly duration?: number;
  readonly warmUp?: number;
  readonly priming?: number;
  readonly protocol?: Protocol;
  readonly distance?: number;
  readonly policy?: string;
  readonly baseline?: string;
  readonly reuseServer?: boolean;
  readonly output?: string;
  readonly kubeconfig?: string;
  readonly yes?: boolean;
}

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .description('run scenarios against APF, a plain proxy and Evenkeel, and compare them')
    .argument(
      '<scenario...>',
      'a YAML file, a shipped scenario, "all" that compare targets but the two long ones, or all of a "fleet"',
    )
    .option('--targets <names>', `some of ${TARGET_NAMES.join(',')}`, targetsFlag)
    .option('--repeats <count>', 'runs of each scenario on each target', repeatsFlag, 3)
    .option('--duration <time>', "measured time of a run, in place of the scenario's", durationFlag)
    .option('--warm-up <time>', "load before that, in place of the scenario's", warmUpFlag)
    .option(
      '--priming <time>',
      'light load on each proxy before the first run (default: 10s)',
      warmUpFlag,
    )
    .addOption(new Option('--protocol <name>', "in place of the scenario's").choices(PROTOCOLS))
    .option(
      '--distance <time>',
      "round trip to the sandbox's server, in place of the scenario's",
      distanceFlag,
    )
    .option('--policy <file>', "Evenkeel's policy, in place of the one that the scenario implies")
    .option('--baseline <file>', 'also run this other build of evenkeel, as one more target')
    .option('--reuse-server', "quicker: no restarts just to measure the sandbox server's memory")
    .option('--output <folder>', 'where results go (default: results/TIME)')
    .option('--kubeconfig <file>', 'test the cluster of its current context, not the sandbox')
    .option('--yes', 'do not ask before loading that cluster')
    .addHelpText('after', () => `\nShipped scenarios:\n${listScenarios()}`)
    .action(run);
}

function listScenarios(): string {
  return shippedScenarioNames()
    .map((name) => `  ${name.padEnd(21)}${readScenario(name).description}`)
    .join('\n');
}

async function run(names: string[], flags: RunFlags): Promise<void> {
  const { kubeconfig, repeats, policy: path, reuseServer, priming: primingMs = 10_000 } = flags;
  const scenarios = readScenarios(names, flags);
  const isNamed = kubeconfig !== undefined;
  const targets = [...(flags.targets ?? (isNamed ? NAMED_CLUSTER_TARGETS : TARGET_NAMES))];
  const baselinePath = flags.baseline;
  if (baselinePath !== undefined && !existsSync(baselinePath)) {
    throw new UserError(
      `There is no file ${baselinePath}; give --baseline another build's dist/src/cli/main.js.`,
    );
  }
  if (baselinePath !== undefined) targets.push('baseline');
  if (kubeconfig === '') throw new UserError('--kubeconfig is empty; give it a file.');
  const ofFleet = scenarios.find(({ fleet }) => fleet);
  if (ofFleet && !targets.includes('evenkeel')) {
    throw new UserError(`${ofFleet.name} tests Evenkeel alone; add evenkeel to --targets.`);
  }
  if (isNamed) checkFitsNamedCluster(scenarios, targets);
  // A bad policy would otherwise show only when Evenkeel's first turn came.
  const policy = path === undefined ? undefined : { path, read: await readPolicyFile(path) };
  for (const scenario of scenarios) checkThresholds(scenario, targets);
  const output = new Output(flags.output);

  await interruptibly(async (signal) => {
    if (!isNamed) process.stderr.write('Starting etcd and kube-apiserver.\n');
    const testbed = isNamed
      ? await openClusterTestbed(kubeconfig, targets.includes('apf-per-tenant'))
      : await openSandboxTestbed();
    try {
      const options = {
        scenarios,
        targets,
        repeats,
        primingMs,
        policy,
        baselinePath,
        reuseServer,
        signal,
      };
      if (isNamed) process.stderr.write(describeTest(testbed, options));
      if (isNamed && !flags.yes) await askToStart(signal);
      const results = await compareAndReport(testbed, output, options);
      if (results.scenarios.flatMap(judgeThresholds).some(({ isMet }) => !isMet))
        process.exitCode = 1;
    } finally {
      await testbed.close();
    }
  });
}

function expand(name: string): string[] {
  if (name !== 'all' && name !== 'fleet') return [name];
  return shippedScenarioNames().filter(
    (one) => !LONG_SCENARIOS.includes(one) && (readScenario(one).fleet ? 'fleet' : 'all') === name,
  );
}

function readScenarios(names: readonly string[], flags: RunFlags): Scenario[] {
  const chosen = new Set(names.flatMap(expand));
  const scenarios = [...chosen].map(readScenario).map((scenario) => ({
    ...scenario,
    durationMs: flags.duration ?? scenario.durationMs,
    warmUpMs: flags.warmUp ?? scenario.warmUpMs,
    protocol: flags.protocol ?? scenario.protocol,
    distanceMs: flags.distance ?? scenario.distanceMs,
  }));
  const unfit = scenarios.find(({ distanceMs, fleet }) => distanceMs > 0 && !fitsDistance(fleet));
  if (unfit) {
    throw new UserError(
      `${unfit.name} cannot run at a distance, as it has several servers or an outage. Leave it out.`,
    );
  }
  const twin = scenarios.find(
    (one, at) => scenarios.findIndex(({ name }) => name === one.name) < at,
  );
  if (twin) throw new UserError(`Two scenarios are named ${twin.name}; rename one file.`);
  return scenarios;
}
