import { LEAST_HEADROOM_REQUESTS, type Seats } from './seats.ts';
import { LEAST_WORKERS, type Shares } from './shares.ts';
import type { Ancestor, QueuedRequest, SchedulerNode } from './tree.ts';
import { MEMORY_MS } from './usage.ts';
import type { Work } from './work.ts';

/** The part of its share below which a node is sparse. */
const SPARSE_PART_OF_SHARE = 0.5;
const UNDER_PART_OF_SHARE = 0.8;
/** The part of a typical flow's usage below which a flow is sparse among its node's others. */
const SPARSE_PART_OF_TYPICAL_FLOW = 1 / 3;

/**
 * Says which light requests may start at once, above the limit: those of a sparse tenant, and those of a
 * sparse child or flow within a budget of every node above. So a thousand identities gain nothing.
 */
export class Headroom {
  constructor(
    private readonly shares: Shares,
    private readonly seats: Seats,
  ) {}

  isSparse(node: SchedulerNode, work: Work, nowMs: number): boolean {
    return this.isUnder(node, SPARSE_PART_OF_SHARE, work, nowMs);
  }

  hasRoomFor({ node: { top }, work }: QueuedRequest, nowMs: number): boolean {
    return this.seats.hasHeadroomFor(top, this.isUnder(top, UNDER_PART_OF_SHARE, work, nowMs));
  }

  arrivesSparse(request: QueuedRequest, nowMs: number): boolean {
    if (!request.work.mayUseHeadroom) return false;
    for (let node: Ancestor = request.node; node; node = node.parent) {
      if (node.lightQueued > 0) break;
      if (this.isSparse(node, request.work, nowMs) && this.hasBudget(node.parent, nowMs))
        return true;
    }
    return request.fifo?.length === 0 && this.isFlowSparse(request, nowMs);
  }

  /**
   * For the request that is first in the fair order, which can take nothing that it is not owed. A sparse
   * caller's burst then drains through headroom, and not behind a heavy or a stalled request.
   */
  mayLeaveQueue(request: QueuedRequest, nowMs: number): boolean {
    if (!request.work.mayUseHeadroom || !this.hasRoomFor(request, nowMs)) return false;
    for (let node: Ancestor = request.node; node; node = node.parent) {
      const isUnderShare = this.isUnder(node, UNDER_PART_OF_SHARE, request.work, nowMs);
      if (isUnderShare && this.hasBudget(node.parent, nowMs)) return true;
    }
    return this.isFlowSparse(request, nowMs);
  }

  /** For a request that is not first in the fair order. */
  mayOvertake({ node: { top }, work }: QueuedRequest, nowMs: number): boolean {
    return (
      work.mayUseHeadroom && this.isSparse(top, work, nowMs) && this.seats.hasHeadroomFor(top, true)
    );
  }

  private isUnder(node: SchedulerNode, partOfShare: number, work: Work, nowMs: number): boolean {
    const used = node.lightUsage.seats(nowMs) + seatsFor(work);
    const wanted = used + node.queued * seatsFor(work);
    const part = this.shares.owedPart(node) * partOfShare;
    // However little the others get just now, as under outside load.
    const isSmall = wanted < LEAST_WORKERS * Math.min(part, 1 / 4);
    const mayWait = this.seats.limit > 0 ? node.top.headroomRequests : LEAST_HEADROOM_REQUESTS;
    if (isSmall && node.queued <= mayWait + 1) return true;
    // Whoever keeps most of the workers busy waits behind itself, and headroom is not for that.
    const bound = Math.min(this.shares.busyWorkers(nowMs) / 2, this.shares.capacitySeats * part);
    // While no seat is open, a flood uses little too. Its backlog tells it apart.
    return (this.seats.limit > 0 ? used : wanted) < bound;
  }

  private isFlowSparse({ node, flowUsage, work }: QueuedRequest, nowMs: number): boolean {
    const bound = node.queues.typicalFlowSeats * SPARSE_PART_OF_TYPICAL_FLOW;
    return (
      flowUsage !== undefined &&
      flowUsage.seats(nowMs) + seatsFor(work) < bound &&
      this.hasBudget(node, nowMs)
    );
  }

  private hasBudget(from: Ancestor, nowMs: number): boolean {
    for (let node = from; node; node = node.parent) {
      if (node.headroomUsage.seats(nowMs) >= this.shares.seatsOf(node) * SPARSE_PART_OF_SHARE)
        return false;
    }
    return true;
  }
}

/** What the request will add to a usage. Without it, whoever sends slow requests rarely would look idle. */
function seatsFor(work: Work): number {
  return work.expectedSeatMs / MEMORY_MS;
}
