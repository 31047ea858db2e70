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
