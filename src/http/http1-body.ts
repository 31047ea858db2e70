import { Http1Error } from './http1-head.ts';

const LINE_FEED = 0x0a;
const MAX_LINE_BYTES = 1024;
const SIZE_LINE = /^[\da-f]{1,13}[\t ]*(?:;[\t -~\x80-\xff]*)?\r$/i;
const TRAILER_LINE = /^[\t -~\x80-\xff]+\r$/;

export interface BodySink {
  takeBody(bytes: Buffer, start: number, end: number): void;
}

/** Finds the content and the end of one HTTP/1.1 body. Chunk extensions and trailers are dropped. */
export class BodyReader {
  private dueBytes: number;
  /** What follows the bytes that are due. */
  private next: 'size' | 'chunk-end' | 'trailer' | 'nothing';
  private line = '';

  /** A length of `Infinity` is a body that ends with its connection. */
  constructor(framing: number | 'chunked') {
    this.dueBytes = framing === 'chunked' ? 0 : framing;
    this.next = framing === 'chunked' ? 'size' : 'nothing';
  }

  get isDone(): boolean {
    return this.dueBytes === 0 && this.next === 'nothing';
  }

  get endsWithConnection(): boolean {
    return this.dueBytes === Infinity;
  }

  /** Takes bytes from `start` on, up to the body's end, and gives where it stopped. */
  read(bytes: Buffer, start: number, sink: BodySink): number {
    let at = start;
    while (at < bytes.length && !this.isDone) {
      if (this.dueBytes > 0) {
        const end = Math.min(bytes.length, at + this.dueBytes);
        this.dueBytes -= end - at;
        sink.takeBody(bytes, at, end);
        at = end;
        continue;
      }
      const code = bytes[at++] ?? 0;
      if (code === LINE_FEED) this.endLine();
      else if (this.line.length < MAX_LINE_BYTES) this.line += String.fromCharCode(code);
      else throw new Http1Error('a line between its chunks is too long');
    }
    return at;
  }

  private endLine(): void {
    const { line, next } = this;
    this.line = '';
    if (next === 'size' && SIZE_LINE.test(line)) {
      this.dueBytes = parseInt(line, 16);
      this.next = this.dueBytes > 0 ? 'chunk-end' : 'trailer';
    } else if (next !== 'size' && line === '\r') {
      this.next = next === 'trailer' ? 'nothing' : 'size';
    } else if (next !== 'trailer' || !TRAILER_LINE.test(line)) {
      throw new Http1Error('its chunks are malformed');
    }
  }
}
