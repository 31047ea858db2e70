import type { Account } from '../scheduler/account.ts';

/** Even someone who calls rarely must find room in the server. */
const MEMORY_MS = 60_000;

/** Tells whether the latest caller has the server to itself. */
export class Company {
  private lastAccount: Account | undefined;
  private lastStranger = '';
  private lastDemandMs = -Infinity;
  /** When someone other than the latest caller's tenant last asked. */
  private otherAskedMs = -Infinity;

  /** `stranger` is the flow, if the tenant's flows are strangers to each other. */
  noteDemand(account: Account, stranger: string, nowMs: number): void {
    const isSame = account === this.lastAccount && stranger === this.lastStranger;
    if (!isSame) this.otherAskedMs = this.lastDemandMs;
    this.lastAccount = account;
    this.lastStranger = stranger;
    this.lastDemandMs = nowMs;
  }

  isAlone(queuedOverall: number, nowMs: number): boolean {
    const othersWait = queuedOverall > (this.lastAccount?.queued ?? 0);
    return !othersWait && nowMs - this.otherAskedMs >= MEMORY_MS;
  }
}
