import type { Duplex } from 'node:stream';

/** Hears one request's progress upstream. The methods are those that undici's `dispatch` calls. */
export interface ResponseHandler {
  /** The request is about to be written. If this throws, it is not. */
  onConnect(abort: (error?: Error) => void): void;
  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean;
  /** False stops the response until `resume` is called. */
  onData(chunk: Buffer): boolean;
  onUpgrade(status: number, rawHeaders: (Buffer | string)[] | null, socket: Duplex): void;
  onComplete(): void;
  onError(error: Error): void;
}
