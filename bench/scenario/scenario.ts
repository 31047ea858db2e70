import type { DirectTrafficMode } from '../../src/policy/policy.ts';
import type { RunName } from '../targets/target-names.ts';

export const REQUEST_KINDS = [
  'get', // One object.
  'list', // The whole collection, from etcd.
  'cached-list', // The whole collection, from the watch cache.
  'write', // An update of one object.
  'create', // A new small object, by which a write that was carried out twice can be told.
  'webhook-write', // An update that waits for a slow webhook, which calls back.
  'watch-replay', // A watch that is dropped once it has replayed the collection.
  'open-watch', // A silent watch that stays open.
  'informer', // A LIST and then watch after watch, as client-go's reflector makes them.
] as const;
export type RequestKind = (typeof REQUEST_KINDS)[number];

export const PROTOCOLS = ['http1', 'http2'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

export const MODES = ['enforce', 'observe'] as const;

export const FAULTS = ['kill-replica', 'rolling-restart', 'kill-server', 'outage'] as const;
export type Fault = (typeof FAULTS)[number];

/** Evenkeel as it is deployed, and what befalls it during a run. */
export interface Fleet {
  readonly replicas: number;
  readonly servers: number;
  readonly fault: Fault | undefined;
  /** Whether the loads also run through a single proxy, with no fault. */
  readonly isCompared: boolean;
  readonly shutdownDelayMs: number;
  readonly watchGraceMs: number;
}

/** A closed loop keeps a number of requests in flight; an open one sends on schedule, come what may. */
export type Pace =
  | { readonly loop: 'closed'; readonly inFlight: number }
  | { readonly loop: 'open'; readonly perSecond: number };

/** A group of like clients. Its identities are its own, and take turns. */
export interface Load {
  /** Unique in the scenario. */
  readonly name: string;
  readonly identities: number;
  readonly pace: Pace;
  readonly mix: readonly { readonly kind: RequestKind; readonly weight: number }[];
  /** The bystander whose latency is the result. */
  readonly quiet: boolean;
  /** Goes straight to the API server, whatever the target. */
  readonly bypass: boolean;
  /** How fast it reads responses; as fast as it can if absent. */
  readonly readBytesPerSecond: number | undefined;
  /** The replica that it connects to while that one is ready, from 1; any if absent. */
  readonly replica?: number;
}

export interface ScenarioTenant {
  readonly name: string;
  readonly shares: number;
  /** Its mode in the implied policy; enforced if absent. */
  readonly mode?: (typeof MODES)[number];
  /** This many like tenants, each with all of the loads. See `tenantNames`. */
  readonly copies: number;
  readonly loads: readonly Load[];
}

/** A bound on the median of one row of the summary. */
export interface Threshold {
  readonly figure: string;
  readonly target?: RunName | undefined;
  readonly min?: number | undefined;
  readonly max?: number | undefined;
}

export interface Scenario {
  readonly name: string;
  readonly description: string;
  readonly durationMs: number;
  readonly warmUpMs: number;
  /** How long a run then waits for all its requests. If absent, briefly, and for the quiet ones only. */
  readonly graceMs?: number;
  /** The collection of ConfigMaps that is read; `bytes` is the size of each as JSON. */
  readonly objects: { readonly count: number; readonly bytes: number };
  readonly protocol: Protocol;
  readonly gzip: boolean;
  /** The round trip from the clients and the proxies to the API server. */
  readonly distanceMs: number;
  /** Added to each round trip between the API server and etcd. */
  readonly etcdDelayMs: number;
  readonly webhookDelayMs: number;
  /** False if Evenkeel is told nothing about the tenants. */
  readonly usesPolicy: boolean;
  /** For the implied policy. With `confine`, each run has a proxy of its own. */
  readonly directTraffic?: DirectTrafficMode | undefined;
  /** If present, the scenario tests this in place of the usual targets. */
  readonly fleet?: Fleet;
  readonly thresholds?: readonly Threshold[];
  readonly tenants: readonly ScenarioTenant[];
}

export function tenantNames({ name, copies }: Pick<ScenarioTenant, 'name' | 'copies'>): string[] {
  return copies === 1 ? [name] : Array.from({ length: copies }, (_, at) => `${name}-${at + 1}`);
}

export function loadsOf(scenario: Pick<Scenario, 'tenants'>): Load[] {
  return scenario.tenants.flatMap((tenant) => tenant.loads);
}

export function sends(scenario: Pick<Scenario, 'tenants'>, ...kinds: RequestKind[]): boolean {
  return loadsOf(scenario).some((load) => load.mix.some(({ kind }) => kinds.includes(kind)));
}

export function holdsWatches({ mix }: Pick<Load, 'mix'>): boolean {
  return mix.some(({ kind }) => kind === 'open-watch' || kind === 'informer');
}

/** A relay leads to one server, and accepts connections that a dead server would refuse. */
export function fitsDistance(fleet: Fleet | undefined): boolean {
  return !fleet || (fleet.servers === 1 && fleet.fault !== 'outage');
}

/** The policy, as it would be written, that names each tenant's namespace, shares and mode. */
export function policyOf(
  scenario: Scenario,
  namespaceOf: (tenant: string) => string = (tenant) => tenant,
): object {
  const { directTraffic } = scenario;
  const head = { version: 1, ...(directTraffic && { directTraffic }) };
  if (!scenario.usesPolicy) return head;
  const tenants = scenario.tenants.flatMap((tenant) =>
    tenantNames(tenant).map((name) => ({
      name,
      shares: tenant.shares,
      ...(tenant.mode && { mode: tenant.mode }),
      namespaces: [namespaceOf(name)],
    })),
  );
  return { ...head, tenants };
}
