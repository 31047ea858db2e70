// The parts of the policy that say what a tenant may use.
import { z } from 'zod';
import { VERBS } from '../../kube/request/verbs.ts';
import type { RateLimit } from '../tenant.ts';
import {
  durationMs,
  list,
  mapping,
  oneOf,
  scalar,
  text,
  visibleText,
  wholeNumber,
} from './values.ts';

export const MAX_SEATS = 100_000;
const MIN_QPS = 0.001;
const MAX_QPS = 1_000_000;
/** Every request is matched against each. */
const MAX_RATE_LIMITS = 64;

export const shares = wholeNumber(1, 1_000_000).describe(
  'Relative weight. What a tenant leaves unused goes to the others.',
);

export const mode = oneOf(['enforce', 'observe']).describe(
  'observe: forward at once, and report what would have waited or been refused.',
);

const queuing = mapping({
  queues: wholeNumber(1, 4096).describe('How many queues the flows are spread over.').optional(),
  handSize: wholeNumber(1, 64).describe('How many of the queues one flow may use.').optional(),
  maxWait: durationMs(600).describe('The longest wait before a 429, such as 15s.').optional(),
}).refine(({ queues = Infinity, handSize = 1 }) => handSize <= queues, {
  path: ['handSize'],
  error: 'must not be more than queues',
});

const limit = wholeNumber(0, 1_000_000_000);

export const limits = mapping({
  seats: wholeNumber(1, MAX_SEATS).describe('Seats held at once, whatever is idle.').optional(),
  queued: limit.describe('Requests waiting at once.').optional(),
  watches: limit.describe('Open watches.').optional(),
  streams: limit.describe('Open exec, attach, port-forward, log and proxy requests.').optional(),
}).describe('Hard limits. `queued` applies at each replica, and the others to the whole group.');

/** As in RBAC, `*` among the items stands for all, as does leaving the list out. */
function filter(item: z.ZodType<string>): z.ZodType<string[]> {
  return list(item, 64).transform((items) => (items.includes('*') ? [] : items));
}

const verb = oneOf(VERBS);

const apiGroup = text(
  'an API group without its version, such as apps, or "" for the core group',
  /^(?!(?:core|v\d+)$)(?:\*|[a-z0-9.-]{0,253})$/,
);

const resource = text(
  'a lower-case plural without its API group, such as pods or pods/log',
  /^(?!\*\/\*)(?:\*|[a-z0-9-]{1,63})(?:\/(?:\*|[a-z0-9-]{1,63}))?$/,
);

/** Refuses `1.000`, which is a thousand to some readers. */
const qps = scalar(`a number of requests a second from ${MIN_QPS} to ${MAX_QPS}`, (input) => {
  const isPlain = /^\+?(?:0?\.\d+|[1-9]\d*(?:\.\d{1,2})?)$/.test(input.trim());
  const value = isPlain ? Number(input) : NaN;
  return value >= MIN_QPS && value <= MAX_QPS ? value : undefined;
}).meta({ type: 'number', minimum: MIN_QPS, maximum: MAX_QPS });

function rateLimits(per: z.ZodType<RateLimit['per']>): z.ZodType<RateLimit[]> {
  const rateLimit = mapping({
    verbs: filter(verb).optional(),
    apiGroups: filter(apiGroup).optional(),
    resources: filter(resource).optional(),
    userAgents: filter(visibleText('a pattern', 256))
      .describe('Patterns for the whole User-Agent header, such as "kubectl/*".')
      .optional(),
    per: per.describe('What has a bucket of its own. The default is tenant.').optional(),
    qps: qps.describe('Requests a second, in the long run.'),
    burst: wholeNumber(1, MAX_QPS).describe('Requests at once. The default is qps.').optional(),
  }).transform((entry): RateLimit => ({
    verbs: entry.verbs ?? [],
    apiGroups: entry.apiGroups ?? [],
    resources: entry.resources ?? [],
    userAgents: entry.userAgents ?? [],
    per: entry.per ?? 'tenant',
    qps: entry.qps,
    burst: entry.burst ?? Math.ceil(entry.qps),
  }));
  return list(rateLimit, MAX_RATE_LIMITS).describe(
    'Token buckets for the requests that match every list given.',
  );
}

const PER_IN_TENANT = ['tenant', 'user', 'namespace'] as const;
const per = oneOf([...PER_IN_TENANT, 'server']);

export const overallRateLimits = rateLimits(per);

export const settings = {
  shares: shares.optional(),
  queuing: queuing.optional(),
  limits: limits.optional(),
  rateLimits: rateLimits(
    per
      .refine((word) => word !== 'server', {
        error: 'cannot be server for a tenant; move this to the rateLimits at the top level',
      })
      .meta({ enum: PER_IN_TENANT }),
  ).optional(),
};
