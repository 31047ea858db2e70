import { PassThrough, type Readable } from 'node:stream';
import type { Rejection } from '../../kube/status.ts';
import type { Payer } from '../../policy/tenant.ts';
import { accountOf, MemoryBudget } from '../../util/memory-budget.ts';
import { jitteredRetrySeconds, type Exchange } from '../../http/exchange.ts';
import type { Limits } from '../../http/limits.ts';

/** A head of this size is covered by the limit on queued requests. */
const ORDINARY_HEAD_BYTES = 8 * 1024;
/** What a connection takes in of a body that nobody reads yet: one HTTP/2 window. */
export const UNREAD_BODY_BYTES = 64 * 1024;
const EMPTY = Buffer.alloc(0);

export interface UploadListener {
  received(body: Buffer): void;
  refused(rejection: Rejection): void;
}

interface Upload {
  readonly exchange: Exchange;
  readonly payer: Payer;
  readonly headBytes: number;
  readonly bodyLength: number | undefined;
  readonly listener: UploadListener;
  phase: 'waiting' | 'reserved' | 'released';
  /** Held in the waiting room or in the budget, according to the phase. */
  heldBytes: number;
  deadline: NodeJS.Timeout | undefined;
}

/**
 * Reads request bodies into memory before they take a seat, so that a slow sender holds none. A
 * body's whole length is reserved first: half-read bodies that wait for each other would deadlock.
 */
export class Uploads {
  private readonly budget: MemoryBudget;
  private readonly waitingRoom: MemoryBudget;
  private readonly waitingByAccount = new Map<string, Set<Upload>>();
  private isLettingIn = false;
  private hasNewRoom = false;

  constructor(private readonly limits: Limits) {
    this.budget = new MemoryBudget(limits.uploadBudgetBytes);
    this.waitingRoom = new MemoryBudget(limits.waitingUploadBudgetBytes);
  }

  /** Returns what gives the memory back, in any phase, if the request needs any. */
  receive(
    exchange: Exchange,
    payer: Payer,
    headBytes: number,
    bodyLength: number | undefined,
    listener: UploadListener,
  ): (() => void) | undefined {
    if (bodyLength === 0 && headBytes <= ORDINARY_HEAD_BYTES) {
      listener.received(EMPTY);
      return undefined;
    }
    if (bodyLength !== undefined && bodyLength > this.limits.bodyBytes) {
      listener.refused(this.tooLarge());
      return undefined;
    }
    const upload: Upload = {
      exchange,
      payer,
      headBytes,
      bodyLength,
      listener,
      phase: 'released',
      heldBytes: 0,
      deadline: undefined,
    };
    if (this.fits(upload)) this.reserve(upload);
    else this.wait(upload);
    return () => this.release(upload);
  }

  private bytesToReserve({ headBytes, bodyLength }: Upload): number {
    return headBytes + (bodyLength ?? this.limits.bodyBytes);
  }

  private fits(upload: Upload): boolean {
    return this.budget.hasRoom(upload.payer, this.bytesToReserve(upload));
  }

  private wait(upload: Upload): void {
    const { payer, headBytes, listener } = upload;
    const bytes = Math.min(this.bytesToReserve(upload), headBytes + UNREAD_BODY_BYTES);
    if (!this.waitingRoom.hasRoom(payer, bytes)) {
      listener.refused(noRoom(payer));
      return;
    }
    this.waitingRoom.take(payer, bytes);
    upload.phase = 'waiting';
    upload.heldBytes = bytes;
    upload.deadline = setTimeout(
      () => this.fail(upload, noRoom(payer)),
      payer.limitedBy.queuing.maxWaitMs,
    );
    const account = accountOf(payer);
    const waiting = this.waitingByAccount.get(account) ?? new Set();
    this.waitingByAccount.set(account, waiting.add(upload));
  }

  private stopWaiting(upload: Upload): void {
    clearTimeout(upload.deadline);
    this.waitingRoom.giveBack(upload.payer, upload.heldBytes);
    const account = accountOf(upload.payer);
    const waiting = this.waitingByAccount.get(account);
    waiting?.delete(upload);
    if (waiting?.size === 0) this.waitingByAccount.delete(account);
  }

  private reserve(upload: Upload): void {
    upload.phase = 'reserved';
    upload.heldBytes = this.bytesToReserve(upload);
    this.budget.take(upload.payer, upload.heldBytes);
    if (upload.bodyLength === 0) {
      upload.listener.received(EMPTY);
      return;
    }
    upload.deadline = setTimeout(() => this.fail(upload, this.tooSlow()), this.limits.sendMs);
    this.read(upload);
  }

  private read(upload: Upload): void {
    const { exchange } = upload;
    // Copied into one buffer as it comes: a list of tiny chunks would cost many times their size.
    let body = Buffer.allocUnsafe(upload.bodyLength ?? 0);
    let filledBytes = 0;
    const source = exchange.openBody();
    source.on('data', (chunk: Buffer) => {
      if (upload.phase === 'released') return;
      const neededBytes = filledBytes + chunk.length;
      if (neededBytes > this.limits.bodyBytes) {
        body = EMPTY;
        this.fail(upload, this.tooLarge());
        return;
      }
      if (neededBytes > body.length) {
        body = Buffer.concat([body], Math.min(2 * neededBytes, this.limits.bodyBytes));
      }
      filledBytes += chunk.copy(body, filledBytes);
    });
    source.on('end', () => {
      const whole = body;
      body = EMPTY;
      // An HTTP/2 stream that the client resets also ends, with only a part of its body.
      if (upload.phase === 'released' || exchange.isClosed) return;
      clearTimeout(upload.deadline);
      const spareBytes = upload.heldBytes - upload.headBytes - whole.length;
      upload.heldBytes -= spareBytes;
      this.giveBack(upload.payer, spareBytes);
      upload.listener.received(whole.subarray(0, filledBytes));
    });
  }

  private fail(upload: Upload, rejection: Rejection): void {
    this.release(upload);
    upload.listener.refused(rejection);
  }

  private release(upload: Upload): void {
    const { phase } = upload;
    upload.phase = 'released';
    clearTimeout(upload.deadline);
    if (phase === 'waiting') this.stopWaiting(upload);
    else if (phase === 'reserved') this.giveBack(upload.payer, upload.heldBytes);
  }

  private giveBack(payer: Payer, bytes: number): void {
    if (bytes === 0) return;
    this.budget.giveBack(payer, bytes);
    this.hasNewRoom = true;
    // One that is let in may be refused at once and give its part back, which must not nest.
    if (this.isLettingIn) return;
    this.isLettingIn = true;
    try {
      while (this.letInWhatFits());
    } finally {
      this.isLettingIn = false;
    }
  }

  /** Gives whether room was made meanwhile. */
  private letInWhatFits(): boolean {
    this.hasNewRoom = false;
    for (const waiting of this.waitingByAccount.values()) {
      for (const upload of waiting) {
        if (!this.fits(upload)) break;
        this.stopWaiting(upload);
        this.reserve(upload);
      }
    }
    return this.hasNewRoom;
  }

  private tooLarge(): Rejection {
    return {
      code: 413,
      message: `Request entity too large: limit is ${this.limits.bodyBytes}. Send a smaller object.`,
    };
  }

  private tooSlow(): Rejection {
    const seconds = this.limits.sendMs / 1000;
    return {
      code: 408,
      message: `Evenkeel did not get the whole request body within ${seconds} s and sent nothing to the API server. Try again.`,
    };
  }
}

/** A body that flows straight through. undici destroys what it is given, so it gets a stand-in. */
export function streamedBody(exchange: Exchange): Readable {
  const standIn = new PassThrough();
  const source = exchange.openBody();
  source.pipe(standIn, { end: false });
  source.on('end', () => exchange.isClosed || standIn.end());
  return standIn;
}

function noRoom({ limitedBy }: Payer): Rejection {
  return {
    code: 429,
    message: `Tenant "${limitedBy.name}" has used up the memory that Evenkeel keeps for its waiting requests. Send fewer large requests at once.`,
    retryAfterSeconds: jitteredRetrySeconds(),
  };
}
