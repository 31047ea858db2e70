import type { Readable } from 'node:stream';
import { Rejection } from '../kube/status.ts';
import { race } from '../util/signal.ts';
import type { Exchange } from './exchange.ts';

export interface BodyStart {
  readonly bytes: Buffer;
  /** What is still unread, if the body is longer than the most that was to be read. */
  readonly rest?: Readable;
}

export function checkBodyLength(length: number | undefined, maxBytes: number): void {
  if ((length ?? 0) > maxBytes) throw bodyTooLarge(maxBytes);
}

/** Rejects if the body is too large or too slow, or if the client leaves. */
export async function readBody(
  exchange: Exchange,
  maxBytes: number,
  timeoutMs: number,
): Promise<Buffer> {
  checkBodyLength(exchange.bodyLength, maxBytes);
  const { bytes, rest } = await readBodyStart(exchange, maxBytes, timeoutMs);
  if (rest) throw bodyTooLarge(maxBytes);
  return bytes;
}

/** Rejects if the body is too slow, or if the client leaves. */
export function readBodyStart(
  exchange: Exchange,
  maxBytes: number,
  timeoutMs: number,
): Promise<BodyStart> {
  const start = new Promise<BodyStart>((resolve) => {
    // Copied into one buffer as it comes: a list of tiny chunks would cost many times their size.
    let body = Buffer.allocUnsafe(Math.min(exchange.bodyLength ?? 0, maxBytes));
    let length = 0;
    const source = exchange.openBody();
    const bytes = (): Buffer => (length < body.length ? Buffer.concat([body], length) : body);
    const append = (chunk: Buffer): void => {
      const needed = length + chunk.length;
      if (needed > maxBytes) {
        source.off('data', append).off('end', end).pause().unshift(chunk);
        resolve({ bytes: bytes(), rest: source });
        return;
      }
      if (needed > body.length) body = Buffer.concat([body], Math.min(2 * needed, maxBytes));
      length += chunk.copy(body, length);
    };
    const end = (): void => {
      // An HTTP/2 stream that the client resets also ends, with only a part of its body.
      if (!exchange.isClosed) resolve({ bytes: bytes() });
    };
    source.on('data', append).on('end', end);
    // An empty HTTP/2 body ends with nobody reading.
    if (source.readableEnded) end();
  });
  return race(start, exchange.signal, { ms: timeoutMs, error: () => bodyTooSlow(timeoutMs) });
}

export function bodyTooLarge(maxBytes: number): Rejection {
  const message = `Request entity too large: limit is ${maxBytes} bytes. Send a smaller object.`;
  return new Rejection(413, 'body-too-large', message);
}

function bodyTooSlow(timeoutMs: number): Rejection {
  const message = `Evenkeel did not get the whole request body within ${timeoutMs / 1000} s and sent nothing to the API server. Try again.`;
  return new Rejection(408, 'body-too-slow', message);
}
