import type { SchedulerNode } from './node.ts';
import type { Fifo } from './queuing/fifo.ts';
import type { Usage } from './usage.ts';

/** Each kind waits in FIFOs of its own. Reads and writes are light. */
export type WorkKind = 'read' | 'write' | 'heavy';

export type ShedReason = 'queue-full' | 'proxy-full' | 'time-out';

/** A request, as far as the scheduler cares. */
export interface Work {
  readonly flow: string;
  readonly kind: WorkKind;
  readonly deadlineMs: number;
  /** The rest are estimates, read again when the request starts, as they may improve while it waits. */
  readonly width: number;
  readonly expectedSeatMs: number;
  /** Only a light request may. */
  readonly mayUseHeadroom: boolean;
  /** What it adds to its tenant's stalling seats: 0 unless it may well stall in the server. */
  readonly stallingSeats: number;
  started(nowMs: number): void;
  /** It has held its seats for so much more. */
  held(seatMs: number): void;
  shed(reason: ShedReason): void;
}

/**
 * `seated` counts against the limit and `headroom` sits above it. `unseated` is an exempt or a
 * parked request: in the server, but in nobody's way.
 */
export type Place = 'new' | 'waiting' | 'seated' | 'headroom' | 'unseated' | 'done';

export type RunningPlace = Exclude<Place, 'new' | 'waiting' | 'done'>;

/** The scheduler's record of one request. Only the scheduler writes to it. */
export class QueuedRequest {
  place: Place = 'new';
  fifo: Fifo | undefined;
  /** Its flow's usage, if it is light. */
  flowUsage: Usage | undefined;
  previous: QueuedRequest | undefined;
  next: QueuedRequest | undefined;
  /** What it adds to its FIFO's waiting work. */
  waitingSeatMs = 0;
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
  ) {}
}
