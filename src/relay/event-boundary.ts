import type { HeaderLines } from './exchange.ts';

const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;

/** Follows an endless reply, to find where it can end without cutting an event in two. */
export interface EventBoundary {
  /** Takes the next chunk. Gives the length of its start that ends with a whole event, or 0. */
  advance(chunk: Buffer): number;
}

/** JSON watches, and logs. */
const LINES: EventBoundary = { advance: (chunk) => chunk.lastIndexOf(NEWLINE) + 1 };
/** CBOR and compressed replies would have to be decoded. */
const OPAQUE: EventBoundary = { advance: () => 0 };

/** Protobuf watches: each event follows its length. */
class Frames implements EventBoundary {
  private lengthBytesRead = 0;
  private bytesLeft = 0;

  advance(chunk: Buffer): number {
    let boundary = 0;
    let at = 0;
    while (at < chunk.length) {
      if (this.lengthBytesRead < LENGTH_BYTES) {
        this.bytesLeft = this.bytesLeft * 256 + chunk.readUInt8(at++);
        this.lengthBytesRead++;
      } else {
        const bytes = Math.min(this.bytesLeft, chunk.length - at);
        this.bytesLeft -= bytes;
        at += bytes;
      }
      if (this.lengthBytesRead === LENGTH_BYTES && this.bytesLeft === 0) {
        this.lengthBytesRead = 0;
        boundary = at;
      }
    }
    return boundary;
  }
}

export function eventBoundaryFor(lines: HeaderLines, isCompressed: boolean): EventBoundary {
  const at = lines.findIndex((part, i) => i % 2 === 0 && part.toLowerCase() === 'content-type');
  const type = at < 0 ? '' : (lines[at + 1] ?? '');
  if (isCompressed || type.startsWith('application/cbor')) return OPAQUE;
  return type.startsWith('application/vnd.kubernetes.protobuf') ? new Frames() : LINES;
}
