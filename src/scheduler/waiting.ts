import { Backlog } from './backlog.ts';
import type { Shares } from './shares.ts';
import {
  Children,
  SchedulerNode,
  type Ancestor,
  type NodeConfig,
  type QueuedRequest,
  type SeatQuota,
} from './tree.ts';

/** The requests that wait: where each stands, what holds it back, and which has to go when they are too many. */
export class Waiting {
  length = 0;
  private maxStallingSeats = Infinity;
  private earliestDeadlineMs = Infinity;
  private readonly backlog = new Backlog<SchedulerNode>();

  constructor(
    private readonly shares: Shares,
    private readonly salt: number,
  ) {}

  /** Gives the request its undivided node and its FIFO, whether it is going to wait or not. */
  route(request: QueuedRequest): void {
    const { work } = request;
    request.node = request.node.children?.remainder ?? request.node;
    const { queues } = request.node;
    const flow = queues.flowNamed(work.flow, this.salt);
    request.fifo = queues.fifoFor(flow, work.kind);
    if (work.kind !== 'heavy')
      request.flowUsage = work.kind === 'read' ? flow.readUsage : flow.writeUsage;
    this.shares.clampToVirtualTime(request.node);
  }

  add(request: QueuedRequest): void {
    const { node, work } = request;
    const { queues } = node;
    const fifo = this.mustStandAside(request)
      ? queues.fifoFor(queues.flowNamed(work.flow, this.salt), 'stalled')
      : request.fifo;
    if (fifo === undefined) throw new Error('a request is routed before it waits');
    request.place = 'waiting';
    request.waitingSeatMs = work.expectedSeatMs;
    queues.openStalledFifos(this.hasRoomToStall(node.top));
    queues.enqueue(request, fifo);
    this.count(request, 1);
    this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, work.deadlineMs);
    // It may now be the node's next request, and fit where the one that was blocked does not.
    if (fifo.length === 1) this.unblock(node.quota);
  }

  remove(request: QueuedRequest): void {
    request.node.queues.dequeue(request);
    this.count(request, -1);
  }

  /** What waits in the node moves to a first child, which stands for its own callers from now on. */
  divide(node: SchedulerNode, shares: number): void {
    const requests: QueuedRequest[] = [];
    node.collectRequests(requests);
    for (const request of requests) this.remove(request);
    const config: NodeConfig = { ...node.queues.sharding, shares, isExempt: false };
    node.children = new Children(new SchedulerNode(config, node.quota, node));
    for (const request of requests) {
      this.route(request);
      this.add(request);
    }
  }

  /** Takes the node out of the fair order, and with it as much above as the quota covers wholly. */
  block(from: SchedulerNode, quota: SeatQuota): void {
    let node = from;
    while (node.parent?.hasGuests === false && node.parent.quota.isWithin(quota))
      node = node.parent;
    node.isBlocked = true;
    (quota.blocked ??= []).push(node);
    this.shares.refresh(node);
  }

  /** All that were blocked compete again, so that the fair order decides who gets the room. */
  unblock(quota: SeatQuota): void {
    if (quota.outer !== undefined) this.unblock(quota.outer);
    const { blocked } = quota;
    if (blocked === undefined) return;
    quota.blocked = undefined;
    for (const node of blocked) {
      node.isBlocked = false;
      this.shares.refresh(node);
    }
  }

  /** Whether the request belongs in a stalled FIFO, and is not in one yet. */
  mustStandAside({ node, work, fifo }: QueuedRequest): boolean {
    return !this.hasRoomToStall(node.top) && fifo?.kind !== 'stalled' && work.stallingSeats > 0;
  }

  setMaxStallingSeats(seats: number): void {
    if (seats === this.maxStallingSeats) return;
    this.maxStallingSeats = seats;
    for (const top of this.backlog.nodes) this.refreshStalledFifos(top);
  }

  setStallingSeats(request: QueuedRequest, seats: number): void {
    if (seats === request.stallingSeats) return;
    const { top } = request.node;
    const hadRoom = this.hasRoomToStall(top);
    top.stallingSeats += seats - request.stallingSeats;
    request.stallingSeats = seats;
    if (hadRoom !== this.hasRoomToStall(top)) this.refreshStalledFifos(top);
  }

  refreshStalledFifos(node: SchedulerNode): void {
    for (const child of node.children?.backlog.nodes ?? []) this.refreshStalledFifos(child);
    node.queues.openStalledFifos(this.hasRoomToStall(node.top));
    this.shares.refresh(node);
  }

  expired(nowMs: number): QueuedRequest[] {
    if (nowMs < this.earliestDeadlineMs) return [];
    const requests: QueuedRequest[] = [];
    for (const top of this.backlog.nodes) top.collectRequests(requests);
    this.earliestDeadlineMs = Infinity;
    for (const { work } of requests) {
      if (work.deadlineMs > nowMs)
        this.earliestDeadlineMs = Math.min(this.earliestDeadlineMs, work.deadlineMs);
    }
    return requests.filter(({ work }) => work.deadlineMs <= nowMs);
  }

  /**
   * The newest request in the fullest FIFO of whoever has most queued for its shares, level by level, in
   * `within` or else overall. It is `arriving` if that one's FIFO is as full.
   */
  requestToShed(arriving: QueuedRequest, within: SchedulerNode | undefined): QueuedRequest {
    let node = within ?? this.backlog.nodeToShed(arriving.node.top);
    while (node?.children !== undefined)
      node = node.children.backlog.nodeToShed(childOf(node, arriving));
    const fullest = node?.queues.fullestFifo();
    const isAsFull =
      arriving.fifo?.length === fullest?.length || arriving.work.flow === fullest?.tail?.work.flow;
    return arriving.node === node && isAsFull ? arriving : (fullest?.tail ?? arriving);
  }

  private hasRoomToStall(top: SchedulerNode): boolean {
    return top.stallingSeats < this.maxStallingSeats || top.isExempt;
  }

  private count({ node: from, work }: QueuedRequest, change: 1 | -1): void {
    this.length += change;
    for (let node: Ancestor = from; node; node = node.parent) {
      const backlog = node.parent?.children?.backlog ?? this.backlog;
      if (node.queued === 0) backlog.add(node);
      node.queued += change;
      if (node.queued === 0) backlog.remove(node);
      if (work.kind !== 'heavy') node.lightQueued += change;
    }
    this.shares.refresh(from);
  }
}

/** The direct child of `divided` under which the request waits, if any. */
function childOf(divided: SchedulerNode, request: QueuedRequest): SchedulerNode | undefined {
  let node: Ancestor = request.node;
  while (node !== undefined && node.parent !== divided) node = node.parent;
  return node;
}
