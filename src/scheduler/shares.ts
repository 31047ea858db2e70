import { VirtualTimeQueue } from './queuing/virtual-time-queue.ts';
import type { Seats } from './seats.ts';
import type { Ancestor, NodeConfig, QueuedRequest, SchedulerNode } from './tree.ts';
import { MEMORY_MS, Usage } from './usage.ts';

/** A node that was idle is ahead by this long a use of its share, so that many add up to little. */
const CREDIT_MS = 400;
/** Charges that hold no seat leave a node behind by at most this long a use of all seats. */
const MAX_UNSEATED_DEBT_MS = 2000;
/** What light requests take beyond their estimate leaves a tenant behind by so long a use of its share. */
const MAX_OVERRUN_DEBT = { ms: 1000, leastSeatMs: 50 };
/** Any server has this many. */
export const LEAST_WORKERS = 2;

/**
 * What each node is owed and has been charged. Every level has a fair order of its own, and a request is
 * charged at each, so children only divide what their top node wins.
 */
export class Shares {
  /** The work that a full server does, which credit, debt and shares are measured against. */
  capacitySeats = 0;
  weightElsewhere = 0;
  readonly order = new VirtualTimeQueue<SchedulerNode>();
  /** Exempt nodes wait only at their own quotas, and never for a turn among the others. */
  readonly exemptOrder = new VirtualTimeQueue<SchedulerNode>();
  private readonly work = new Usage();
  private readonly workers = new Usage();
  private readonly held = new Usage();

  constructor(private readonly seats: Seats) {}

  /** Seats also wait, on the wire and in a busy server, so a limit is worth less than its number. */
  setCapacity(limit: number, nowMs: number): void {
    const heldSeats = this.held.seats(nowMs);
    const workPerSeat = heldSeats > 0 ? Math.min(1, this.work.seats(nowMs) / heldSeats) : 1;
    this.capacitySeats = Math.max(limit, heldSeats) * workPerSeat;
  }

  /** The work of all nodes lately, with each request as one seat. */
  busyWorkers(nowMs: number): number {
    return this.workers.seats(nowMs);
  }

  /** The part of all seats that the node would get if it competed with those that wait. */
  owedPart(from: SchedulerNode): number {
    let part = 1;
    for (let node: Ancestor = from; node; node = node.parent) {
      const { weight, position, parent } = node;
      const absentWeight = (position < 0 ? weight : 0) + (parent ? 0 : this.weightElsewhere);
      part *= weight / (this.orderOf(node).waitingWeight + absentWeight);
    }
    return part;
  }

  /** The work that the node is owed. */
  seatsOf(node: SchedulerNode): number {
    return Math.max(LEAST_WORKERS, this.capacitySeats) * this.owedPart(node);
  }

  configure(node: SchedulerNode, { shares, isExempt }: NodeConfig): void {
    if (isExempt !== node.isExempt && node.parent === undefined) {
      this.orderOf(node).leave(node);
      node.isExempt = isExempt;
      this.orderOf(node).adopt(node);
    }
    this.orderOf(node).reweigh(node, shares);
    this.refresh(node);
  }

  /** Keeps the invariant: a node is in the fair order of its level exactly while it is ready. */
  refresh(from: SchedulerNode): void {
    for (let node: Ancestor = from; node; node = node.parent) {
      if (!node.isReady) this.orderOf(node).leave(node);
      else if (node.position < 0) this.orderOf(node).join(node, this.creditSeatMs(node));
    }
  }

  clampToVirtualTime(from: SchedulerNode): void {
    for (let node: Ancestor = from; node; node = node.parent) {
      if (node.position < 0) this.orderOf(node).clampToVirtualTime(node, this.creditSeatMs(node));
    }
  }

  advance({ node: from, fifo }: QueuedRequest): void {
    if (fifo !== undefined) from.queues.advance(fifo);
    for (let node: Ancestor = from; node; node = node.parent) this.orderOf(node).advance(node);
  }

  /** A request that starts out of turn runs up a debt only at the levels where someone else waits. */
  advanceUncontested({ node: from, fifo }: QueuedRequest, queuedOverall: number): void {
    if (fifo !== undefined && from.queued === 0) from.queues.advance(fifo);
    for (let node: Ancestor = from; node; node = node.parent) {
      if (node.queued === (node.parent?.queued ?? queuedOverall)) this.orderOf(node).advance(node);
    }
  }

  /** Makes this what the request has been charged in all, which may be a refund. */
  chargeInAll(request: QueuedRequest, seatMs: number): void {
    this.charge(request, seatMs - request.chargedSeatMs);
  }

  /** Charges a running request for the work that it has caused beyond its estimate. */
  chargeOverrun(request: QueuedRequest, workSeatMs: number, nowMs: number): void {
    this.noteHeld(request, nowMs);
    if (workSeatMs > request.chargedSeatMs) this.revise(request, workSeatMs);
  }

  /** Usage grows as work is done. Charges come in lumps, ahead of the work, and are refunded. */
  noteHeld(request: QueuedRequest, nowMs: number): void {
    const { seats, heldUntilMs } = request;
    request.heldUntilMs = nowMs;
    request.work.held(seats * (nowMs - heldUntilMs));
    if (request.isParked) return;
    this.held.add(seats * (nowMs - heldUntilMs), nowMs);
    const insideMs = nowMs - Math.max(heldUntilMs, request.startedMs + this.seats.transitMs);
    if (insideMs > 0) this.use(request, (seats * insideMs) / this.seats.slowdownOf(seats), nowMs);
  }

  /** The request has ended, at this cost in all. */
  settle(request: QueuedRequest, costSeatMs: number, nowMs: number): void {
    this.noteHeld(request, nowMs);
    this.revise(request, costSeatMs);
    // What a slow request added has mostly faded, and cannot be taken back.
    if (nowMs - request.startedMs < MEMORY_MS)
      this.use(request, costSeatMs - request.usedSeatMs, nowMs);
  }

  /** A light request that is suddenly slow has more likely waited than worked. If its like stay so, their estimate follows. */
  private revise(request: QueuedRequest, seatMs: number): void {
    const { top } = request.node;
    let changeSeatMs = seatMs - request.chargedSeatMs;
    if (changeSeatMs > 0 && request.seats === 1) {
      const maxDebtSeatMs = Math.max(
        this.seatsOf(top) * MAX_OVERRUN_DEBT.ms,
        MAX_OVERRUN_DEBT.leastSeatMs,
      );
      const roomSeatMs = maxDebtSeatMs - this.orderOf(top).debtSeatMs(top);
      changeSeatMs = Math.min(changeSeatMs, Math.max(0, roomSeatMs));
    }
    this.charge(request, changeSeatMs);
  }

  private use(request: QueuedRequest, seatMs: number, nowMs: number): void {
    const { seats, flowUsage, startedOnHeadroom } = request;
    request.usedSeatMs += seatMs;
    this.work.add(seatMs, nowMs);
    this.workers.add(seatMs / seats, nowMs);
    flowUsage?.add(seatMs, nowMs);
    for (let node: Ancestor = request.node; node; node = node.parent) {
      if (flowUsage !== undefined) node.lightUsage.add(seatMs, nowMs);
      if (startedOnHeadroom) node.headroomUsage.add(seatMs, nowMs);
    }
  }

  /** Charges a request that has given up its seats, such as a watch for its events. */
  chargeUnseated(request: QueuedRequest, seatMs: number): void {
    const { node: from, fifo } = request;
    const maxDebtSeatMs = Math.max(LEAST_WORKERS, this.capacitySeats) * MAX_UNSEATED_DEBT_MS;
    if (fifo !== undefined && from.queues.debtSeatMs(fifo) < maxDebtSeatMs)
      from.queues.charge(fifo, seatMs);
    for (let node: Ancestor = from; node; node = node.parent) {
      const order = this.orderOf(node);
      if (order.debtSeatMs(node) < maxDebtSeatMs) order.charge(node, seatMs);
    }
  }

  /** A negative amount is a refund. */
  private charge(request: QueuedRequest, seatMs: number): void {
    const { fifo } = request;
    if (fifo === undefined || seatMs === 0) return;
    request.chargedSeatMs += seatMs;
    request.node.queues.charge(fifo, seatMs);
    for (let node: Ancestor = request.node; node; node = node.parent)
      this.orderOf(node).charge(node, seatMs);
  }

  private creditSeatMs(node: SchedulerNode): number {
    return this.seatsOf(node) * CREDIT_MS;
  }

  private orderOf({ parent, isExempt }: SchedulerNode): VirtualTimeQueue<SchedulerNode> {
    return parent?.children?.order ?? (isExempt ? this.exemptOrder : this.order);
  }
}
