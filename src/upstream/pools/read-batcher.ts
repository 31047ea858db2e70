import type { Socket } from 'node:net';

/** Up to here a response passes record by record, so that small ones never wait. */
const PROMPT_BYTES = 64 * 1024;
const BATCH_BYTES = 256 * 1024;
const REST_MS = 2;

/**
 * The API server writes a large list as TLS records of 4 KiB. Keeping pace with those costs a
 * wake-up, two system calls and a pass through every layer for each. So once a response proves
 * large, its socket rests between reads, and what piled up meanwhile goes on in a few large pieces.
 */
export class ReadBatcher {
  /** The receiver has asked for a pause. */
  isBlocked = false;
  private responseBytes = 0;
  private batch = Buffer.alloc(0);
  private filledBytes = 0;
  private isRestDue = false;

  /** After `receive` gives false, nothing more is read until `unblock` is called. */
  constructor(
    private readonly socket: Socket,
    private readonly receive: (bytes: Buffer) => boolean,
  ) {}

  /** Keeps no reference to `bytes`. */
  add(bytes: Buffer): void {
    this.responseBytes += bytes.length;
    if (this.responseBytes <= PROMPT_BYTES) {
      this.deliver(Buffer.from(bytes));
      return;
    }
    if (this.filledBytes + bytes.length > this.batch.length) {
      this.flush();
      this.batch = Buffer.allocUnsafe(BATCH_BYTES);
    }
    this.filledBytes += bytes.copy(this.batch, this.filledBytes);
    if (!this.isRestDue) setImmediate(() => this.rest());
    this.isRestDue = true;
  }

  end(): void {
    this.flush();
    this.responseBytes = 0;
    if (this.batch.length > 0) this.batch = Buffer.alloc(0);
    this.unblock();
  }

  readonly unblock = (): void => {
    this.isBlocked = false;
    if (this.socket.isPaused()) this.socket.resume();
  };

  private rest(): void {
    if (this.filledBytes > 0) this.socket.pause();
    setTimeout(() => {
      this.isRestDue = false;
      this.flush();
      if (!this.isBlocked) this.unblock();
    }, REST_MS);
  }

  private flush(): void {
    const { batch, filledBytes } = this;
    if (filledBytes === 0) return;
    this.batch = batch.subarray(filledBytes);
    this.filledBytes = 0;
    this.deliver(batch.subarray(0, filledBytes));
  }

  private deliver(bytes: Buffer): void {
    if (this.receive(bytes)) return;
    this.isBlocked = true;
    this.socket.pause();
  }
}
