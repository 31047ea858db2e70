import type { z } from 'zod';
import { quote } from '../../util/printable.ts';
import { CONFIG_MAP_REFERENCE, DEFAULT_TENANT, SYSTEM_TENANT } from '../policy.ts';
import { isMapping } from '../yaml/yaml-tree.ts';
import { namespacePattern, namespaceSelector, subject, tenantName } from './membership-schema.ts';
import { limits, mode, settings, shares } from './settings-schema.ts';
import { flag, list, mapping, text } from './values.ts';

const MAX_SUB_TENANTS = 1000;
const MAX_DELEGATED_TENANTS = 64;
const FOLLOWS_PARENT = 'cannot be set for a sub-tenant, which follows its parent';
const ONE_LEVEL = 'cannot be set for a sub-tenant; sub-tenants are one level deep';
const NOT_DELEGATED = "can be set only in the cluster's policy; ask its operator";

const NOT_FOR_SUB_TENANTS = {
  exempt: FOLLOWS_PARENT,
  shared: FOLLOWS_PARENT,
  mode: FOLLOWS_PARENT,
  tenants: ONE_LEVEL,
  tenantsFrom: ONE_LEVEL,
};

const members = {
  subjects: list(subject).describe('Who belongs to it, as in a RoleBinding.').optional(),
  namespaces: list(namespacePattern)
    .describe('The namespaces that it holds: names, or patterns with "*".')
    .optional(),
};

const selection = {
  namespaceSelector: namespaceSelector.describe('Adds namespaces by their labels.').optional(),
};

const subTenant = mapping(
  { name: tenantName, ...settings, ...members, ...selection },
  NOT_FOR_SUB_TENANTS,
);

export const delegatedTenants = withUniqueNames(
  list(
    mapping(
      { name: tenantName, shares: shares.optional(), limits: limits.optional(), ...members },
      {
        ...NOT_FOR_SUB_TENANTS,
        queuing: NOT_DELEGATED,
        rateLimits: NOT_DELEGATED,
        namespaceSelector: NOT_DELEGATED,
      },
    ),
    MAX_DELEGATED_TENANTS,
  ),
);

const tenantKeys = mapping({
  name: tenantName,
  ...settings,
  exempt: flag.describe('Never queued. Only the limits in this entry apply.').optional(),
  shared: flag
    .describe("Works for other tenants, and spends the share of the namespace's tenant.")
    .optional(),
  mode: mode.optional(),
  ...members,
  ...selection,
  tenants: withUniqueNames(list(subTenant, MAX_SUB_TENANTS))
    .describe("Sub-tenants, which divide this tenant's share.")
    .optional(),
  tenantsFrom: text(
    'the NAMESPACE/NAME of a ConfigMap, such as team-b/evenkeel',
    CONFIG_MAP_REFERENCE,
  )
    .describe('The NAMESPACE/NAME of a ConfigMap in which its own admins keep its sub-tenants.')
    .optional(),
});

export type TenantEntry = z.output<typeof tenantKeys>;
export type SubTenantEntry = z.output<typeof subTenant>;

type Complain = (path: PropertyKey[], message: string) => void;

export const tenants = withUniqueNames(
  list(
    tenantKeys.superRefine((entry, context) => {
      const fault: Complain = (path, message) =>
        context.addIssue({ code: 'custom', path, message });
      if (entry.name === DEFAULT_TENANT) checkDefault(entry, fault);
      else if (entry.exempt) checkExempt(entry, fault);
      if (entry.name === SYSTEM_TENANT) checkSystem(entry, fault);
    }),
  ),
).describe('In the order that decides who pays.');

function waysOfSharing(entry: TenantEntry): string[] {
  const ways = {
    shared: entry.shared,
    tenants: entry.tenants?.length,
    tenantsFrom: entry.tenantsFrom,
  };
  return Object.entries(ways).flatMap(([key, value]) => (value ? [key] : []));
}

function checkDefault(entry: TenantEntry, fault: Complain): void {
  if (entry.exempt) {
    fault(['exempt'], 'cannot be set for default, which anyone can reach; exempt a listed tenant');
  }
  for (const key of waysOfSharing(entry)) {
    fault([key], 'cannot be set for default, which anyone can reach; set it for a listed tenant');
  }
}

function checkExempt(entry: TenantEntry, fault: Complain): void {
  for (const key of waysOfSharing(entry)) {
    fault([key], 'cannot be set for an exempt tenant, which never queues; remove one of the two');
  }
}

/** Otherwise whoever may name or label a namespace could join the control plane's tenant. */
function checkSystem(entry: TenantEntry, fault: Complain): void {
  const message = 'cannot lead into system by a label or pattern; name each namespace in full';
  if (entry.namespaceSelector) fault(['namespaceSelector'], message);
  entry.namespaces?.forEach((namespace, index) => {
    if (namespace.includes('*')) fault(['namespaces', index], message);
  });
  entry.subjects?.forEach((member, index) => {
    if (member.kind === 'ServiceAccount' && member.namespace.includes('*')) {
      fault(['subjects', index, 'namespace'], message);
    }
  });
}

function withUniqueNames<T>(entries: z.ZodType<T[]>): z.ZodType<T[]> {
  return entries.superRefine(
    (items: unknown[], context) => {
      const names = new Set<string>();
      items.forEach((entry, index) => {
        if (!isMapping(entry) || typeof entry.name !== 'string') return;
        if (names.has(entry.name)) {
          const message = `repeats the tenant ${quote(entry.name)}; merge the two or rename one`;
          context.addIssue({ code: 'custom', path: [index, 'name'], message });
        }
        names.add(entry.name);
      });
    },
    // Runs on faulty entries too, so that a repeated name is reported along with any other fault.
    { when: ({ value }) => Array.isArray(value) },
  );
}
