import type { RequestInfo } from '../../kube/request/request-info.ts';
import type { Payer } from '../../policy/tenant.ts';
import { accountOf, MemoryBudget } from '../../util/memory-budget.ts';
import type { Exchange } from '../../http/exchange.ts';
import type { Limits } from '../../http/limits.ts';
import { Parcel } from './parcel.ts';
import { Roll } from '../../util/roll.ts';

/** A response may always hold this much, so that it moves even when its budget is spent. */
const FLOOR_BYTES = 16 * 1024;
/** A watch or stream holds no seat, so running far ahead of its reader would free nothing. */
const LONG_RUNNING_CEILING_BYTES = 1024 * 1024;
/** Stalled responses also fill buffers that no budget sees, so their number is bounded too. */
const STALLED_PER_ACCOUNT = 256;
const STALLED_OVERALL = 1024;
const SWEEPS_PER_STALL = 30;

/** The memory of all responses that are ahead of their readers. Cuts those that have stalled. */
export class ResponseBuffers {
  readonly budget: MemoryBudget;
  readonly unsent = new Roll<ResponseBuffer>();
  private readonly sweeper: NodeJS.Timeout;

  constructor(limits: Limits) {
    this.budget = new MemoryBudget(limits.responseBudgetBytes);
    this.sweeper = setInterval(() => this.sweep(), limits.readerStallMs / SWEEPS_PER_STALL).unref();
  }

  stop(): void {
    clearInterval(this.sweeper);
  }

  private sweep(): void {
    const keptByAccount = new Map<string, number>();
    let keptOverall = 0;
    const oldestFirst = [...this.unsent].sort(
      (a, b) => b.sweepsWithoutProgress - a.sweepsWithoutProgress,
    );
    for (const response of oldestFirst) {
      if (++response.sweepsWithoutProgress < 2) continue;
      const account = accountOf(response.payer);
      const kept = keptByAccount.get(account) ?? 0;
      const isCrowded = kept >= STALLED_PER_ACCOUNT || keptOverall >= STALLED_OVERALL;
      // Someone may page through a log for as long as they like.
      const isOverdue =
        response.lifetime !== 'stream' && response.sweepsWithoutProgress > SWEEPS_PER_STALL;
      if (isOverdue || (isCrowded && !this.budget.hasRoom(response.payer, FLOOR_BYTES))) {
        response.exchange.cut();
      } else {
        keptByAccount.set(account, kept + 1);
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
  rollPosition = -1;
  sweepsWithoutProgress = 0;
  private parcels: Parcel[] = [];
  private heldBytes = 0;
  private isWriting = false;
  private isFlushDue = false;
  private isEnded = false;
  private isFull = false;

  constructor(
    private readonly all: ResponseBuffers,
    readonly exchange: Exchange,
    readonly payer: Payer,
    readonly lifetime: RequestInfo['lifetime'],
    private readonly source: { responseHasRoom(): void },
  ) {}

  /** After false, the source must stop until it hears `replyHasRoom`. */
  push(chunk: Buffer): boolean {
    if (this.heldBytes === 0) this.all.unsent.add(this);
    let parcel = this.parcels.at(-1);
    if (!parcel?.canTake(chunk)) this.parcels.push((parcel = new Parcel()));
    const costBytes = parcel.add(chunk);
    this.heldBytes += costBytes;
    this.all.budget.take(this.payer, costBytes);
    if (!this.isWriting && !this.isFlushDue) {
      this.isFlushDue = true;
      // A short response usually ends in this tick, and then nothing is left to flush.
      process.nextTick(ResponseBuffer.flushWhenDue, this);
    }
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
    this.parcels = [];
    this.giveBack(this.heldBytes);
  }

  private hasRoom(): boolean {
    if (this.heldBytes <= FLOOR_BYTES) return true;
    if (this.lifetime !== 'short' && this.heldBytes > LONG_RUNNING_CEILING_BYTES) return false;
    return this.all.budget.hasRoom(this.payer, 0);
  }

  private static readonly flushWhenDue = (response: ResponseBuffer): void => {
    response.isFlushDue = false;
    response.flush();
  };

  private flush(): void {
    if (this.isWriting || this.exchange.isClosed) return;
    const parcel = this.parcels.shift();
    if (this.isEnded && this.parcels.length === 0) {
      this.isWriting = true;
      this.exchange.end(parcel?.bytes());
    } else if (parcel !== undefined) {
      this.isWriting = true;
      this.exchange.write(parcel.bytes(), () => this.written(parcel));
    }
  }

  private written(parcel: Parcel): void {
    // A write that failed may still be reading its block.
    if (this.exchange.isClosed) return;
    parcel.release();
    this.isWriting = false;
    this.sweepsWithoutProgress = 0;
    this.giveBack(parcel.costBytes);
    this.flush();
    if (this.isFull && this.hasRoom()) {
      this.isFull = false;
      this.source.responseHasRoom();
    }
  }

  private giveBack(bytes: number): void {
    this.heldBytes -= bytes;
    this.all.budget.giveBack(this.payer, bytes);
    if (this.heldBytes === 0) this.all.unsent.delete(this);
  }
}
