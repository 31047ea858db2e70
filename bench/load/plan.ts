import type { Load, Scenario } from '../scenario/scenario.ts';

/** Where clients connect. Plain data, as it crosses to other processes. */
export interface Route {
  readonly origin: string;
  readonly pathPrefix: string;
  readonly tls: {
    readonly ca?: string | Buffer | (string | Buffer)[];
    readonly servername?: string;
    readonly rejectUnauthorized?: boolean;
  };
}

/** A replica that takes new connections. */
export interface Endpoint {
  /** From 1. A replacement has the number of the one that it replaces. */
  readonly replica: number;
  readonly port: number;
}

/** The ConfigMaps that a scenario works on. */
export interface Objects {
  readonly readNamespace: string;
  readonly writeNamespace: string;
  readonly count: number;
  readonly bytes: number;
}

export interface LoadPlan {
  readonly load: Load;
  readonly route: Route;
  /** For each copy of the tenant, its identities' tokens. */
  readonly tokens: readonly (readonly string[])[];
}

/** All that one process of clients does in one run. */
export interface Plan extends Pick<Scenario, 'warmUpMs' | 'durationMs' | 'protocol' | 'gzip'> {
  readonly objects: Objects;
  readonly loads: readonly LoadPlan[];
  /** Of a fleet, at the start. Their ports stand in for that of the route. */
  readonly endpoints?: readonly Endpoint[];
}
