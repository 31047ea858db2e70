import type { Account } from '../scheduler/account.ts';

const MAX_TENANTS = 64;
const SAMPLES_PER_TENANT = 16;
/** Fewer replies than this say nothing about everyone. */
const MIN_REPLIES = 3;

export function median(values: number[]): number {
  return values.sort((a, b) => a - b)[values.length >> 1] ?? 0;
}

/**
 * The delay that every tenant's replies have met lately: the least of their medians. One tenant's
 * slow requests therefore cannot lower the limit for the others.
 */
export class CommonDelay {
  private readonly delaysMsByTenant = new Map<Account, number[]>();
  private replies = 0;

  add(account: Account, delayMs: number): void {
    this.replies++;
    const delaysMs = this.delaysMsByTenant.get(account);
    if (delaysMs === undefined) {
      if (this.delaysMsByTenant.size < MAX_TENANTS) this.delaysMsByTenant.set(account, [delayMs]);
    } else if (delaysMs.push(delayMs) > SAMPLES_PER_TENANT) {
      delaysMs.shift();
    }
  }

  /** Gives the finding and starts afresh, or waits for more replies. */
  take(): number | undefined {
    if (this.replies < MIN_REPLIES) return undefined;
    const leastMs = Math.min(...Array.from(this.delaysMsByTenant.values(), median));
    this.delaysMsByTenant.clear();
    this.replies = 0;
    return Math.max(0, leastMs);
  }
}
