import type { Command } from 'commander';
import { readPolicyEntries } from '../../policy/read-policy.ts';
import { draftPolicy } from '../../survey/draft-policy.ts';
import { surveyCluster } from '../../survey/read-cluster.ts';
import { proposeShares, usageSchema } from '../../survey/shares.ts';
import { Teams } from '../../survey/teams.ts';
import { UserError } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';
import { parseJson } from '../../util/json.ts';
import { printable } from '../../util/printable.ts';
import { askClusterOf } from '../client/cluster-client.ts';
import { addClusterOptions, type ClusterFlags } from '../flags.ts';
import { printFaults } from '../read-input.ts';

export function addCommand(program: Command): void {
  addClusterOptions(program.command('init'))
    .description("read a cluster's teams, changing nothing, and print a policy in observe mode")
    .option('--usage <file>', 'propose shares from this output of "evenkeel usage -o json"')
    .action(init);
}

async function init(flags: ClusterFlags & { readonly usage?: string }): Promise<void> {
  const written =
    flags.usage === undefined ? { tenants: [] } : parseJson(readText(flags.usage, '--usage'));
  const usage = usageSchema.safeParse(written).data;
  if (!usage)
    throw new UserError(
      `${printable(flags.usage ?? '')} is not the output of "evenkeel usage -o json"`,
    );

  const survey = await askClusterOf(flags, surveyCluster);
  const teams = new Teams(survey);
  const policy = draftPolicy(survey, teams, proposeShares(teams, usage));
  process.stdout.write(policy);
  // Thousands of teams that no rule describes may not fit in a policy.
  const reading = readPolicyEntries(policy);
  if ('value' in reading) return;
  printFaults('the policy above', reading.faults);
  process.exitCode = 1;
}
