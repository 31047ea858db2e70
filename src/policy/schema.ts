import { z } from 'zod';
import { quote } from './fault.ts';
import { namespacePattern, namespaceSelector, subject, tenantName } from './membership-schema.ts';
import { DEFAULT_TENANT, SYSTEM_TENANT } from './policy.ts';
import {
  NOT_SUPPORTED,
  durationMs,
  flag,
  list,
  mapping,
  oneOf,
  readWholeNumber,
  scalar,
  wholeNumber,
} from './values.ts';
import { isMapping } from './yaml-tree.ts';

const MAX_SEATS = 100_000;

const version = scalar('1', (input) => readWholeNumber(input, 1, 1));
const shares = wholeNumber(1, 1_000_000);
const limit = wholeNumber(0, 1_000_000_000);

const mode = oneOf(['enforce', 'observe']).refine((word) => word === 'enforce', {
  error: `"observe" ${NOT_SUPPORTED}; use enforce`,
});

const seatRange = mapping({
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
const seats = z.unknown().transform((input, context) => {
  const result = isMapping(input) ? seatRange.safeParse(input) : seatCount.safeParse(input);
  for (const { path, message } of result.error?.issues ?? []) {
    context.issues.push({ code: 'custom', input, path, message });
  }
  return result.data;
});

const queuing = mapping({
  queues: wholeNumber(1, 4096).optional(),
  handSize: wholeNumber(1, 64).optional(),
  maxWait: durationMs(600).optional(),
}).refine(({ queues = Infinity, handSize = 1 }) => handSize <= queues, {
  path: ['handSize'],
  error: 'must not be more than queues',
});

const limits = mapping(
  { queued: limit.optional(), watches: limit.optional(), streams: limit.optional() },
  ['seats'],
);

const terms = { shares: shares.optional(), queuing: queuing.optional(), limits: limits.optional() };

const tenant = mapping(
  {
    name: tenantName,
    ...terms,
    exempt: flag.optional(),
    mode: mode.optional(),
    subjects: list(subject).optional(),
    namespaces: list(namespacePattern).optional(),
    namespaceSelector: namespaceSelector.optional(),
  },
  ['shared', 'tenants', 'tenantsFrom', 'rateLimits'],
).superRefine((entry, context) => {
  const fault = (path: PropertyKey[], message: string): void =>
    context.addIssue({ code: 'custom', path, message });
  if (entry.name === DEFAULT_TENANT && entry.exempt) {
    fault(['exempt'], 'cannot be set for default, which anyone can reach; exempt a listed tenant');
  }
  if (entry.name !== SYSTEM_TENANT) return;

  // Otherwise whoever may name or label a namespace could join the control plane's tenant.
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
});

const tenants = list(tenant).superRefine(
  (entries: unknown[], context) => {
    const names = new Set<string>();
    entries.forEach((entry, index) => {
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

export const policySchema = mapping(
  {
    version,
    seats: seats.optional(),
    mode: mode.optional(),
    defaults: mapping(terms, ['rateLimits']).optional(),
    tenants: tenants.optional(),
    impersonators: list(subject).optional(),
  },
  ['discover', 'rateLimits'],
);

/** A policy as it was written, before the defaults are filled in. Durations are in milliseconds. */
export type PolicyEntries = z.output<typeof policySchema>;
export type TenantEntry = z.output<typeof tenant>;
