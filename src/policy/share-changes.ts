import { isDeepStrictEqual } from 'node:util';
import type { Policy, PolicyTenant } from './policy.ts';
import { REMAINDER_SHARES } from './tenant.ts';

export interface Share {
  readonly tenant: PolicyTenant;
  /** Of all seats, while every listed tenant is busy. Undefined for an exempt or a discovered one. */
  readonly fraction: number | undefined;
}

export interface ShareChange {
  readonly name: string;
  /** Undefined where the policy has no such tenant. */
  readonly before: Share | undefined;
  readonly after: Share | undefined;
  /** The tenant's other keys that differ. */
  readonly otherKeys: readonly string[];
}

/** Not a possible name of a tenant. */
const EACH_DISCOVERED = '(each discovered)';
const OTHER_KEYS = [
  'exempt',
  'shared',
  'mode',
  'queuing',
  'limits',
  'rateLimits',
  'subjects',
  'namespaces',
  'namespaceSelector',
  'tenantsFrom',
] as const;

/** One for each tenant of either policy: those of the new one in its order, then those that it removes. */
export function shareChanges(oldPolicy: Policy, newPolicy: Policy): ShareChange[] {
  const [oldShares, newShares] = [sharesIn(oldPolicy), sharesIn(newPolicy)];
  return Array.from(new Set([...newShares.keys(), ...oldShares.keys()]), (name) => {
    const [before, after] = [oldShares.get(name), newShares.get(name)];
    const otherKeys = OTHER_KEYS.filter(
      (key) => before && after && !isDeepStrictEqual(before.tenant[key], after.tenant[key]),
    );
    return { name, before, after, otherKeys };
  });
}

function sharesIn({ tenants, discover, unlisted }: Policy): Map<string, Share> {
  const total = sumOfShares(tenants.filter(({ exempt }) => !exempt));
  const shares = new Map<string, Share>();
  for (const tenant of tenants) {
    const fraction = tenant.shares / total;
    shares.set(tenant.name, { tenant, fraction: tenant.exempt ? undefined : fraction });
    const totalWithin = sumOfShares(tenant.subTenants) + REMAINDER_SHARES;
    for (const sub of tenant.subTenants) {
      shares.set(sub.name, { tenant: sub, fraction: (fraction * sub.shares) / totalWithin });
    }
  }
  if (discover.length > 0) shares.set(EACH_DISCOVERED, { tenant: unlisted, fraction: undefined });
  return shares;
}

function sumOfShares(tenants: readonly PolicyTenant[]): number {
  return tenants.reduce((sum, { shares }) => sum + shares, 0);
}
