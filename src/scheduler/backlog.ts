import type { Account } from './node.ts';

/** The accounts of one level that have jobs waiting, and which of them has to give some up. */
export class Backlog {
  readonly accounts: Account[] = [];
  /** Finding it takes a pass over all that wait, so one finding serves many overflows. */
  private mostOverShare: Account | undefined;
  private runnerUpQueuedPerShare = 0;

  add(account: Account): void {
    account.backlogPosition = this.accounts.push(account) - 1;
  }

  remove(account: Account): void {
    const last = this.accounts.pop();
    if (last === undefined || last === account) return;
    last.backlogPosition = account.backlogPosition;
    this.accounts[last.backlogPosition] = last;
  }

  /** The one with the most queued for its shares. `arriving` has just caused the overflow. */
  accountToShed(arriving: Account | undefined): Account | undefined {
    const known = perShare(this.mostOverShare);
    if (known === 0 || known < this.runnerUpQueuedPerShare / 2) this.findMostOverShare();
    return perShare(arriving) >= perShare(this.mostOverShare) ? arriving : this.mostOverShare;
  }

  private findMostOverShare(): void {
    let most: Account | undefined;
    this.runnerUpQueuedPerShare = 0;
    for (const account of this.accounts) {
      const lesser = Math.min(perShare(account), perShare(most));
      this.runnerUpQueuedPerShare = Math.max(this.runnerUpQueuedPerShare, lesser);
      if (perShare(account) > perShare(most)) most = account;
    }
    this.mostOverShare = most;
  }
}

const perShare = (account: Account | undefined): number =>
  account === undefined ? 0 : account.queued / account.weight;
