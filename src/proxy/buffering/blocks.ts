export const BLOCK_BYTES = 256 * 1024;
const MAX_SPARE_BLOCKS = 32;

const spare: Buffer[] = [];
const pooled = new WeakSet<ArrayBufferLike>();

/**
 * Large responses pass through blocks that are used again. Fresh buffers at that rate make V8 collect
 * its whole heap several times a second, which every other request then waits for.
 */
export function takeBlock(): Buffer {
  const block = spare.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES);
  pooled.add(block.buffer);
  return block;
}

/** Nothing may still refer to the block. One that is never given back is merely garbage. */
export function giveBackBlock(block: Buffer): void {
  if (spare.length < MAX_SPARE_BLOCKS) spare.push(block);
}

/** Such bytes will be overwritten, so whoever keeps them must copy them. */
export function liesInBlock(bytes: Buffer): boolean {
  return pooled.has(bytes.buffer);
}
