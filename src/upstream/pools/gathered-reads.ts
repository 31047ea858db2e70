import { BLOCK_BYTES, giveBackBlock, takeBlock } from '../../proxy/buffering/blocks.ts';
import type { BodySink } from '../../http/http1-body.ts';

/** Up to here a response passes record by record, so that small ones never wait. */
const PROMPT_BYTES = 64 * 1024;
const REST_MS = 2;

export interface GatheredSource {
  /** Bytes that lie in a block are valid only during this call. */
  deliver(bytes: Buffer): void;
  /** `isResting` has changed. */
  updateFlow(): void;
}

/**
 * The API server writes a large list as TLS records of 4 KiB. Keeping pace with those costs a
 * wake-up, two system calls and a pass through every layer for each. So once a response proves large,
 * its socket rests between reads, and what piled up meanwhile goes on in a few large pieces.
 */
export class GatheredReads implements BodySink {
  isResting = false;
  private responseBytes = 0;
  private batch: Buffer | undefined;
  private filledBytes = 0;
  private isRestDue = false;

  constructor(private readonly source: GatheredSource) {}

  takeBody(bytes: Buffer, start: number, end: number): void {
    const length = end - start;
    this.responseBytes += length;
    if (this.responseBytes <= PROMPT_BYTES) {
      const copy = Buffer.allocUnsafe(length);
      bytes.copy(copy, 0, start, end);
      this.source.deliver(copy);
      return;
    }
    if (this.filledBytes + length > BLOCK_BYTES) this.flush();
    this.batch ??= takeBlock();
    this.filledBytes += bytes.copy(this.batch, this.filledBytes, start, end);
    if (!this.isRestDue) {
      this.isRestDue = true;
      setImmediate(() => this.rest());
    }
  }

  endResponse(): void {
    this.responseBytes = 0;
    this.isResting = false;
    this.flush();
  }

  private rest(): void {
    this.isResting = this.batch !== undefined;
    this.source.updateFlow();
    setTimeout(() => {
      this.isRestDue = this.isResting = false;
      this.flush();
      this.source.updateFlow();
    }, REST_MS);
  }

  private flush(): void {
    const { batch, filledBytes } = this;
    if (batch === undefined) return;
    this.batch = undefined;
    this.filledBytes = 0;
    this.source.deliver(batch.subarray(0, filledBytes));
    giveBackBlock(batch);
  }
}
