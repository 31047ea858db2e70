import Table from 'cli-table3';
import { type Command, InvalidArgumentError } from 'commander';
import { UserError } from '../../src/util/errors.ts';
import { printable } from '../../src/util/printable.ts';
import { durationFlag, warmUpFlag } from '../cli/flags.ts';
import { readPolicyFile } from '../cli/policy-file.ts';
import { formatNumber } from '../report/format.ts';
import { policyFrom } from '../scenario/policy-from.ts';
import { readScenario } from '../scenario/read-scenario.ts';
import { policyOf } from '../scenario/scenario.ts';
import { simulateScenario, type LoadResult } from './simulate-scenario.ts';
import { TWO_CORE_SERVER } from './simulation.ts';

const MAX_CORES = 256;
const MAX_SEED = 1_000_000;
/** Each latency is kept, and a simulated second of a flood takes some tens of real milliseconds. */
const MAX_DURATION_MS = 600_000;

interface SimulateFlags {
  readonly policy?: string;
  readonly duration: number;
  readonly warmUp: number;
  readonly cores: number;
  readonly seed: number;
  readonly json?: boolean;
}

const wholeNumberUpTo = (max: number) => (text: string) => {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= max) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${max}.`);
};

export function addSimulateCommand(program: Command): void {
  program
    .command('simulate')
    .description("run a scenario through Evenkeel's scheduler on a virtual clock, with no cluster")
    .argument('<scenario>', 'a YAML file or a shipped scenario')
    .option('--policy <file>', 'the policy, in place of the one that the scenario implies')
    .option('--duration <time>', 'simulated time that is measured, in place of 30s', durationFlag)
    .option('--warm-up <time>', 'simulated load before that, in place of 15s', warmUpFlag)
    .option(
      '--cores <count>',
      "the model server's",
      wholeNumberUpTo(MAX_CORES),
      TWO_CORE_SERVER.cores,
    )
    .option('--seed <number>', 'the same seed gives the same run', wholeNumberUpTo(MAX_SEED), 1)
    .option('--json', 'print JSON in place of a table')
    .action((name: string, flags: Omit<SimulateFlags, 'duration' | 'warmUp'>) =>
      simulate(name, { duration: 30_000, warmUp: 15_000, ...flags }),
    );
}

async function simulate(name: string, flags: SimulateFlags): Promise<void> {
  if (flags.duration > MAX_DURATION_MS) throw new UserError('--duration may be 10m at most.');
  const scenario = { ...readScenario(name), durationMs: flags.duration, warmUpMs: flags.warmUp };
  if (scenario.fleet) {
    throw new UserError(`${name} has a fleet, and the model is of one proxy. Use "run".`);
  }
  const policy =
    flags.policy === undefined
      ? policyFrom(JSON.stringify(policyOf(scenario)), scenario.name)
      : await readPolicyFile(flags.policy);
  const [unmanaged = [], evenkeel = []] = [false, true].map((isProxied) =>
    simulateScenario({ scenario, policy, isProxied, cores: flags.cores, seed: flags.seed }),
  );
  process.stdout.write(
    flags.json
      ? `${JSON.stringify({ version: 1, scenario: scenario.name, unmanaged, evenkeel }, null, 2)}\n`
      : `${printable(scenario.name)}, simulated\n${renderTable(unmanaged, evenkeel)}\n`,
  );
}

function renderTable(unmanaged: readonly LoadResult[], evenkeel: readonly LoadResult[]): string {
  const table = new Table({
    head: [
      'Load',
      'Path',
      'Paid by',
      'Replies/s',
      'Server CPU %',
      'p50 ms',
      'p99 ms',
      'Refused',
      'Would refuse',
    ],
    colAligns: ['left', 'left', 'left', 'right', 'right', 'right', 'right', 'right', 'right'],
    style: { head: [], border: [], compact: true },
  });
  const row = (path: string, result: LoadResult): string[] => {
    const { load, payers, perSecond, cpuPercent, p50Ms, p99Ms, refused, wouldRefuse } = result;
    const figures = [perSecond, cpuPercent, p50Ms, p99Ms, refused, wouldRefuse];
    return [
      printable(load),
      path,
      payers.length > 2 ? `${payers.length} tenants` : payers.join(', '),
      ...figures.map((figure) => (Number.isNaN(figure) ? '–' : formatNumber(figure))),
    ];
  };
  table.push(...unmanaged.map((result) => row('no queuing', result)));
  table.push(...evenkeel.map((result) => row('Evenkeel', result)));
  return table.toString();
}
