import { StatusError } from '../kube-client/reflector-backoff.ts';
import { messageOf } from '../util/errors.ts';
import { checkApf } from './checks/apf.ts';
import { checkAudit, type AuditPolicy } from './checks/audit.ts';
import { checkCertificate } from './checks/certificate.ts';
import { checkDirectTraffic } from './checks/direct-traffic.ts';
import { checkPolicy } from './checks/policy.ts';
import { checkRbac } from './checks/rbac.ts';
import { checkReplicas } from './checks/replicas.ts';
import { checkRouting } from './checks/routing.ts';
import { checkWebhooks } from './checks/webhooks.ts';
import { fault, skipped, type Finding } from './finding.ts';
import type { Installed } from './installed.ts';

export type CheckedFinding = Finding & { readonly check: string };
type Check = (installed: Installed) => Finding[] | Promise<Finding[]>;

/** Changes nothing. A check that cannot be made keeps no other from it. */
export async function examine(
  installed: Installed,
  auditPolicy: AuditPolicy | undefined,
): Promise<CheckedFinding[]> {
  const checks: Record<string, Check> = {
    replicas: checkReplicas,
    policy: checkPolicy,
    certificate: checkCertificate,
    rbac: checkRbac,
    apf: checkApf,
    routing: checkRouting,
    direct: checkDirectTraffic,
    webhooks: checkWebhooks,
    audit: () => checkAudit(installed, auditPolicy),
  };
  const all = Object.entries(checks).map(async ([check, run]) => {
    try {
      return (await run(installed)).map((finding) => ({ check, ...finding }));
    } catch (error) {
      const isForbidden = error instanceof StatusError && error.code === 403;
      const finding = isForbidden
        ? skipped(messageOf(error), 'run this again as a cluster admin')
        : fault(messageOf(error), 'mend that, and run this again');
      return [{ check, ...finding }];
    }
  });
  return (await Promise.all(all)).flat();
}
