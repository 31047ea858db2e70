import type { Tenant } from '../policy/tenant.ts';
import { Account, type Terms } from '../scheduler/account.ts';

/** Where limits apply to each flow, all flows together get this many times the limit. */
const FLOWS_AT_THEIR_LIMIT = 4;

/** Counts one kind of thing that a tenant has open, for each flow if its limits apply that way. */
export class OpenCount {
  total = 0;
  private readonly byFlow = new Map<string, number>();

  /** Which bound one more would pass, if any. */
  boundMet(flow: string, limit: number, isPerFlow: boolean): 'limit' | 'ceiling' | undefined {
    if (!isPerFlow) return this.total >= limit ? 'limit' : undefined;
    if ((this.byFlow.get(flow) ?? 0) >= limit) return 'limit';
    return this.total >= limit * FLOWS_AT_THEIR_LIMIT ? 'ceiling' : undefined;
  }

  add(flow: string, change: 1 | -1, isPerFlow: boolean): void {
    this.total += change;
    if (!isPerFlow) return;
    const count = (this.byFlow.get(flow) ?? 0) + change;
    if (count === 0) this.byFlow.delete(flow);
    else this.byFlow.set(flow, count);
  }
}

export function termsOf({ shares, exempt, queuing, limits, limitsPerFlow }: Tenant): Terms {
  const maxQueued = limits.queued * (limitsPerFlow ? FLOWS_AT_THEIR_LIMIT : 1);
  return { shares, exempt, queues: queuing.queues, handSize: queuing.handSize, maxQueued };
}

/** All that admission keeps about one tenant. */
export class Ledger {
  readonly account: Account;
  readonly waiting = new OpenCount();
  readonly watches = new OpenCount();
  readonly streams = new OpenCount();
  /** Requests admitted and not yet settled. A removed tenant's ledger stays until there are none. */
  open = 0;

  constructor(public tenant: Tenant) {
    this.account = new Account(termsOf(tenant));
  }
}
