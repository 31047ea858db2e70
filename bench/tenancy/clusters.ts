import type { Labels } from '../../src/kube/label-selector.ts';
import type { UserInfo } from '../../src/kube/user-info.ts';

export const NAMESPACES_PER_TENANT = 5;
export const MANY_CALLERS = 10_000;
const LABEL = 'example.com/tenant';

export type Origin = 'listed' | 'discovered';

export interface Call {
  readonly user: UserInfo;
  readonly target: string;
  /** Who must pay, once the API server has allowed it. */
  readonly tenant: string;
}

/** `edition` makes a change that gives every tenant new terms. */
export function policyText(origin: Origin, tenants: number, edition: number): string {
  const head = `version: 1\ndefaults: {shares: ${10 + edition}}\n`;
  if (origin === 'discovered') {
    return `${head}discover:\n- namespaceLabel: ${LABEL}\n- groupPrefix: "g:"\n`;
  }
  const entry = (_: unknown, n: number): string =>
    `- {name: t${n}, subjects: [{kind: Group, name: "g:t${n}"}], namespaces: [t${n}-*]}\n`;
  return `${head}tenants:\n${Array.from({ length: tenants }, entry).join('')}`;
}

export function* namespacesOf(tenants: number): Generator<[name: string, labels: Labels]> {
  for (let n = 0; n < tenants * NAMESPACES_PER_TENANT; n++) {
    const tenant = `t${n % tenants}`;
    const name = `${tenant}-${Math.floor(n / tenants)}`;
    yield [name, { 'kubernetes.io/metadata.name': name, [LABEL]: tenant }];
  }
}

/**
 * As many calls whatever the number of callers. Of ten callers six are service accounts, two are people
 * in one tenant, one is in two tenants, and one is in none and pays by rule 2.
 */
export function callsOf(tenants: number, callerCount: number): Call[] {
  const callers = Array.from({ length: callerCount }, (_, n) => {
    const tenant = `t${n % tenants}`;
    const kind = Math.floor((10 * n) / callerCount);
    const groups = [`g:${tenant}`, `g:t${(n + 1) % tenants}`].slice(0, [1, 1, 2][kind] ?? 0);
    const username = kind < 4 ? `person-${n}` : `system:serviceaccount:${tenant}-0:robot-${n}`;
    const user = { username, uid: '', groups: [...groups, 'system:authenticated'], extra: {} };
    return { user, tenant };
  });
  const length = (NAMESPACES_PER_TENANT * MANY_CALLERS) / callerCount;
  return callers.flatMap(({ user, tenant }) =>
    Array.from({ length }, (_, n) => ({
      user,
      tenant,
      target: `/api/v1/namespaces/${tenant}-${n % NAMESPACES_PER_TENANT}/configmaps/settings`,
    })),
  );
}
