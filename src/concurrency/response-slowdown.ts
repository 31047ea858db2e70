const MAX_TENANTS = 64;
/** Fewer responses say nothing about everyone. */
const MIN_RESPONSES = 5;

/**
 * The slowdown that all of the tenants' responses have met, which shows a queue that the probe does
 * not meet. As in CoDel it is the least: a queue stands only if the luckiest response waited too. So
 * neither a spread of costs nor one tenant's slow or failing requests can lower the others' limit.
 */
export class ResponseSlowdown {
  private readonly byTenant = new Map<object, { least: number; all: number; served: number }>();
  private responses = 0;

  /** `slowdown` is missing if the server was too busy to serve the request. */
  add(tenant: object, slowdown: number | undefined): void {
    let seen = this.byTenant.get(tenant);
    if (seen === undefined) {
      if (this.byTenant.size >= MAX_TENANTS) return;
      this.byTenant.set(tenant, (seen = { least: Infinity, all: 0, served: 0 }));
    }
    this.responses++;
    seen.all++;
    if (slowdown === undefined) return;
    seen.served++;
    seen.least = Math.min(seen.least, slowdown);
  }

  /** Gives the finding and starts afresh. A server that turns away half is at twice `targetSlowdown`. */
  take(targetSlowdown: number): number {
    let least = this.responses < MIN_RESPONSES ? 1 : Infinity;
    for (const { least: ofServed, all, served } of this.byTenant.values()) {
      const ofRefused = 4 * targetSlowdown * (1 - served / all);
      least = Math.min(least, Math.max(1, ofRefused, served > 0 ? ofServed : 1));
    }
    this.byTenant.clear();
    this.responses = 0;
    return least;
  }
}
