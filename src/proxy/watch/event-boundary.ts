import { firstHeader, type HeaderLines } from '../../http/headers.ts';

const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;

/** Follows a long-running response, to find where it can end without cutting an event in two. */
export interface EventBoundary {
  /** False if a response may rest for good where `advance` sees no end. */
  readonly isCertain: boolean;
  /** Takes the next chunk. Gives the last offset in it that lies between two events, if any. */
  advance(chunk: Buffer): number | undefined;
}

const wholeLineBytes = (chunk: Buffer): number | undefined =>
  chunk.lastIndexOf(NEWLINE) + 1 || undefined;

const JSON_LINES: EventBoundary = { isCertain: true, advance: wholeLineBytes };
const LOG_LINES: EventBoundary = { isCertain: false, advance: wholeLineBytes };
/** CBOR would have to be decoded. */
const OPAQUE: EventBoundary = { isCertain: false, advance: () => undefined };
/** How Go starts a gzip member: deflate, with no name and no time. */
const GZIP_HEADER = Buffer.from('1f8b080000000000', 'hex');
/** A compressed watch has a gzip member for each flush, so it can end where the next one starts. */
const GZIP_MEMBERS: EventBoundary = {
  isCertain: false,
  advance: (chunk) => (chunk.includes(GZIP_HEADER) ? chunk.lastIndexOf(GZIP_HEADER) : undefined),
};

/** Protobuf watches: each event follows its length. */
class Frames implements EventBoundary {
  readonly isCertain = true;
  private lengthBytesRead = 0;
  private bytesLeft = 0;

  advance(chunk: Buffer): number | undefined {
    let boundary: number | undefined;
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
  const type = firstHeader(lines, 'content-type') ?? '';
  if (isCompressed) return GZIP_MEMBERS;
  if (type.startsWith('application/cbor')) return OPAQUE;
  if (type.startsWith('application/vnd.kubernetes.protobuf')) return new Frames();
  return type.startsWith('application/json') ? JSON_LINES : LOG_LINES;
}
