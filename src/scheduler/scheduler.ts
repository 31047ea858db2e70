import { Headroom } from './headroom.ts';
import { Seats } from './seats.ts';
import { Shares } from './shares.ts';
import {
  QueuedRequest,
  SchedulerNode,
  type Ancestor,
  type NodeConfig,
  type RunningPlace,
  type SeatQuota,
} from './tree.ts';
import { Waiting } from './waiting.ts';
import type { ShedReason, Work } from './work.ts';

export interface SchedulerOptions {
  readonly limit: number;
  readonly maxQueued: number;
  /** The weight of a divided node's own requests beside its children. */
  readonly remainderShares: number;
  /** Random and secret: see `dealHand`. */
  readonly salt: number;
}

/** What the servers bear, and this scheduler's place among the replicas that share it. */
export interface Capacity {
  /** The seats of the whole group, which shares are measured against. */
  readonly groupLimit: number;
  /** Bounds, for each tenant, the requests in the server that tend to stall there. */
  readonly stallingSeats: number;
  /** Of a light request inside the server, and its time on the way there and back. */
  readonly slowdown: number;
  readonly transitMs: number;
  /** How many times longer a light request takes than it would in a server next door, under the limit. */
  readonly latencyMultiple: number;
  /** The shares of the top nodes that wait at other replicas. */
  readonly weightElsewhere: number;
  /** The part of the group's headroom that is used here. */
  readonly headroomPart: number;
}

/**
 * Decides which request starts when. A request starts while any seat is free, however wide it is, so a
 * wide request neither starves nor leaves seats idle; the limit is overdrawn by less than one width.
 */
export class Scheduler {
  /** When a sparse tenant or flow last met a full server. */
  sparseSeenMs = -Infinity;
  readonly seats = new Seats();
  readonly shares = new Shares(this.seats);
  private isDispatching = false;
  private readonly headroom = new Headroom(this.shares, this.seats);
  private readonly waiting: Waiting;

  constructor(private readonly options: SchedulerOptions) {
    this.waiting = new Waiting(this.shares, options.salt);
    this.setLimit(options.limit, 0);
  }

  get seatsInUse(): number {
    return this.seats.inUse;
  }

  /** With those on headroom and the exempt ones. */
  get allSeats(): number {
    return this.seats.all;
  }

  get queued(): number {
    return this.waiting.length;
  }

  /** Whether a higher limit would start something. */
  get isShortOfSeats(): boolean {
    return this.shares.order.first !== undefined;
  }

  setLimit(limit: number, nowMs: number): void {
    this.seats.limit = limit;
    this.shares.setCapacity(Math.max(limit, this.seats.groupLimit), nowMs);
    this.dispatch(nowMs);
  }

  /** Call `setLimit` after it. */
  setCapacity(capacity: Capacity): void {
    const { seats } = this;
    seats.groupLimit = capacity.groupLimit;
    seats.latencyMultiple = capacity.latencyMultiple;
    seats.slowdown = capacity.slowdown;
    seats.transitMs = capacity.transitMs;
    seats.headroomPart = capacity.headroomPart;
    this.shares.weightElsewhere = capacity.weightElsewhere;
    this.waiting.setMaxStallingSeats(capacity.stallingSeats);
  }

  /** What waits keeps its place. Call `dispatch` after the last change. */
  configure(node: SchedulerNode, config: NodeConfig, maxSeats: number): void {
    this.shares.configure(node, config);
    node.queues.reshard(config);
    node.children?.remainder.queues.reshard(config);
    node.quota.limit = maxSeats;
    this.waiting.unblock(node.quota);
    this.waiting.refreshStalledFifos(node);
  }

  /** A child has a part of its parent's share. It is forgotten once nothing refers to it. */
  addChild(parent: SchedulerNode, config: NodeConfig, quota: SeatQuota): SchedulerNode {
    if (parent.children === undefined) this.waiting.divide(parent, this.options.remainderShares);
    for (let above: Ancestor = parent; above; above = above.parent)
      above.hasGuests ||= !quota.isWithin(above.quota);
    this.waiting.unblock(parent.quota);
    return new SchedulerNode(config, quota, parent);
  }

  /** Whether the request is light, and its tenant's light requests use well under its share. */
  isSparse({ node, work }: QueuedRequest, nowMs: number): boolean {
    return work.kind !== 'heavy' && this.headroom.isSparse(node.top, work, nowMs);
  }

  submit(request: QueuedRequest, nowMs: number): void {
    this.waiting.route(request);
    const place = this.placeOnArrival(request, nowMs);
    if (place !== undefined) this.start(request, place, nowMs);
    else {
      this.waiting.add(request);
      this.startSparseBacklog(request.node, nowMs);
    }
    if (this.queued > this.options.maxQueued)
      this.shed(this.waiting.requestToShed(request, undefined), 'proxy-full');
    this.dispatch(nowMs);
  }

  /** A record through which `chargeUnseated` bills the node for work that runs under another. */
  standIn(node: SchedulerNode, work: Work): QueuedRequest {
    const request = new QueuedRequest(node, work);
    this.waiting.route(request);
    return request;
  }

  /** Sheds one request for `arriving`, with which too many wait under its quota in `node`. */
  shedOverflow(arriving: QueuedRequest, node: SchedulerNode, nowMs: number): void {
    const chosen = this.waiting.requestToShed(arriving, node);
    const { quota } = node;
    this.shed(chosen.node.quota.isWithin(quota) ? chosen : arriving, 'queue-full');
    this.dispatch(nowMs);
  }

  shedExpired(nowMs: number): void {
    for (const request of this.waiting.expired(nowMs)) this.shed(request, 'time-out');
    this.dispatch(nowMs);
  }

  /** The one exit, from any place. A request that has run is charged `costSeatMs` in all. */
  finish(request: QueuedRequest, costSeatMs: number, nowMs: number): void {
    if (request.place === 'done') return;
    if (request.place === 'waiting') this.waiting.remove(request);
    else if (request.place !== 'new') {
      this.shares.settle(request, costSeatMs, nowMs);
      this.seats.vacate(request);
      this.waiting.setStallingSeats(request, 0);
    }
    request.place = 'done';
    this.waiting.unblock(request.node.quota);
    this.dispatch(nowMs);
  }

  /** A running request has turned out bigger than its estimate: it takes seats under the limit. */
  widen(request: QueuedRequest, seats: number, nowMs: number): void {
    if (seats <= request.seats || request.isParked) return;
    this.shares.noteHeld(request, nowMs);
    this.seats.vacate(request);
    this.seats.occupy(request, request.place === 'unseated' ? 'unseated' : 'seated', seats);
  }

  /** Frees the seats of a request that waits in the server without working, if the caps allow. */
  park(request: QueuedRequest, nowMs: number): boolean {
    if (request.place !== 'seated' && request.place !== 'headroom') return false;
    if (!this.seats.hasParkingFor(request)) return false;
    this.shares.noteHeld(request, nowMs);
    this.seats.park(request);
    this.waiting.setStallingSeats(request, request.work.stallingSeats);
    this.dispatch(nowMs);
    return true;
  }

  dispatch(nowMs: number): void {
    // A request may finish inside `started`; the loop that is running then picks up its seats.
    if (this.isDispatching) return;
    this.isDispatching = true;
    try {
      while (this.dispatchNext(nowMs));
    } finally {
      this.isDispatching = false;
    }
  }

  private dispatchNext(nowMs: number): boolean {
    const { shares, waiting } = this;
    const request = (shares.exemptOrder.first ?? shares.order.first)?.nextRequest;
    if (request === undefined) return false;
    const { node } = request;
    if (waiting.mustStandAside(request)) {
      waiting.remove(request);
      waiting.add(request);
      return true;
    }
    const quota = node.quota.inTheWayOf(request.work.width);
    if (quota !== undefined) {
      waiting.block(node, quota);
      return true;
    }
    const place = this.placeInTurn(request, nowMs);
    if (place === undefined) return false;
    waiting.remove(request);
    this.start(request, place, nowMs);
    return true;
  }

  /** A sparse tenant that had to wait once does not stay behind for as long as it keeps sending. */
  private startSparseBacklog(node: SchedulerNode, nowMs: number): void {
    for (let request = node.nextRequest; request; request = node.nextRequest) {
      const isHeld =
        this.waiting.mustStandAside(request) || node.quota.inTheWayOf(request.work.width);
      if (isHeld || !this.headroom.mayOvertake(request, nowMs)) return;
      this.waiting.remove(request);
      this.start(request, 'headroom', nowMs);
    }
  }

  private placeInTurn(request: QueuedRequest, nowMs: number): RunningPlace | undefined {
    if (request.node.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.seats.limit) return 'seated';
    return this.headroom.mayLeaveQueue(request, nowMs) ? 'headroom' : undefined;
  }

  private placeOnArrival(request: QueuedRequest, nowMs: number): RunningPlace | undefined {
    const { node, work } = request;
    if (this.waiting.mustStandAside(request) || node.quota.inTheWayOf(work.width)) return undefined;
    if (node.top.isExempt) return 'unseated';
    if (this.seats.inUse < this.seats.limit && !this.isShortOfSeats) return 'seated';
    if (!this.headroom.arrivesSparse(request, nowMs)) return undefined;
    // The start of a lone tenant's burst is sparse too, but has nobody to be protected from.
    const { seats, queued, lightQueued } = node.top;
    const isAlone =
      seats === this.seats.all && queued === lightQueued && this.isSparse(request, nowMs);
    if (!isAlone) this.sparseSeenMs = nowMs;
    return this.headroom.hasRoomFor(request, nowMs) ? 'headroom' : undefined;
  }

  private start(request: QueuedRequest, place: RunningPlace, nowMs: number): void {
    const { work, flowUsage } = request;
    if (place === 'headroom') this.shares.advanceUncontested(request, this.queued);
    else {
      this.shares.advance(request);
      if (flowUsage !== undefined) request.node.queues.noteFlowServed(flowUsage.seats(nowMs));
    }
    request.startedOnHeadroom = place === 'headroom';
    request.startedMs = request.heldUntilMs = nowMs;
    this.seats.occupy(request, place, work.width);
    this.shares.chargeInAll(request, work.expectedSeatMs);
    this.waiting.setStallingSeats(request, work.stallingSeats);
    work.started(nowMs);
  }

  private shed(request: QueuedRequest, reason: ShedReason): void {
    if (request.place !== 'waiting') return;
    this.waiting.remove(request);
    this.waiting.unblock(request.node.quota);
    request.place = 'done';
    request.work.shed(reason);
  }
}
