// Nodes, their quotas and their requests refer to each other, and so share a file.
import { Backlog } from './backlog.ts';
import { FifoEntry } from './queuing/fifo.ts';
import { QueueSet, type Sharding } from './queuing/queue-set.ts';
import { VirtualTimeEntry, VirtualTimeQueue } from './queuing/virtual-time-queue.ts';
import { Usage } from './usage.ts';
import type { Work } from './work.ts';

export interface NodeConfig extends Sharding {
  readonly shares: number;
  /** Its requests need no seat, only room under their quota. A child follows its top node. */
  readonly isExempt: boolean;
}

/** The children among which a node's share is divided. */
export class Children {
  readonly order = new VirtualTimeQueue<SchedulerNode>();
  readonly backlog = new Backlog<SchedulerNode>();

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
  readonly queues: QueueSet<QueuedRequest>;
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

/**
 * A hard bound on the seats, parked ones included, that some nodes hold together. It stands apart
 * from them because a request may spend one tenant's share under another's limits.
 */
export class SeatQuota {
  seats = 0;
  /** The nodes that have left the fair order until seats come free here. */
  blocked: SchedulerNode[] | undefined;

  /** What counts here counts against `outer` too. */
  constructor(
    public limit = Infinity,
    readonly outer?: SeatQuota,
  ) {}

  /**
   * This quota or an outer one, if it has no room for the request. One that is wider than a quota runs
   * alone. Nothing passes a request that is blocked, or narrow requests would starve a wide one.
   */
  inTheWayOf(width: number): SeatQuota | undefined {
    const isFull = this.seats > 0 && this.seats + width > this.limit;
    return isFull || this.blocked !== undefined ? this : this.outer?.inTheWayOf(width);
  }

  isWithin(other: SeatQuota): boolean {
    return this === other || (this.outer?.isWithin(other) ?? false);
  }

  add(seats: number): void {
    this.seats += seats;
    this.outer?.add(seats);
  }
}

/**
 * `seated` counts against the limit and `headroom` sits above it. `unseated` is an exempt or a
 * parked request: in the server, but in nobody's way.
 */
export type Place = 'new' | 'waiting' | 'seated' | 'headroom' | 'unseated' | 'done';

export type RunningPlace = Exclude<Place, 'new' | 'waiting' | 'done'>;

/** The scheduler's record of one request. Only the scheduler writes to it. */
export class QueuedRequest extends FifoEntry {
  place: Place = 'new';
  /** Its flow's usage, if it is light. */
  flowUsage: Usage | undefined;
  seats = 0;
  /** What it adds to its tenant's stalling seats. */
  stallingSeats = 0;
  isParked = false;
  startedOnHeadroom = false;
  startedMs = 0;
  heldUntilMs = 0;
  chargedSeatMs = 0;
  /** What it has added to usages. */
  usedSeatMs = 0;

  constructor(
    /** Changes only while it waits, if the node is divided meanwhile. */
    public node: SchedulerNode,
    readonly work: Work,
  ) {
    super();
  }
}
