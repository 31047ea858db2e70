import { z } from 'zod';
import { quote } from '../../util/printable.ts';
import { DIRECT_TRAFFIC_MODES, limitsOf, type Delegation } from '../policy.ts';
import type { Tenant } from '../tenant.ts';
import { isMapping } from '../yaml/yaml-tree.ts';
import { discover } from './discover-schema.ts';
import { subject } from './membership-schema.ts';
import { MAX_SEATS, mode, overallRateLimits, settings } from './settings-schema.ts';
import { delegatedTenants, tenants, type SubTenantEntry } from './tenant-schema.ts';
import { list, mapping, oneOf, readWholeNumber, scalar, wholeNumber } from './values.ts';

/** Each takes a watch, and so a connection to the API server. */
const MAX_DELEGATIONS = 1000;
/** A tenant can write them so that each of its requests tries them all, on everyone's time. */
const MAX_DELEGATED_MEMBERS = 512;

const version = scalar('1', (input) => readWholeNumber(input, 1, 1)).meta({
  type: 'integer',
  const: 1,
});

export const seatRange = mapping({
  min: wholeNumber(1, MAX_SEATS).optional(),
  max: wholeNumber(1, MAX_SEATS).optional(),
}).refine(({ min = 1, max = MAX_SEATS }) => min <= max, {
  path: ['min'],
  error: 'must not be more than max',
});
const seatCount = scalar(`auto, a whole number from 1 to ${MAX_SEATS}, or {min, max}`, (input) =>
  input.toLowerCase() === 'auto' ? ('auto' as const) : readWholeNumber(input, 1, MAX_SEATS),
);
// A union would word every fault as "matches neither", so the input picks the schema.
export const seats = z
  .unknown()
  .transform((input, context) => {
    const result = isMapping(input) ? seatRange.safeParse(input) : seatCount.safeParse(input);
    for (const { path, message } of result.error?.issues ?? []) {
      context.issues.push({ code: 'custom', input, path, message });
    }
    return result.data;
  })
  .describe('How much work may be inside the API server at once, from all replicas together.');

export const policySchema = mapping({
  version,
  seats: seats.optional(),
  targetSlowdown: wholeNumber(2, 100)
    .describe(
      'How many times slower than idle a full server may get. Lower favours latency, higher throughput.',
    )
    .optional(),
  directTraffic: oneOf(DIRECT_TRAFFIC_MODES)
    .describe(
      'What to do about callers that go to the API server directly. By default they are reported.',
    )
    .optional(),
  mode: mode.optional(),
  defaults: mapping(settings).describe('For every tenant that does not set them.').optional(),
  tenants: tenants.optional(),
  impersonators: list(subject)
    .describe('Front ends such as capsule-proxy: the user that they impersonate pays.')
    .optional(),
  discover: discover.optional(),
  rateLimits: overallRateLimits.optional(),
}).superRefine(({ tenants = [], defaults }, context) => {
  let delegations = 0;
  tenants.forEach((entry, index) => {
    if (entry.tenants) {
      const parentLimits = limitsOf(entry, defaults);
      refuseHigherLimits(entry.tenants, entry.name, parentLimits, ['tenants', index], context);
    }
    if (entry.tenantsFrom !== undefined && ++delegations === MAX_DELEGATIONS + 1) {
      const message = `is one too many; at most ${MAX_DELEGATIONS} tenants may have it`;
      context.addIssue({ code: 'custom', path: ['tenants', index, 'tenantsFrom'], message });
    }
  });
});

/** A policy as it was written, before the defaults are filled in. Durations are in milliseconds. */
export type PolicyEntries = z.output<typeof policySchema>;

const NOT_DELEGATED = Object.fromEntries(
  [
    'seats',
    'targetSlowdown',
    'directTraffic',
    'mode',
    'defaults',
    'impersonators',
    'discover',
    'rateLimits',
  ].map((key) => [
    key,
    `can be set only in the cluster's policy; this ConfigMap holds only "tenants"`,
  ]),
);

const delegatedDocument = mapping(
  { version: version.optional(), tenants: delegatedTenants },
  NOT_DELEGATED,
);

/** What a `tenantsFrom` ConfigMap holds. */
export type DelegatedEntries = z.output<typeof delegatedDocument>;

/** What a tenant's own admins may write. */
export function delegatedSchema(delegation: Delegation): z.ZodType<DelegatedEntries> {
  const { parent, parentLimits, takenNames } = delegation;
  return delegatedDocument.superRefine(({ tenants }, context) => {
    refuseHigherLimits(tenants, parent, parentLimits, [], context);
    const members = tenants.reduce(
      (sum, { subjects = [], namespaces = [] }) => sum + subjects.length + namespaces.length,
      0,
    );
    if (members > MAX_DELEGATED_MEMBERS) {
      const message = `must have at most ${MAX_DELEGATED_MEMBERS} subjects and namespaces in all, not ${members}; use groups and patterns`;
      context.addIssue({ code: 'custom', path: ['tenants'], message });
    }
    tenants.forEach(({ name }, index) => {
      if (!takenNames.includes(name)) return;
      const message = `is ${quote(name)}, which the cluster's policy gives to another sub-tenant; rename it`;
      context.addIssue({ code: 'custom', path: ['tenants', index, 'name'], message });
    });
  });
}

function refuseHigherLimits(
  subTenants: readonly SubTenantEntry[],
  parent: string,
  parentLimits: Tenant['limits'],
  pathOfParent: readonly PropertyKey[],
  context: z.RefinementCtx,
): void {
  subTenants.forEach(({ limits }, index) => {
    for (const key of Object.keys(parentLimits) as (keyof typeof parentLimits)[]) {
      if ((limits?.[key] ?? 0) <= parentLimits[key]) continue;
      context.addIssue({
        code: 'custom',
        path: [...pathOfParent, 'tenants', index, 'limits', key],
        message: `must not be more than the ${parentLimits[key]} of ${parent}; a sub-tenant can only lower a limit`,
      });
    }
  });
}
