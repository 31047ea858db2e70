import type { Socket } from 'node:net';
import { BLOCK_BYTES, giveBackBlock, takeBlock } from './blocks.ts';

/** Up to here a reply passes record by record, so that small ones never wait. */
const PROMPT_BYTES = 64 * 1024;
const REST_MS = 2;

const gathererOf = new WeakMap<Socket, GatheredReads>();
/** Shared by all sockets: each read is copied out before the next. */
const landing = Buffer.allocUnsafeSlow(16 * 1024);

/** The `onread` option for a socket that is given to `GatheredReads`. */
export const GATHERING_ONREAD = {
  buffer: landing,
  callback(this: Socket, length: number): boolean {
    return gathererOf.get(this)?.take(length) ?? true;
  },
};

/**
 * The API server writes a large list as TLS records of 4 KiB. Keeping pace with those costs a
 * wake-up, two system calls and a pass through every layer for each. So once a reply proves large,
 * its socket rests between reads, and what piled up meanwhile goes on in a few large pieces.
 */
export class GatheredReads {
  private replyBytes = -Infinity;
  private batch: Buffer | undefined;
  private filledBytes = 0;
  private isRestDue = false;
  private readonly deliver: Socket['push'];

  constructor(private readonly socket: Socket) {
    gathererOf.set(socket, this);
    this.deliver = socket.push.bind(socket);
    // With `onread`, Node itself pushes only the end of the stream, which must not overtake data.
    socket.push = (end: null): boolean => {
      this.flush();
      return this.deliver(end);
    };
  }

  /** A head is never gathered: undici keeps pieces of it without copying them. */
  expectHead(): void {
    this.replyBytes = -Infinity;
  }

  expectBody(): void {
    this.replyBytes = 0;
  }

  /** False stops the socket, until its consumer next reads. */
  take(length: number): boolean {
    const isConsumerKeepingUp = this.socket.readableLength === 0;
    this.replyBytes += length;
    if (this.replyBytes <= PROMPT_BYTES && this.batch === undefined) {
      const record = Buffer.allocUnsafe(length);
      landing.copy(record, 0, 0, length);
      this.deliver(record);
      return isConsumerKeepingUp;
    }
    if (this.filledBytes + length > BLOCK_BYTES) this.flush();
    this.batch ??= takeBlock();
    this.filledBytes += landing.copy(this.batch, this.filledBytes, 0, length);
    if (!this.isRestDue) {
      this.isRestDue = true;
      setImmediate(() => this.rest());
    }
    return isConsumerKeepingUp;
  }

  private rest(): void {
    this.socket.pause();
    setTimeout(() => {
      this.isRestDue = false;
      if (this.socket.readableLength === 0) this.socket.read(0);
      this.flush();
    }, REST_MS);
  }

  private flush(): void {
    const { batch, filledBytes } = this;
    if (batch === undefined) return;
    this.batch = undefined;
    this.filledBytes = 0;
    this.deliver(batch.subarray(0, filledBytes));
    // By then undici has parsed it, unless it is paused and has put the rest back.
    setImmediate(() => {
      if (this.socket.readableLength === 0) giveBackBlock(batch);
    });
  }
}
