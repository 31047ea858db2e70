import type { Account } from './account.ts';
import type { Claim } from './claim.ts';
import type { Lane } from './lane.ts';

/** Counts all that waits, and says what has to go when it is too much or too old. */
export class Backlog {
  length = 0;
  private readonly accounts = new Set<Account>();
  private earliestDeadlineMs = Infinity;
  /** Finding it takes a pass over all that wait, so one finding serves many overflows. */
  private mostOverShare: Account | undefined;
  private runnerUpQueuedPerShare = 0;

  get waitingAccounts(): ReadonlySet<Account> {
    return this.accounts;
  }

  add(claim: Claim, lane: Lane): void {
    const { account } = claim;
    if (account.queued === 0) this.accounts.add(account);
    account.enqueue(claim, lane);
    this.length++;
    this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, claim.job.deadlineMs);
  }

  remove(claim: Claim): void {
    const { account } = claim;
    account.dequeue(claim);
    if (account.queued === 0) this.accounts.delete(account);
    this.length--;
  }

  /** The tenant that pays for an overflow of the whole, which `arriving` has just caused. */
  accountToShed(arriving: Account): Account {
    const known = this.mostOverShare;
    const fullest =
      known !== undefined && known.queued > 0 && perShare(known) >= this.runnerUpQueuedPerShare / 2
        ? known
        : this.findMostOverShare(arriving);
    return perShare(arriving) >= perShare(fullest) ? arriving : fullest;
  }

  expired(nowMs: number): Claim[] {
    if (nowMs < this.earliestDeadlineMs) return [];
    const expired: Claim[] = [];
    this.earliestDeadlineMs = Infinity;
    for (const account of this.accounts) {
      for (const claim of account.waitingClaims()) {
        const { deadlineMs } = claim.job;
        if (deadlineMs <= nowMs) expired.push(claim);
        else this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, deadlineMs);
      }
    }
    return expired;
  }

  private findMostOverShare(arriving: Account): Account {
    let most = arriving;
    this.runnerUpQueuedPerShare = 0;
    for (const account of this.accounts) {
      if (account === most) continue;
      const lesser = Math.min(perShare(account), perShare(most));
      this.runnerUpQueuedPerShare = Math.max(this.runnerUpQueuedPerShare, lesser);
      if (perShare(account) > perShare(most)) most = account;
    }
    return (this.mostOverShare = most);
  }
}

const perShare = (account: Account): number => account.queued / account.weight;
