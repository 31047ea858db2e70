import type { Limits } from '../../http/limits.ts';
import { isFollowed } from '../../kube/request/request-info.ts';
import { MemoryBudget, type Holders } from '../../util/memory-budget.ts';
import type { ClassifiedRequest } from '../request-context.ts';
import { holdersOf } from './holders.ts';

/** A response may always hold this much, so that it moves even when its budget is spent. */
const FLOOR_BYTES = 16 * 1024;
/** A watch or stream holds no seat, so running far ahead of its reader would free nothing. */
const MAX_LONG_RUNNING_BYTES = 1024 * 1024;
/** Small enough to show a slow reader's progress. */
const MAX_WRITE_BYTES = 256 * 1024;
/** What a chunk costs beyond its bytes, so that tiny chunks cannot hide from the budget. */
const CHUNK_OVERHEAD_BYTES = 256;
/** Stalled responses also fill buffers that no budget sees, so their number is bounded too. */
const STALLED_PER_HOLDER = 256;
const STALLED_OVERALL = 1024;
const SWEEPS_PER_STALL = 30;

/** The memory of all responses that are ahead of their readers. Where it runs short, the stalled ones are aborted. */
export class ResponseBuffers {
  readonly budget: MemoryBudget;
  readonly unsent = new Set<ResponseBuffer>();
  private readonly sweeper: NodeJS.Timeout;

  constructor(
    limits: Limits,
    private readonly watchWindow: { readonly isNarrow: boolean },
  ) {
    this.budget = new MemoryBudget(limits.responseBudgetBytes);
    this.sweeper = setInterval(() => this.sweep(), limits.readerStallMs / SWEEPS_PER_STALL).unref();
  }

  stop(): void {
    clearInterval(this.sweeper);
  }

  private holderOfMostPaused(): string | undefined {
    const counts = new Map<string, number>();
    for (const { holders, holdsWindow } of this.unsent)
      if (holdsWindow) counts.set(holders.join(), (counts.get(holders.join()) ?? 0) + 1);
    return [...counts].sort(([, a], [, b]) => b - a)[0]?.[0];
  }

  private sweep(): void {
    const keptByHolder = new Map<string, number>();
    let keptOverall = 0;
    let windowFiller = this.watchWindow.isNarrow ? this.holderOfMostPaused() : undefined;
    for (const buffer of [...this.unsent].sort((a, b) => b.idleSweeps - a.idleSweeps)) {
      if (++buffer.idleSweeps < 2) continue;
      const { holders, request } = buffer;
      const kept = keptByHolder.get(holders.join()) ?? 0;
      const isCrowded = kept >= STALLED_PER_HOLDER || keptOverall >= STALLED_OVERALL;
      const isMemoryShort = !this.budget.hasRoom(holders, FLOOR_BYTES);
      // The kernel's buffers can hide a slow reader's progress for minutes, so time alone proves nothing.
      const isOverdue = buffer.idleSweeps > SWEEPS_PER_STALL;
      const fillsWindow = isOverdue && buffer.holdsWindow && holders.join() === windowFiller;
      // Someone may page through a log for as long as they like.
      const mayExpire = isOverdue && request.info.lifetime !== 'stream';
      if (
        fillsWindow ||
        (mayExpire && (isCrowded || isMemoryShort)) ||
        (isCrowded && isMemoryShort)
      ) {
        if (fillsWindow) windowFiller = undefined;
        buffer.discard();
        request.exchange.abort();
      } else {
        keptByHolder.set(holders.join(), kept + 1);
        keptOverall++;
      }
    }
  }
}

/**
 * One response's body on its way to the client. The server sends a large list as a thousand small
 * chunks; all that arrive together, or during the write before, leave as one write.
 */
export class ResponseBuffer {
  /** Since the client last took anything. */
  idleSweeps = 0;
  readonly holders: Holders;
  private chunks: Buffer[] = [];
  private heldBytes = 0;
  private isWriting = false;
  private isEnded = false;
  private isFull = false;

  constructor(
    private readonly all: ResponseBuffers,
    readonly request: Pick<ClassifiedRequest, 'exchange' | 'payer' | 'info'>,
    private readonly onRoom: () => void,
  ) {
    this.holders = holdersOf(request.payer);
  }

  /** Its source is paused, and the server fills its flow-control window. */
  get holdsWindow(): boolean {
    return this.isFull && isFollowed(this.request.info);
  }

  /** After false, the source must stop until `onRoom` is called. */
  push(chunk: Buffer): boolean {
    // A short response usually ends in this turn of the event loop, and then nothing is left to flush.
    if (this.chunks.push(chunk) === 1 && !this.isWriting) setImmediate(() => this.flush());
    this.hold(chunk.length + CHUNK_OVERHEAD_BYTES);
    // What was already on its way still comes, maybe when there is room again. Only `written` wakes.
    this.isFull ||= !this.hasRoom();
    return !this.isFull;
  }

  end(): void {
    this.isEnded = true;
    this.flush();
  }

  /** Call when the exchange closes, whether or not everything was sent. */
  discard(): void {
    this.chunks = [];
    this.hold(-this.heldBytes);
  }

  private hasRoom(): boolean {
    if (this.heldBytes <= FLOOR_BYTES) return true;
    if (this.request.info.lifetime !== 'short' && this.heldBytes > MAX_LONG_RUNNING_BYTES)
      return false;
    return this.all.budget.hasRoom(this.holders, 0);
  }

  private flush(): void {
    const { chunks } = this;
    const { exchange } = this.request;
    if (this.isWriting || exchange.isClosed || (chunks.length === 0 && !this.isEnded)) return;
    this.isWriting = true;
    let length = 0;
    const last = chunks.findIndex((chunk) => (length += chunk.length) >= MAX_WRITE_BYTES);
    const batch = chunks.splice(0, last + 1 || chunks.length);
    const bytes = batch.length > 1 ? Buffer.concat(batch, length) : batch[0];
    const heldBytes = length + batch.length * CHUNK_OVERHEAD_BYTES;
    if (bytes === undefined || (this.isEnded && chunks.length === 0)) exchange.end(bytes);
    else exchange.write(bytes, () => this.written(heldBytes));
  }

  private written(heldBytes: number): void {
    if (this.request.exchange.isClosed) return;
    this.isWriting = false;
    this.idleSweeps = 0;
    this.hold(-heldBytes);
    this.flush();
    if (!this.isFull || !this.hasRoom()) return;
    this.isFull = false;
    this.onRoom();
  }

  private hold(bytes: number): void {
    this.heldBytes += bytes;
    this.all.budget.take(this.holders, bytes);
    if (this.heldBytes > 0) this.all.unsent.add(this);
    else this.all.unsent.delete(this);
  }
}
