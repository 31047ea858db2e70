import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { orThrow } from '../../src/kube/status.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { callerLike } from '../../src/tenancy/explain/dead-rules.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { tenantNames, type Scenario } from './scenario.ts';

const NAMED = 5;

/** A scenario's clients are the service accounts of a namespace for each tenant, which a given policy may not know. */
export function policyWarningOf(
  policy: Policy,
  scenario: Scenario,
  namespaceOf: (tenant: string) => string,
): string | undefined {
  const tenancy = new Tenancy();
  tenancy.setPolicy(policy);
  const strays = scenario.tenants.flatMap(tenantNames).flatMap((name) => {
    const namespace = namespaceOf(name);
    tenancy.setNamespace(namespace, { 'kubernetes.io/metadata.name': namespace });
    const account = callerLike({ kind: 'ServiceAccount', namespace, name: 'any' });
    const { tenant } = tenancy.payerFor(
      account,
      undefined,
      orThrow(parseRequest('GET', `/api/v1/namespaces/${namespace}/configmaps`)),
    );
    return tenant.name === name
      ? []
      : [`${name} (namespace ${namespace}) counts as ${tenant.name}`];
  });
  if (strays.length === 0) return undefined;
  const more = strays.length > NAMED ? `, and ${strays.length - NAMED} more` : '';
  return `The policy's tenants are not those of ${scenario.name}: ${strays.slice(0, NAMED).join(', ')}${more}.`;
}
