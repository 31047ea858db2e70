import type { V1ConfigMap } from '@kubernetes/client-node';
import { pathOf } from '../../install/names.ts';
import { getObject } from '../../kube-client/objects.ts';
import { completePolicy } from '../../policy/complete-policy.ts';
import { formatFault } from '../../policy/fault.ts';
import { POLICY_KEY, readPolicyEntries } from '../../policy/read-policy.ts';
import type { PolicyEntries } from '../../policy/schema/policy-schema.ts';
import { configMapNameOf, contentOf } from '../../policy/sources/configmap.ts';
import { counted, fault, ok, skipped, some, type Finding } from '../finding.ts';
import { toldBy, type Installed } from '../installed.ts';
import { mayProxy } from './rbac.ts';

export async function checkPolicy(installed: Installed): Promise<Finding[]> {
  const source = installed.flag('--policy-configmap');
  if (source === undefined)
    return [skipped('the policy is in no ConfigMap', 'run "evenkeel check" on its file')];
  const { namespace, name } = configMapNameOf(source);
  const configMap = await getObject<V1ConfigMap>(
    installed.api,
    pathOf(namespace, 'configmaps', name),
  );
  const inForce = toldBy(
    installed,
    ({ policy }) => `mode ${policy.mode}, directTraffic ${policy.directTraffic}`,
  ).map((settings) => ok(`in force: ${settings}`));
  const { labels, annotations } = configMap?.metadata ?? {};
  const isCharts =
    labels?.['app.kubernetes.io/name'] === 'evenkeel' &&
    annotations?.['helm.sh/resource-policy'] !== 'keep';
  const byKubectl = `kubectl -n ${namespace} edit configmap ${name}`;
  const edit = !isCharts
    ? byKubectl
    : annotations?.['meta.helm.sh/release-name']
      ? 'helm upgrade --reuse-values --set-file policy=FILE'
      : `${byKubectl}, and in the manifest that it came from`;
  const rejected = (cause: string, advice: string): Finding[] => [
    fault(
      `${cause}; running replicas keep the last good policy, and no new one gets ready`,
      advice,
    ),
    ...inForce,
  ];

  if (!configMap) {
    const create = `kubectl -n ${namespace} create configmap ${name} --from-file=${POLICY_KEY}`;
    return rejected(`the ConfigMap ${source} does not exist`, `run "${create}"`);
  }
  const content = contentOf(configMap, POLICY_KEY);
  if (!Buffer.isBuffer(content)) return rejected(content.problem, `run "${edit}"`);
  const reading = readPolicyEntries(content);
  if ('faults' in reading) {
    const faults = reading.faults.map((each) => formatFault(POLICY_KEY, each));
    return rejected(
      `the last edit of ${source} was rejected: ${some(faults)}`,
      `mend it with "${edit}"`,
    );
  }
  if (toldBy(installed, ({ policy }) => policy.isGood).includes(false)) {
    const events = `kubectl -n ${namespace} describe configmap ${name}`;
    return rejected(
      `a replica has not applied ${source}`,
      `read "${events}", and that replica's log`,
    );
  }
  const tenants = counted(completePolicy(reading.value).tenants.length, 'tenant');
  return [
    ...(await checkDelegations(installed, reading.value)),
    ok(`${source} is good, with ${tenants}; change it with "${edit}"`),
    ...inForce,
  ];
}

/** Helm grants the right to a `tenantsFrom` only if it has been told of it. */
async function checkDelegations(
  installed: Installed,
  { tenants = [] }: PolicyEntries,
): Promise<Finding[]> {
  const unread = [];
  for (const reference of tenants.flatMap(({ tenantsFrom }) => tenantsFrom ?? [])) {
    if (
      !(await mayProxy(installed, 'watch', {
        resource: 'configmaps',
        ...configMapNameOf(reference),
      }))
    )
      unread.push(reference);
  }
  return unread.length === 0
    ? []
    : [
        fault(
          `the proxy may not read the tenantsFrom ${some(unread)}`,
          'add each to the Helm value tenantsFrom',
        ),
      ];
}
