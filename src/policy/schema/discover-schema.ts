import { z } from 'zod';
import { TENANT_PLACEHOLDER, type DiscoveryRule } from '../policy.ts';
import { labelKey } from './membership-schema.ts';
import { list, mapping, text, visibleText } from './values.ts';

/** Every namespace and every new caller is matched against each. */
const MAX_RULES = 16;

const namespacePattern = text(
  `a quoted pattern such as "ci-${TENANT_PLACEHOLDER}-*": lower-case letters, digits or "-" around ` +
    `one ${TENANT_PLACEHOLDER}, with at most one "*" on each side and none next to it`,
  /^(?=.{8,72}$)(?:[a-z0-9-]*\*[a-z0-9-])?[a-z0-9-]*\{tenant\}[a-z0-9-]*(?:[a-z0-9-]\*[a-z0-9-]*)?$/,
);

const sources = {
  namespaceLabel: labelKey.describe('The label whose value names the tenant of a namespace.'),
  namespacePattern: namespacePattern.describe('Where a namespace has its tenant in its name.'),
  groupPrefix: visibleText('the start of a group name', 256)
    .refine((prefix) => !prefix.includes('*'), 'is not a pattern; leave out the "*"')
    .describe('What follows this in a group name is a tenant of the caller.'),
  userExtra: visibleText("a key of the user's extra", 256)
    .refine((key) => key === key.toLowerCase(), 'must be in lower case, as Kubernetes keeps it')
    .describe('The key of a user extra whose values are tenants of the caller.'),
};

const SOURCE_NAMES = Object.keys(sources) as (keyof typeof sources)[];

const rule = mapping(z.object(sources).partial().shape)
  .meta({ minProperties: 1, maxProperties: 1 })
  .transform((entry, context): DiscoveryRule => {
    const [first, second] = SOURCE_NAMES.flatMap((from) => {
      const value = entry[from];
      return value === undefined ? [] : [{ from, value }];
    });
    if (first !== undefined && second === undefined) return first;
    const message = second
      ? `has both ${first?.from} and ${second.from}; give each its own "-"`
      : `must have one of the keys ${SOURCE_NAMES.join(', ')}`;
    context.issues.push({ code: 'custom', input: entry, message });
    return z.NEVER;
  });

export const discover = list(rule, MAX_RULES).describe(
  'Tenants that need no entry, named by the value found. An entry of that name tunes one.',
);
