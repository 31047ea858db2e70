const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;
/** In JSON and in protobuf, an event's type stands within these, ahead of any object's own text. */
const TYPE_BYTES = 16;

/** Whether the chunk is one whole event, which says that the server's cache starts after the watch. */
export function isExpiry(chunk: Buffer): boolean {
  if (!chunk.subarray(0, TYPE_BYTES).includes('ERROR')) return false;
  const isWhole = chunk.at(-1) === NEWLINE || chunk.readUInt32BE() === chunk.length - LENGTH_BYTES;
  return isWhole && chunk.includes('too old resource version');
}
