import { Backlog } from './backlog.ts';
import { Ceiling } from './seat-quota.ts';
import type { Claim } from './queued-request.ts';
import { Competitor, FairOrder } from './queuing/virtual-time-queue.ts';
import { Queues, type Sharding } from './queuing/queue-set.ts';
import { Usage } from './usage.ts';

export interface Terms extends Sharding {
  readonly shares: number;
  /** Its jobs need no seat, only room under their ceiling. A member follows its top account. */
  readonly isExempt: boolean;
}

/** The members among which an account's share is divided. */
export class Division {
  readonly order = new FairOrder<Account>();
  readonly backlog = new Backlog();

  /** `remainder` takes the jobs that are submitted to the divided account itself. */
  constructor(readonly remainder: Account) {}
}

/**
 * Whoever has a share: a tenant, or a member that has a part of another account's. Jobs wait in the
 * queues of undivided accounts only. Every count includes the members'.
 */
export class Account extends Competitor {
  readonly top: Account;
  division: Division | undefined;
  isExempt: boolean;
  /** It is out of the fair order because its next job has met a ceiling. */
  isBlocked = false;
  /** Some member, however deep, is not under this account's ceiling. */
  hasGuests = false;
  backlogPosition = -1;
  queued = 0;
  lightQueued = 0;
  /** Seats held now, on headroom or exempt too, but not parked ones. */
  seats = 0;
  parkedSeats = 0;
  /** These two are kept for top accounts alone, so that having members buys none. */
  headroomJobs = 0;
  /** Seats, parked or not, of the jobs in the server that have stalled or tend to. */
  stallingSeats = 0;
  readonly queues: Queues;
  readonly lightUsage = new Usage();
  readonly headroomUsage = new Usage();

  /** Members come from `Scheduler.addMember`. */
  constructor(
    terms: Terms,
    readonly ceiling = new Ceiling(),
    readonly parent?: Account,
  ) {
    super();
    this.top = parent?.top ?? this;
    this.weight = terms.shares;
    this.isExempt = terms.isExempt;
    this.queues = new Queues(terms);
  }

  get isIdle(): boolean {
    return this.queued + this.seats + this.parkedSeats === 0;
  }

  /** Whether it has a job that a free seat would start. */
  get isReady(): boolean {
    return !this.isBlocked && (this.division?.order ?? this.queues).first !== undefined;
  }

  /** The first in the fair order of each level below. */
  get nextClaim(): Claim | undefined {
    return this.division ? this.division.order.first?.nextClaim : this.queues.first?.head;
  }

  collectClaims(claims: Claim[]): void {
    if (this.division === undefined) this.queues.collectClaims(claims);
    else for (const member of this.division.backlog.accounts) member.collectClaims(claims);
  }
}

/** For walking from an account up to its top. */
export type Ancestor = Account | undefined;
