/** What one tenant holds now and has used so far. A parent's standing leaves out its sub-tenants'. */
export interface TenantSnapshot {
  readonly tenant: string;
  readonly queued: number;
  readonly seats: number;
  readonly parkedSeats: number;
  readonly seatSeconds: number;
  readonly workSeconds: number;
  readonly watches: number;
  readonly streams: number;
}
