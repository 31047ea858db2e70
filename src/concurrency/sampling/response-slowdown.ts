import { MAX_PER_SEAT, SPIKE_MS, type Sample } from '../law/sample.ts';

const MAX_TENANTS = 64;
/** Fewer responses say nothing about everyone. */
const MIN_RESPONSES = 5;

/** How long the server took to begin a response. */
export interface ResponseTime {
  readonly serverMs: number;
  readonly slowdown: number;
  /** How many of its width our other requests amounted to meanwhile, itself included. */
  readonly rivals: number;
}

type Finding = Pick<Sample, 'ofResponses' | 'unexplained'>;

const NOTHING: Finding = { ofResponses: 1, unexplained: 0 };

/**
 * The slowdown that all of the tenants' responses have met, which shows a queue that the probe does
 * not meet. As in CoDel it is the least: a queue stands only if the luckiest response waited too. So
 * neither a spread of costs nor one tenant's slow or failing requests can lower the others' limit.
 */
export class ResponseSlowdown {
  private readonly byTenant = new Map<object, { least: number; all: number; served: number }>();
  private responses = 0;
  private unexplained = Infinity;

  /** `time` is missing if the server was too busy to serve the request. */
  add(tenant: object, time: ResponseTime | undefined): void {
    let seen = this.byTenant.get(tenant);
    if (seen === undefined) {
      if (this.byTenant.size >= MAX_TENANTS) return;
      this.byTenant.set(tenant, (seen = { least: Infinity, all: 0, served: 0 }));
    }
    this.responses++;
    seen.all++;
    if (time === undefined) return;
    seen.served++;
    seen.least = Math.min(seen.least, time.slowdown);
    const unexplained =
      time.serverMs < SPIKE_MS / 4 ? 0 : time.slowdown / (MAX_PER_SEAT * time.rivals);
    this.unexplained = Math.min(this.unexplained, unexplained);
  }

  /** Gives the finding and starts afresh. A server that turns away half is at twice `targetSlowdown`. */
  take(targetSlowdown: number): Finding {
    if (this.responses < MIN_RESPONSES) return NOTHING;
    let ofResponses = Infinity;
    for (const { least, all, served } of this.byTenant.values()) {
      const ofRefused = 4 * targetSlowdown * (1 - served / all);
      ofResponses = Math.min(ofResponses, Math.max(1, ofRefused, served > 0 ? least : 1));
    }
    const unexplained = this.unexplained === Infinity ? 0 : this.unexplained;
    this.clear();
    return { ofResponses, unexplained };
  }

  clear(): void {
    this.byTenant.clear();
    this.responses = 0;
    this.unexplained = Infinity;
  }
}
