import { Document, isScalar, visit } from 'yaml';
import { ownNameOf, type Policy, type PolicyTenant } from './policy.ts';
import type { RateLimit, Tenant } from './tenant.ts';

/** The policy with every default and built-in tenant written out. It reads back as the same policy. */
export function formatPolicy(policy: Policy): string {
  return formatYaml(writtenPolicy(policy));
}

export function writtenPolicy(policy: Policy): object {
  const { seats, unlisted } = policy;
  return {
    version: 1,
    seats: seats.min === seats.max ? seats.min : seats,
    targetSlowdown: policy.targetSlowdown,
    directTraffic: policy.directTraffic,
    mode: unlisted.mode,
    defaults: writtenSettings(unlisted),
    tenants: policy.tenants.map((tenant) => writtenTenant(tenant, unlisted)),
    impersonators: unlessEmpty(policy.impersonators),
    discover: unlessEmpty(policy.discover.map(({ from, value }) => ({ [from]: value }))),
    rateLimits: unlessEmpty(policy.rateLimits.map(writtenRateLimit)),
  };
}

/** Collections of scalars go on one line. */
export function formatYaml(value: object): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(document, {
    Map(_, map) {
      map.flow = map.items.every(({ value }) => isScalar(value));
    },
    Seq(_, list) {
      list.flow = list.items.every(isScalar);
    },
  });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

/** Leaves out what has no limit. */
export function writtenLimits({ limits }: Tenant): Partial<Tenant['limits']> {
  return Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== Infinity));
}

export function writtenQueuing({ queuing }: Tenant): {
  queues: number;
  handSize: number;
  maxWait: string;
} {
  const { queues, handSize, maxWaitMs } = queuing;
  const maxWait = maxWaitMs % 1000 === 0 ? `${maxWaitMs / 1000}s` : `${maxWaitMs}ms`;
  return { queues, handSize, maxWait };
}

function writtenSettings(tenant: Tenant): object {
  const limits = writtenLimits(tenant);
  return {
    shares: tenant.shares,
    queuing: writtenQueuing(tenant),
    limits: Object.keys(limits).length > 0 ? limits : undefined,
    rateLimits: unlessEmpty(tenant.rateLimits.map(writtenRateLimit)),
  };
}

function writtenTenant(tenant: PolicyTenant, unlisted: Tenant): object {
  const { exempt, shared, mode } = tenant;
  const dropsDefaultRateLimits = unlisted.rateLimits.length > 0 && tenant.rateLimits.length === 0;
  return {
    name: tenant.name,
    exempt: exempt || undefined,
    shared: shared || undefined,
    mode: mode === unlisted.mode ? undefined : mode,
    ...writtenSettings(tenant),
    ...(dropsDefaultRateLimits && { rateLimits: [] }),
    ...writtenMembers(tenant),
    tenants: unlessEmpty(
      tenant.subTenants.map((sub) => ({
        name: ownNameOf(sub),
        ...writtenSettings(sub),
        ...writtenMembers(sub),
      })),
    ),
    tenantsFrom: tenant.tenantsFrom,
  };
}

function writtenMembers({ subjects, namespaces, namespaceSelector }: PolicyTenant): object {
  return {
    subjects: unlessEmpty(subjects),
    namespaces: unlessEmpty(namespaces),
    namespaceSelector: namespaceSelector && {
      matchExpressions: namespaceSelector.map(({ key, operator, values }) => ({
        key,
        operator,
        values: unlessEmpty(values),
      })),
    },
  };
}

function writtenRateLimit(limit: RateLimit): object {
  return {
    ...limit,
    verbs: unlessEmpty(limit.verbs),
    apiGroups: unlessEmpty(limit.apiGroups),
    resources: unlessEmpty(limit.resources),
    userAgents: unlessEmpty(limit.userAgents),
  };
}

function unlessEmpty<T>(items: readonly T[]): readonly T[] | undefined {
  return items.length > 0 ? items : undefined;
}
