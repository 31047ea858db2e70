export const REQUEST_KINDS = [
  'get', // One object.
  'list', // The whole collection, from etcd.
  'cached-list', // The whole collection, from the watch cache.
  'write', // An update of one object.
  'webhook-write', // An update that waits for a slow webhook, which calls back.
  'watch-replay', // A watch that is dropped once it has replayed the collection.
  'open-watch', // A silent watch that stays open.
] as const;
export type RequestKind = (typeof REQUEST_KINDS)[number];

export const PROTOCOLS = ['http1', 'http2'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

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
  /** How fast it reads replies; as fast as it can if absent. */
  readonly readBytesPerSecond: number | undefined;
}

export interface ScenarioTenant {
  readonly name: string;
  readonly shares: number;
  /** This many like tenants, each with all of the loads. See `tenantNames`. */
  readonly copies: number;
  readonly loads: readonly Load[];
}

export interface Scenario {
  readonly name: string;
  readonly description: string;
  readonly durationMs: number;
  readonly warmUpMs: number;
  /** The collection of ConfigMaps that is read; `bytes` is the size of each as JSON. */
  readonly objects: { readonly count: number; readonly bytes: number };
  readonly protocol: Protocol;
  readonly gzip: boolean;
  /** Added to each round trip between the API server and etcd. */
  readonly etcdDelayMs: number;
  readonly webhookDelayMs: number;
  /** False if Evenkeel is told nothing about the tenants. */
  readonly usesPolicy: boolean;
  readonly tenants: readonly ScenarioTenant[];
}

export function tenantNames({ name, copies }: Pick<ScenarioTenant, 'name' | 'copies'>): string[] {
  return copies === 1 ? [name] : Array.from({ length: copies }, (_, at) => `${name}-${at + 1}`);
}

export function loadsOf(scenario: Scenario): Load[] {
  return scenario.tenants.flatMap((tenant) => tenant.loads);
}

export function sends(scenario: Scenario, kind: RequestKind): boolean {
  return loadsOf(scenario).some((load) => load.mix.some((part) => part.kind === kind));
}

/** The policy, as it would be written, that names each tenant's namespace and shares and no more. */
export function policyOf(
  scenario: Scenario,
  namespaceOf: (tenant: string) => string = (tenant) => tenant,
): object {
  if (!scenario.usesPolicy) return { version: 1 };
  const tenants = scenario.tenants.flatMap((tenant) =>
    tenantNames(tenant).map((name) => ({
      name,
      shares: tenant.shares,
      namespaces: [namespaceOf(name)],
    })),
  );
  return { version: 1, tenants };
}
