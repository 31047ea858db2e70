import { Account, Division, type Ancestor, type Terms } from './node.ts';
import { Backlog } from './backlog.ts';
import type { Ceiling } from './seat-quota.ts';
import type { Claim } from './queued-request.ts';
import type { Shares } from './shares.ts';

/** The jobs that wait: where each stands, what holds it back, and which has to go when they are too many. */
export class Waiting {
  length = 0;
  private maxStallingSeats = Infinity;
  private earliestDeadlineMs = Infinity;
  private readonly backlog = new Backlog();

  constructor(
    private readonly shares: Shares,
    private readonly salt: number,
  ) {}

  /** Gives the claim its undivided account and its lane, whether it is going to wait or not. */
  route(claim: Claim): void {
    const { job } = claim;
    claim.account = claim.account.division?.remainder ?? claim.account;
    const { queues } = claim.account;
    const flow = queues.flowNamed(job.flow, this.salt);
    claim.lane = queues.laneFor(flow, job.kind);
    if (job.kind !== 'heavy')
      claim.flowUsage = job.kind === 'read' ? flow.readUsage : flow.writeUsage;
    this.shares.catchUp(claim.account);
  }

  add(claim: Claim): void {
    const { account, job } = claim;
    const { queues } = account;
    const lane = this.mustStandAside(claim)
      ? queues.laneFor(queues.flowNamed(job.flow, this.salt), 'siding')
      : claim.lane;
    if (lane === undefined) throw new Error('a claim is routed before it waits');
    claim.place = 'waiting';
    claim.waitingSeatMs = job.expectedSeatMs;
    queues.openSidings(this.hasRoomToStall(account.top));
    queues.enqueue(claim, lane);
    this.count(claim, 1);
    this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, job.deadlineMs);
    // It may now be the account's next job, and fit where the one that was blocked does not.
    if (lane.length === 1) this.unblock(account.ceiling);
  }

  remove(claim: Claim): void {
    claim.account.queues.dequeue(claim);
    this.count(claim, -1);
  }

  /** What waits in the account moves to a first member, which stands for its own callers from now on. */
  divide(account: Account, shares: number): void {
    const claims: Claim[] = [];
    account.collectClaims(claims);
    for (const claim of claims) this.remove(claim);
    const terms: Terms = { ...account.queues.sharding, shares, isExempt: false };
    account.division = new Division(new Account(terms, account.ceiling, account));
    for (const claim of claims) {
      this.route(claim);
      this.add(claim);
    }
  }

  /** Takes the account out of the fair order, and with it as much above as the ceiling covers wholly. */
  block(from: Account, ceiling: Ceiling): void {
    let account = from;
    while (account.parent?.hasGuests === false && account.parent.ceiling.isWithin(ceiling))
      account = account.parent;
    account.isBlocked = true;
    (ceiling.blocked ??= []).push(account);
    this.shares.refresh(account);
  }

  /** All that were blocked compete again, so that the fair order decides who gets the room. */
  unblock(ceiling: Ceiling): void {
    if (ceiling.outer !== undefined) this.unblock(ceiling.outer);
    const { blocked } = ceiling;
    if (blocked === undefined) return;
    ceiling.blocked = undefined;
    for (const account of blocked) {
      account.isBlocked = false;
      this.shares.refresh(account);
    }
  }

  /** Whether the job belongs in a siding, and is not in one yet. */
  mustStandAside({ account, job, lane }: Claim): boolean {
    return !this.hasRoomToStall(account.top) && lane?.kind !== 'siding' && job.stallingSeats > 0;
  }

  setMaxStallingSeats(seats: number): void {
    if (seats === this.maxStallingSeats) return;
    this.maxStallingSeats = seats;
    for (const top of this.backlog.accounts) this.refreshSidings(top);
  }

  setStallingSeats(claim: Claim, seats: number): void {
    if (seats === claim.stallingSeats) return;
    const { top } = claim.account;
    const hadRoom = this.hasRoomToStall(top);
    top.stallingSeats += seats - claim.stallingSeats;
    claim.stallingSeats = seats;
    if (hadRoom !== this.hasRoomToStall(top)) this.refreshSidings(top);
  }

  refreshSidings(account: Account): void {
    for (const member of account.division?.backlog.accounts ?? []) this.refreshSidings(member);
    account.queues.openSidings(this.hasRoomToStall(account.top));
    this.shares.refresh(account);
  }

  expired(nowMs: number): Claim[] {
    if (nowMs < this.earliestDeadlineMs) return [];
    const claims: Claim[] = [];
    for (const top of this.backlog.accounts) top.collectClaims(claims);
    this.earliestDeadlineMs = Infinity;
    for (const { job } of claims) {
      if (job.deadlineMs > nowMs)
        this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, job.deadlineMs);
    }
    return claims.filter(({ job }) => job.deadlineMs <= nowMs);
  }

  /**
   * The newest job in the fullest lane of whoever has most queued for its shares, level by level, in
   * `within` or else overall. It is `arriving` if that one's lane is as full.
   */
  claimToShed(arriving: Claim, within: Account | undefined): Claim {
    let account = within ?? this.backlog.accountToShed(arriving.account.top);
    while (account?.division !== undefined)
      account = account.division.backlog.accountToShed(memberOf(account, arriving));
    const fullest = account?.queues.fullestLane();
    const isAsFull =
      arriving.lane?.length === fullest?.length || arriving.job.flow === fullest?.tail?.job.flow;
    return arriving.account === account && isAsFull ? arriving : (fullest?.tail ?? arriving);
  }

  private hasRoomToStall(top: Account): boolean {
    return top.stallingSeats < this.maxStallingSeats || top.isExempt;
  }

  private count({ account: from, job }: Claim, change: 1 | -1): void {
    this.length += change;
    for (let account: Ancestor = from; account; account = account.parent) {
      const backlog = account.parent?.division?.backlog ?? this.backlog;
      if (account.queued === 0) backlog.add(account);
      account.queued += change;
      if (account.queued === 0) backlog.remove(account);
      if (job.kind !== 'heavy') account.lightQueued += change;
    }
    this.shares.refresh(from);
  }
}

/** The direct member of `divided` under which the claim waits, if any. */
function memberOf(divided: Account, claim: Claim): Account | undefined {
  let account: Ancestor = claim.account;
  while (account !== undefined && account.parent !== divided) account = account.parent;
  return account;
}
