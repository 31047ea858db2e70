import { Backlog } from './backlog.ts';
import type { QueuedRequest } from './queued-request.ts';
import { QueueSet, type Sharding } from './queuing/queue-set.ts';
import { VirtualTimeEntry, VirtualTimeQueue } from './queuing/virtual-time-queue.ts';
import { SeatQuota } from './seat-quota.ts';
import { Usage } from './usage.ts';

export interface NodeConfig extends Sharding {
  readonly shares: number;
  /** Its requests need no seat, only room under their quota. A child follows its top node. */
  readonly isExempt: boolean;
}

/** The children among which a node's share is divided. */
export class Children {
  readonly order = new VirtualTimeQueue<SchedulerNode>();
  readonly backlog = new Backlog();

  /** `remainder` takes the requests that are submitted to the divided node itself. */
  constructor(readonly remainder: SchedulerNode) {}
}

/**
 * Whoever has a share: a tenant, or a child that has a part of another node's. Requests wait in the
 * queues of undivided nodes only. Every count includes the children'.
 */
export class SchedulerNode extends VirtualTimeEntry {
  readonly top: SchedulerNode;
  children: Children | undefined;
  isExempt: boolean;
  /** It is out of the fair order because its next request has met a quota. */
  isBlocked = false;
  /** Some child, however deep, is not under this node's quota. */
  hasGuests = false;
  backlogPosition = -1;
  queued = 0;
  lightQueued = 0;
  /** Seats held now, on headroom or exempt too, but not parked ones. */
  seats = 0;
  parkedSeats = 0;
  /** These two are kept for top nodes alone, so that having children buys none. */
  headroomRequests = 0;
  /** Seats, parked or not, of the requests in the server that have stalled or tend to. */
  stallingSeats = 0;
  readonly queues: QueueSet;
  readonly lightUsage = new Usage();
  readonly headroomUsage = new Usage();

  /** Children come from `Scheduler.addChild`. */
  constructor(
    config: NodeConfig,
    readonly quota = new SeatQuota(),
    readonly parent?: SchedulerNode,
  ) {
    super();
    this.top = parent?.top ?? this;
    this.weight = config.shares;
    this.isExempt = config.isExempt;
    this.queues = new QueueSet(config);
  }

  get isIdle(): boolean {
    return this.queued + this.seats + this.parkedSeats === 0;
  }

  /** Whether it has a request that a free seat would start. */
  get isReady(): boolean {
    return !this.isBlocked && (this.children?.order ?? this.queues).first !== undefined;
  }

  /** The first in the fair order of each level below. */
  get nextRequest(): QueuedRequest | undefined {
    return this.children ? this.children.order.first?.nextRequest : this.queues.first?.head;
  }

  collectRequests(requests: QueuedRequest[]): void {
    if (this.children === undefined) this.queues.collectRequests(requests);
    else for (const child of this.children.backlog.nodes) child.collectRequests(requests);
  }
}

/** For walking from a node up to its top. */
export type Ancestor = SchedulerNode | undefined;
