import { BLOCK_BYTES, giveBackBlock, liesInBlock, takeBlock } from './blocks.ts';

/** What a chunk costs beyond its bytes, so that tiny chunks cannot hide from the budget. */
const CHUNK_OVERHEAD_BYTES = 256;

/** The chunks of a response that leave in one write, which is small enough to show a reader's progress. */
export class Parcel {
  /** The memory that it holds. */
  costBytes = 0;
  private readonly chunks: Buffer[] = [];
  /** In place of `chunks`, for bytes that had to be copied. */
  private block: Buffer | undefined;
  private length = 0;

  canTake(chunk: Buffer): boolean {
    const fits = this.length + chunk.length <= BLOCK_BYTES;
    return fits && (this.block !== undefined || !liesInBlock(chunk));
  }

  /** Gives the memory that this adds. */
  add(chunk: Buffer): number {
    let addedBytes = 0;
    if (this.length === 0 && liesInBlock(chunk)) {
      this.block = takeBlock();
      addedBytes = BLOCK_BYTES;
    }
    if (this.block === undefined) {
      this.chunks.push(chunk);
      addedBytes = chunk.length + CHUNK_OVERHEAD_BYTES;
    } else {
      chunk.copy(this.block, this.length);
    }
    this.length += chunk.length;
    this.costBytes += addedBytes;
    return addedBytes;
  }

  bytes(): Buffer {
    if (this.block !== undefined) return this.block.subarray(0, this.length);
    return (this.chunks.length === 1 ? this.chunks[0] : undefined) ?? Buffer.concat(this.chunks);
  }

  /** Call once the bytes have been written. */
  release(): void {
    if (this.block !== undefined) giveBackBlock(this.block);
    this.block = undefined;
  }
}
