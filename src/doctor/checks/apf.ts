import type { V1FlowSchema, V1PriorityLevelConfiguration } from '@kubernetes/client-node';
import { getObject } from '../../kube-client/objects.ts';
import { counted, fault, ok, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';

const APF = '/apis/flowcontrol.apiserver.k8s.io/v1';

export async function checkApf({ api, name, replicas }: Installed): Promise<Finding[]> {
  const [schema, level, confining] = await Promise.all([
    getObject<V1FlowSchema>(api, `${APF}/flowschemas/${name}`),
    getObject<V1PriorityLevelConfiguration>(api, `${APF}/prioritylevelconfigurations/${name}`),
    getObject(api, `${APF}/flowschemas/${name}-confined`),
  ]);
  const shares = counted(level?.spec?.limited?.nominalConcurrencyShares ?? 0, 'share');
  const restore = 'run "helm upgrade --reuse-values --set flowControl.enabled=true"';
  const findings = [];
  if (!schema)
    findings.push(warning("the proxy's own calls wait in APF behind the tenants'", restore));
  else if (!level)
    findings.push(fault(`the FlowSchema ${name} has lost its priority level`, restore));
  else findings.push(ok(`the proxy's own calls have a priority level, with ${shares}`));
  if (!confining) return findings;
  const remove =
    'run "kubectl delete flowschemas,prioritylevelconfigurations -l app.kubernetes.io/managed-by=evenkeel"';
  return [
    ...findings,
    replicas.length > 0
      ? warning('direct traffic is confined now', '"evenkeel top" shows whose')
      : fault('direct traffic is confined, and no replica is left to release it', remove),
  ];
}
