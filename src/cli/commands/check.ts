import { Option, type Command } from 'commander';
import { completePolicy } from '../../policy/complete-policy.ts';
import { formatPolicy, formatYaml } from '../../policy/format-policy.ts';
import { NO_LIMITS } from '../../policy/policy.ts';
import {
  locateRemarks,
  readDelegatedEntries,
  readPolicyEntries,
} from '../../policy/read-policy.ts';
import { misfitsOf } from '../../survey/compare.ts';
import { surveyCluster } from '../../survey/read-cluster.ts';
import { deadRulesIn } from '../../tenancy/explain/dead-rules.ts';
import { UserError } from '../../util/errors.ts';
import { askClusterOf } from '../client/cluster-client.ts';
import { addClusterOptions, type ClusterFlags } from '../flags.ts';
import { comparison } from '../output/share-table.ts';
import { printFaults, readOrComplain } from '../read-input.ts';

interface CheckFlags extends ClusterFlags {
  readonly cluster?: boolean;
  readonly strict?: boolean;
  readonly against?: string;
  readonly subTenants?: boolean;
}

export function addCommand(program: Command): void {
  addClusterOptions(program.command('check'))
    .description('check a policy: print it as understood, or else each fault with its line')
    .argument('<file>', 'YAML or JSON, bare or in a ConfigMap manifest; - for standard input')
    .option(
      '--against <old>',
      "in place of the policy, print every change, and each tenant's share",
    )
    .option('--cluster', "also warn where it does not fit the kubeconfig's cluster")
    .option('--strict', 'exit 1 on a warning too')
    .addOption(
      new Option('--sub-tenants', 'the file is what a tenantsFrom ConfigMap holds').conflicts([
        'against',
        'cluster',
      ]),
    )
    .action(check);
}

async function check(file: string, flags: CheckFlags): Promise<void> {
  const { against, subTenants } = flags;
  if (subTenants) return checkSubTenants(file);
  if (file === '-' && against === '-') {
    throw new UserError('only one of the two policies can come from standard input');
  }
  const input = await readOrComplain(file, readPolicyEntries);
  const old = against === undefined ? undefined : await readOrComplain(against, readPolicyEntries);
  if (input === undefined || (against !== undefined && old === undefined)) return;

  const policy = completePolicy(input.value);
  const survey = flags.cluster ? await askClusterOf(flags, surveyCluster) : undefined;
  process.stdout.write(old ? comparison(completePolicy(old.value), policy) : formatPolicy(policy));
  const warnings = [deadRulesIn(policy), survey ? misfitsOf(policy, survey) : []].flatMap(
    (remarks) => locateRemarks(input.bytes, remarks),
  );
  if (flags.strict && warnings.length > 0) process.exitCode = 1;
  printFaults(
    file,
    warnings.map(({ line, message }) => ({ line, message: `warning: ${message}` })),
  );
}

/** A tenant's admins may have no copy of the policy, so the parent's limits are left to the proxy. */
async function checkSubTenants(file: string): Promise<void> {
  const delegation = { parent: 'the parent', parentLimits: NO_LIMITS, takenNames: [] };
  const input = await readOrComplain(file, (bytes) => readDelegatedEntries(bytes, delegation));
  if (input) process.stdout.write(formatYaml({ tenants: input.value.tenants }));
}
