import { createInterface } from 'node:readline';
import { UserError } from '../../src/util/errors.ts';
import { printable } from '../../src/util/printable.ts';
import { sum } from '../report/statistics.ts';
import type { ComparisonOptions } from '../run/comparison.ts';
import { loadsOf, sends, tenantNames, type Scenario } from '../scenario/scenario.ts';
import type { TargetName } from '../targets/target-names.ts';
import { cleanUpCommand, type Testbed } from '../testbed/testbed.ts';

type Test = Pick<ComparisonOptions, 'scenarios' | 'targets' | 'repeats'>;

/** Refuses what cannot be done to a cluster whose server and etcd are not ours. */
export function checkFitsNamedCluster(
  scenarios: readonly Scenario[],
  targets: readonly TargetName[],
): void {
  const refuse = (what: string, why: string): never => {
    throw new UserError(`${what} runs only in the sandbox, as it ${why}. Leave it out.`);
  };
  if (targets.includes('apf-40-seats')) refuse('apf-40-seats', 'restarts the API server');
  for (const scenario of scenarios) {
    if (scenario.fleet) refuse(scenario.name, 'has a fleet, which starts and kills servers');
    if (scenario.directTraffic === 'confine')
      refuse(scenario.name, "could confine the cluster's other users");
    if (sends(scenario, 'create')) refuse(scenario.name, 'creates objects without bound');
    if (scenario.distanceMs > 0) {
      refuse(`The distance of ${scenario.name}`, 'needs a relay in front of the API server');
    }
    if (scenario.etcdDelayMs > 0) refuse(scenario.name, "delays the API server's way to etcd");
    if (sends(scenario, 'webhook-write')) {
      refuse(scenario.name, 'needs a ValidatingWebhookConfiguration that calls this machine');
    }
  }
}

export function describeTest(testbed: Testbed, { scenarios, targets, repeats }: Test): string {
  const tenants = new Set(scenarios.flatMap((one) => one.tenants.flatMap(tenantNames)));
  const collections = new Set(scenarios.map(({ objects }) => JSON.stringify(objects)));
  const loadMs = sum(scenarios.map((one) => one.warmUpMs + one.durationMs));
  const minutes = Math.ceil((loadMs * targets.length * repeats) / 60_000);
  const floods = scenarios.map((one) => {
    const loads = loadsOf(one).map(({ mix }) => mix.map(({ kind }) => kind).join('+'));
    const { count, bytes } = one.objects;
    return `  ${one.name}: ${loads.join(', ')} on ${count} ConfigMaps of ${bytes} bytes. ${one.description}`;
  });
  const lines = [
    `This overloads the API server at ${testbed.server.origin}, for about ${minutes} min in all.`,
    'Everyone else who uses that cluster may be slowed or refused meanwhile.',
    ...floods,
    `It makes up to ${tenants.size + 2 * collections.size + 1} namespaces named evenkeel-bench-${testbed.runId}-*, ` +
      'with service accounts, roles and ConfigMaps in them.',
    targets.includes('apf-per-tenant')
      ? 'Cluster-scoped: apf-per-tenant makes a FlowSchema and a PriorityLevelConfiguration for ' +
        'each tenant, which take seats from the other priority levels while they exist.'
      : 'It makes no other cluster-scoped object.',
    ...(targets.includes('evenkeel')
      ? [
          'Evenkeel runs on this machine as you; it asks who each caller is, and watches namespaces.',
        ]
      : []),
    'All is removed at the end and on Ctrl-C. Should the harness be killed, run:',
    `  ${cleanUpCommand(testbed.runId)}`,
  ];
  return `${lines.map(printable).join('\n')}\n`;
}

/** Anything but a yes, the end of input included, is a no. */
export async function askToStart(signal: AbortSignal): Promise<void> {
  process.stderr.write('Start? [y/N] ');
  const lines = createInterface({ input: process.stdin, signal });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  process.stdin.destroy();
  signal.throwIfAborted();
  if (answer.done || !/^y(es)?$/i.test(answer.value.trim())) {
    throw new UserError('Not started. Answer "yes", or pass --yes.');
  }
}
