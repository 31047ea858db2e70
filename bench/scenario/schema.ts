import { z } from 'zod';
import {
  type Load,
  PROTOCOLS,
  REQUEST_KINDS,
  type Scenario,
  type ScenarioTenant,
  tenantNames,
} from './scenario.ts';

const MAX_TENANTS = 500;
const MAX_IDENTITIES = 2000;
const MAX_IN_FLIGHT = 10_000;
const MAX_PER_SECOND = 10_000;
const MAX_COLLECTION_BYTES = 100_000_000;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

function duration(minMs: number, maxMs: number, range: string): z.ZodType<number, string> {
  const error = 'must be a duration such as 500ms, 10s or 5m';
  return z
    .string({ error })
    .regex(/^\d+(\.\d+)?(ms|s|m|h)$/, { error })
    .transform((text) => parseFloat(text) * (UNIT_MS[text.replace(/^[\d.]+/, '')] ?? NaN))
    .refine((ms) => ms >= minMs && ms <= maxMs, { error: `must be from ${range}` });
}

export const runDuration = duration(1000, 4 * 3_600_000, '1s to 4h');
export const warmUpDuration = duration(0, 600_000, '0s to 10m');

function whole(min: number, max: number): z.ZodType<number> {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.preprocess(
    (value) => (typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value),
    z.int({ error }).min(min, { error }).max(max, { error }),
  );
}

const name = z.string({ error: 'must be a name' }).regex(/^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$/, {
  error: 'must be at most 30 lower-case letters, digits and dashes, starting with a letter',
});

const mix = z.preprocess(
  (value) => (typeof value === 'string' ? { [value]: 1 } : value),
  z
    .record(z.string(), whole(1, 1000), { error: 'must be a kind of request, or a map of weights' })
    .superRefine((weights, context) => {
      const kinds = Object.keys(weights);
      if (kinds.length === 0 || kinds.some((kind) => !REQUEST_KINDS.some((one) => one === kind))) {
        context.addIssue(`must name only these kinds: ${REQUEST_KINDS.join(', ')}`);
      }
    })
    .transform((weights) =>
      REQUEST_KINDS.map((kind) => ({ kind, weight: weights[kind] ?? 0 })).filter(
        ({ weight }) => weight > 0,
      ),
    ),
);

const load = z
  .strictObject({
    name,
    requests: mix,
    identities: whole(1, MAX_IDENTITIES).default(1),
    inFlight: whole(1, MAX_IN_FLIGHT).optional(),
    perSecond: whole(1, MAX_PER_SECOND).optional(),
    quiet: z.boolean().default(false),
    bypass: z.boolean().default(false),
    readBytesPerSecond: whole(1000, 1e9).optional(),
  })
  .refine(({ inFlight, perSecond }) => (inFlight === undefined) !== (perSecond === undefined), {
    error: 'needs either inFlight (closed loop) or perSecond (open loop)',
  })
  .refine(
    ({ requests, inFlight, quiet }) =>
      !requests.some(({ kind }) => kind === 'open-watch') ||
      (requests.length === 1 && inFlight !== undefined && !quiet),
    { error: 'open-watch needs a load of its own, with inFlight and without quiet' },
  )
  .transform(({ requests, inFlight, perSecond, readBytesPerSecond, ...rest }): Load => ({
    ...rest,
    readBytesPerSecond,
    mix: requests,
    pace: inFlight ? { loop: 'closed', inFlight } : { loop: 'open', perSecond: perSecond ?? 0 },
  }));

const tenant = z.strictObject({
  name: name.refine((text) => !/^(default$|system$|kube-|evenkeel)/.test(text), {
    error: 'is reserved: choose another name',
  }),
  shares: whole(1, 10_000).default(10),
  copies: whole(1, MAX_TENANTS).default(1),
  loads: z.array(load).min(1).max(20),
});

function checkTogether(tenants: readonly ScenarioTenant[], context: z.RefinementCtx): void {
  const tenantsSeen = new Set<string>();
  const loadsSeen = new Set<string>();
  const claim = (seen: Set<string>, names: string[], path: (string | number)[]): void => {
    const taken = names.find((one) => seen.has(one));
    if (taken) context.addIssue({ code: 'custom', path, message: `"${taken}" is used twice` });
    for (const one of names) seen.add(one);
  };
  tenants.forEach((entry, at) => {
    claim(tenantsSeen, tenantNames(entry), [at, 'name']);
    entry.loads.forEach((one, index) => claim(loadsSeen, [one.name], [at, 'loads', index, 'name']));
  });

  const sum = (amountOf: (one: Load) => number): number =>
    tenants
      .flatMap(({ loads, copies }) => loads.map((one) => copies * amountOf(one)))
      .reduce((total, amount) => total + amount, 0);
  const totals = [
    ['tenants', tenantsSeen.size, MAX_TENANTS],
    ['identities', sum((one) => one.identities), MAX_IDENTITIES],
    ['in flight', sum(({ pace }) => (pace.loop === 'closed' ? pace.inFlight : 0)), MAX_IN_FLIGHT],
    ['a second', sum(({ pace }) => (pace.loop === 'open' ? pace.perSecond : 0)), MAX_PER_SECOND],
  ] as const;
  for (const [what, total, max] of totals) {
    if (total > max) context.addIssue(`add up to ${total} ${what}; the most is ${max}`);
  }
}

export const scenarioSchema = z
  .strictObject({
    version: z.literal([1, '1'], { error: 'must be 1' }),
    description: z.string().max(500).default(''),
    duration: runDuration.default(10_000),
    warmUp: warmUpDuration.default(3000),
    objects: z
      .strictObject({
        count: whole(1, 20_000).default(1000),
        bytes: whole(600, 1_000_000).default(3000),
      })
      .refine(({ count, bytes }) => count * bytes <= MAX_COLLECTION_BYTES, {
        error: `must be at most ${MAX_COLLECTION_BYTES / 1e6} MB in all`,
      })
      .prefault({}),
    protocol: z.enum(PROTOCOLS).default('http1'),
    gzip: z.boolean().default(false),
    etcdDelay: duration(0, 500, '0s to 500ms').default(0),
    webhookDelay: duration(0, 20_000, '0s to 20s').default(1000),
    policy: z.boolean().default(true),
    tenants: z
      .array(tenant)
      .min(1)
      .max(MAX_TENANTS)
      .superRefine(checkTogether, { when: ({ issues }) => issues.length === 0 }),
  })
  .transform((file): Omit<Scenario, 'name'> => ({
    description: file.description,
    durationMs: file.duration,
    warmUpMs: file.warmUp,
    objects: file.objects,
    protocol: file.protocol,
    gzip: file.gzip,
    etcdDelayMs: file.etcdDelay,
    webhookDelayMs: file.webhookDelay,
    usesPolicy: file.policy,
    tenants: file.tenants,
  }));
