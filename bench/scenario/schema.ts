import { z } from 'zod';
import { DIRECT_TRAFFIC_MODES } from '../../src/policy/policy.ts';
import {
  flag,
  list,
  mapping,
  oneOf,
  scalar,
  text,
  wholeNumber,
} from '../../src/policy/schema/values.ts';
import { isMapping, type Value } from '../../src/policy/yaml/yaml-tree.ts';
import { parseDurationMs } from '../../src/util/duration.ts';
import { FLEET_NAMES, TARGET_NAMES } from '../targets/target-names.ts';
import {
  FAULTS,
  fitsDistance,
  holdsWatches,
  MODES,
  PROTOCOLS,
  REQUEST_KINDS,
  sends,
  tenantNames,
  type Fleet,
  type Load,
  type Scenario,
  type ScenarioTenant,
} from './scenario.ts';

const MAX_TENANTS = 500;
const MAX_IDENTITIES = 2000;
const MAX_IN_FLIGHT = 10_000;
const MAX_PER_SECOND = 10_000;
const MAX_COLLECTION_BYTES = 100_000_000;
const MAX_LOADS = 50;
const MAX_REPLICAS = 10;
const MAX_SERVERS = 3;
/** A request that a fault has left hanging must be told from one that is merely in flight. */
const GRACE_AFTER_FAULT_MS = 5000;

function duration(min: string, max: string): z.ZodType<number> {
  const [minMs = 0, maxMs = 0] = [parseDurationMs(min), parseDurationMs(max)];
  return scalar(`a duration from ${min} to ${max}, with its unit`, (input) => {
    const ms = parseDurationMs(input.replaceAll(' ', '')) ?? NaN;
    return ms >= minMs && ms <= maxMs ? ms : undefined;
  });
}

export const runDuration = duration('1s', '4h');
export const warmUpDuration = duration('0s', '10m');
export const distanceDuration = duration('0s', '500ms');

const name = text(
  'a name of at most 30 lower-case letters, digits and dashes',
  /^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$/,
);

const weights = mapping(
  Object.fromEntries(REQUEST_KINDS.map((kind) => [kind, wholeNumber(0, 1000).default(0)])),
)
  .transform((weightOf) =>
    REQUEST_KINDS.map((kind) => ({ kind, weight: weightOf[kind] ?? 0 })).filter(
      ({ weight }) => weight > 0,
    ),
  )
  .refine((parts) => parts.length > 0, { error: 'must give some kind of request a weight' });

const oneKind = oneOf(REQUEST_KINDS).transform((kind) => [{ kind, weight: 1 }]);

/** A kind, or a mapping of kinds to weights. A union would hide which of the two was meant. */
const mix = z.custom<Value | undefined>().transform((input, context) => {
  const { data, error } = (isMapping(input) ? weights : oneKind).safeParse(input);
  for (const { path, message } of error?.issues ?? []) {
    context.issues.push({ code: 'custom', input, path, message });
  }
  return data ?? z.NEVER;
});

const whenWellFormed = { when: ({ issues }: { issues: unknown[] }) => issues.length === 0 };

const load = mapping({
  name,
  requests: mix,
  identities: wholeNumber(1, MAX_IDENTITIES).default(1),
  inFlight: wholeNumber(1, MAX_IN_FLIGHT).optional(),
  perSecond: wholeNumber(1, MAX_PER_SECOND).optional(),
  quiet: flag.default(false),
  bypass: flag.default(false),
  readBytesPerSecond: wholeNumber(1000, 1e9).optional(),
  replica: wholeNumber(1, MAX_REPLICAS).optional(),
})
  .refine(({ inFlight, perSecond }) => (inFlight === undefined) !== (perSecond === undefined), {
    error: 'needs either inFlight (closed loop) or perSecond (open loop)',
    ...whenWellFormed,
  })
  .refine(
    ({ requests, inFlight, quiet }) =>
      !holdsWatches({ mix: requests }) ||
      (requests.length === 1 && inFlight !== undefined && !quiet),
    {
      error: 'holds watches open, so it takes inFlight, no other kind and no quiet',
      ...whenWellFormed,
    },
  )
  .transform(({ requests, inFlight, perSecond, readBytesPerSecond, ...rest }): Load => ({
    ...rest,
    readBytesPerSecond,
    mix: requests,
    pace: inFlight ? { loop: 'closed', inFlight } : { loop: 'open', perSecond: perSecond ?? 0 },
  }));

function someOf<T>(item: z.ZodType<T>, max: number): z.ZodType<T[]> {
  const error = `must have 1 to ${max} entries`;
  return list(item).refine(({ length }) => length >= 1 && length <= max, { error });
}

const tenant = mapping({
  name: name.refine((typed) => !/^(default$|system$|kube-|evenkeel)/.test(typed), {
    error: 'is reserved; choose another',
  }),
  shares: wholeNumber(1, 10_000).default(10),
  mode: oneOf(MODES).optional(),
  copies: wholeNumber(1, MAX_TENANTS).default(1),
  loads: someOf(load, MAX_LOADS),
});

function checkTogether(tenants: readonly ScenarioTenant[], context: z.RefinementCtx): void {
  const tenantsSeen = new Set<string>();
  const loadsSeen = new Set<string>();
  const claim = (seen: Set<string>, names: string[], path: (string | number)[]): void => {
    const taken = names.find((one) => seen.has(one));
    if (taken)
      context.addIssue({ code: 'custom', path, message: `gives "${taken}" a second time` });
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
    ['loads', loadsSeen.size, MAX_LOADS],
    ['identities', sum((one) => one.identities), MAX_IDENTITIES],
    ['in flight', sum(({ pace }) => (pace.loop === 'closed' ? pace.inFlight : 0)), MAX_IN_FLIGHT],
    ['a second', sum(({ pace }) => (pace.loop === 'open' ? pace.perSecond : 0)), MAX_PER_SECOND],
  ] as const;
  for (const [what, total, max] of totals) {
    if (total > max) context.addIssue(`add up to ${total} ${what}; the most is ${max}`);
  }
}

const fleet = mapping({
  replicas: wholeNumber(1, MAX_REPLICAS).default(1),
  servers: wholeNumber(1, MAX_SERVERS).default(1),
  fault: oneOf(FAULTS).optional(),
  compare: flag.default(false),
  shutdownDelay: duration('0s', '1m').default(5000),
  watchGrace: duration('0s', '5m').default(10_000),
})
  .refine(({ fault, replicas }) => fault !== 'kill-replica' || replicas > 1, {
    error: 'needs 2 or more replicas for kill-replica',
    ...whenWellFormed,
  })
  .refine(({ fault, servers }) => fault !== 'kill-server' || servers > 1, {
    error: 'needs 2 or more servers for kill-server; an outage takes all of them away',
    ...whenWellFormed,
  })
  .transform((keys): Fleet => ({
    replicas: keys.replicas,
    servers: keys.servers,
    fault: keys.fault,
    isCompared: keys.compare,
    shutdownDelayMs: keys.shutdownDelay,
    watchGraceMs: keys.watchGrace,
  }));

function checkFleet(
  file: Pick<Scenario, 'fleet' | 'tenants'> & { etcdDelay: number; distance: number },
  context: z.RefinementCtx,
): void {
  const replicas = file.fleet?.replicas ?? 1;
  file.tenants.forEach(({ loads }, at) => {
    const index = loads.findIndex(({ replica = 1 }) => replica > replicas);
    if (index < 0) return;
    const path = ['tenants', at, 'loads', index, 'replica'];
    context.addIssue({ code: 'custom', path, message: `is past fleet.replicas (${replicas})` });
  });
  if (file.fleet && (file.etcdDelay > 0 || sends(file, 'webhook-write'))) {
    const message = 'goes with neither etcdDelay nor webhook-write';
    context.addIssue({ code: 'custom', path: ['fleet'], message });
  }
  if (file.distance > 0 && !fitsDistance(file.fleet)) {
    const message = 'goes with neither several servers nor an outage';
    context.addIssue({ code: 'custom', path: ['distance'], message });
  }
}

const bound = scalar('a number', (input) =>
  /^\d+(\.\d+)?$/.test(input.trim()) ? Number(input) : undefined,
);
const threshold = mapping({
  figure: text("a row's id, such as quiet.p99Ms", /^\S+\.\w+$/),
  target: oneOf([...TARGET_NAMES, ...FLEET_NAMES]).optional(),
  min: bound.optional(),
  max: bound.optional(),
}).refine(({ min, max }) => (min ?? max) !== undefined, {
  error: 'needs a min or a max',
  ...whenWellFormed,
});

export const scenarioSchema = mapping({
  version: text('1', /^1$/),
  description: text('at most 500 characters', /^.{0,500}$/s).default(''),
  duration: runDuration.default(10_000),
  warmUp: warmUpDuration.default(3000),
  grace: duration('0s', '1m').optional(),
  objects: mapping({
    count: wholeNumber(1, 20_000).default(1000),
    bytes: wholeNumber(600, 1_000_000).default(3000),
  })
    .refine(({ count, bytes }) => count * bytes <= MAX_COLLECTION_BYTES, {
      error: `must be at most ${MAX_COLLECTION_BYTES / 1e6} MB in all`,
    })
    .prefault({}),
  protocol: oneOf(PROTOCOLS).default('http1'),
  gzip: flag.default(false),
  distance: distanceDuration.default(0),
  etcdDelay: duration('0s', '500ms').default(0),
  webhookDelay: duration('0s', '20s').default(1000),
  policy: flag.default(true),
  directTraffic: oneOf(DIRECT_TRAFFIC_MODES).optional(),
  fleet: fleet.optional(),
  thresholds: list(threshold, 100).optional(),
  tenants: someOf(tenant, MAX_TENANTS).superRefine(checkTogether, whenWellFormed),
})
  .superRefine(checkFleet, whenWellFormed)
  .transform((file): Omit<Scenario, 'name'> => ({
    description: file.description.replaceAll(/\s+/g, ' ').trim(),
    durationMs: file.duration,
    warmUpMs: file.warmUp,
    graceMs: file.grace ?? (file.fleet?.fault && GRACE_AFTER_FAULT_MS),
    objects: file.objects,
    protocol: file.protocol,
    gzip: file.gzip,
    distanceMs: file.distance,
    etcdDelayMs: file.etcdDelay,
    webhookDelayMs: file.webhookDelay,
    usesPolicy: file.policy,
    ...(file.directTraffic && { directTraffic: file.directTraffic }),
    fleet: file.fleet,
    ...(file.thresholds && { thresholds: file.thresholds }),
    tenants: file.tenants,
  }));
