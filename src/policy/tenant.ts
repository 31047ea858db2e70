/** A tenant's terms, with the policy's defaults filled in. */
export interface Tenant {
  readonly name: string;
  readonly shares: number;
  readonly exempt: boolean;
  readonly queuing: {
    readonly queues: number;
    readonly handSize: number;
    readonly maxWaitMs: number;
  };
  /** `Infinity` where there is no limit. */
  readonly limits: {
    readonly queued: number;
    readonly watches: number;
    readonly streams: number;
  };
  /** True for `default`, which holds strangers: its limits apply to each flow. */
  readonly limitsPerFlow: boolean;
}

/** The bounds of the adaptive limit. A fixed number of seats has `min` equal to `max`. */
export interface SeatRange {
  readonly min: number;
  readonly max: number;
}

/** Who pays for a request. */
export interface Payer {
  readonly tenant: Tenant;
  /** The callers inside the tenant that queue as one. */
  readonly flow: string;
  /** False for a caller that could not be identified: it never starts above the limit. */
  readonly mayUseHeadroom: boolean;
}
