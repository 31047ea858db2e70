import type { DirectTrafficMode } from '../../policy/policy.ts';

/** A user that has been seen to call the API server directly. */
export interface DirectUser {
  readonly user: string;
  readonly tenant: string;
  /** The tenant is only that of the namespace that the user named. */
  readonly isGuess: boolean;
  readonly directSeats: number;
  readonly requestKinds: readonly string[];
  readonly lastSeen: string;
  readonly confined: boolean;
}

/** What the reports know of the traffic that goes around the proxy. */
export interface DirectView {
  readonly mode: DirectTrafficMode;
  /** Why direct traffic cannot be seen, or cannot be confined. */
  readonly problem: string | undefined;
  readonly routedRatio: number | undefined;
  seatsByTenant(): ReadonlyMap<string, number>;
  /** How many users, or namespaces of service accounts, are confined. */
  confinedByTenant(): ReadonlyMap<string, number>;
  isConfined(user: string): boolean;
  users(): readonly DirectUser[];
  /** As far as a name alone tells. */
  tenantOf(user: string): string;
  /** What the brake does to direct traffic, in a sentence. */
  effectOf(brake: BrakeScope): string;
}

export interface BrakeScope {
  readonly tenant?: string | undefined;
  readonly user?: string | undefined;
  readonly userAgent?: string | undefined;
  readonly verbs: readonly string[];
  readonly resources: readonly string[];
  readonly namespaces: readonly string[];
}
