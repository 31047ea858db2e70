import { Document, isScalar, visit } from 'yaml';
import type { Policy, PolicyTenant } from './policy.ts';

/** The policy with every default and built-in tenant written out. It reads back as the same policy. */
export function formatPolicy({ seats, tenants, impersonators }: Policy): string {
  const written = {
    version: 1,
    seats: seats.min === seats.max ? seats.min : seats,
    tenants: tenants.map(writtenTenant),
    impersonators: unlessEmpty(impersonators),
  };
  const document = new Document(written, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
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

function writtenTenant(tenant: PolicyTenant): object {
  const { name, shares, exempt, queuing, namespaceSelector } = tenant;
  const limits = Object.entries(tenant.limits).filter(([, limit]) => limit !== Infinity);
  const { queues, handSize, maxWaitMs } = queuing;
  const maxWait = maxWaitMs % 1000 === 0 ? `${maxWaitMs / 1000}s` : `${maxWaitMs}ms`;
  return {
    name,
    shares,
    exempt: exempt || undefined,
    queuing: { queues, handSize, maxWait },
    limits: limits.length > 0 ? Object.fromEntries(limits) : undefined,
    subjects: unlessEmpty(tenant.subjects),
    namespaces: unlessEmpty(tenant.namespaces),
    namespaceSelector: namespaceSelector && {
      matchExpressions: namespaceSelector.map(({ key, operator, values }) => ({
        key,
        operator,
        values: unlessEmpty(values),
      })),
    },
  };
}

function unlessEmpty<T>(items: readonly T[]): readonly T[] | undefined {
  return items.length > 0 ? items : undefined;
}
