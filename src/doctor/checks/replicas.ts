import { counted, fault, ok, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';

export function checkReplicas({ namespace, name, deployment, replicas }: Installed): Finding[] {
  const wanted = deployment.spec?.replicas ?? 1;
  const ready = Math.min(deployment.status?.readyReplicas ?? 0, replicas.length);
  const look = `read "kubectl -n ${namespace} describe pods" and "kubectl -n ${namespace} logs deployment/${name}"`;
  const message = `${ready} of ${counted(wanted, 'replica')} ready and in the group`;
  if (ready === 0) return [fault(message, look)];
  const versions = [...new Set(replicas.map(({ status }) => status?.version ?? '0.1.0'))].sort();
  const findings = [ready < wanted ? warning(message, look) : ok(message)];
  if (wanted === 1)
    findings.push(
      warning('routed clients fail while the one replica is down', 'raise replicaCount'),
    );
  const finish = `finish the rollout; "kubectl -n ${namespace} rollout status deployment/${name}" follows it`;
  const running = `version ${versions.join(' and ')}`;
  return [...findings, versions.length > 1 ? warning(running, finish) : ok(running)];
}
