import type { Rejection } from '../kube/status.ts';
import type { Exchange } from '../http/exchange.ts';

const MAX_BODY_BYTES = 16 * 1024;
const SEND_MS = 10_000;

const TOO_LARGE = { code: 413, message: `The body may have ${MAX_BODY_BYTES} bytes at most.` };
const TOO_SLOW = { code: 408, message: `The body did not arrive in ${SEND_MS / 1000} s.` };
const NOT_JSON = { code: 400, message: 'The body is not JSON. Send one object.' };

/** A client that leaves midway is given up when the time runs out. */
export function readJson(exchange: Exchange): Promise<{ value: unknown } | Rejection> {
  if ((exchange.bodyLength ?? 0) > MAX_BODY_BYTES) return Promise.resolve(TOO_LARGE);
  if (exchange.bodyLength === 0) return Promise.resolve(NOT_JSON);
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const timer = setTimeout(() => resolve(TOO_SLOW), SEND_MS).unref();
    exchange
      .openBody()
      .on('data', (chunk: Buffer) => {
        length += chunk.length;
        if (length > MAX_BODY_BYTES) resolve(TOO_LARGE);
        else chunks.push(chunk);
      })
      .on('end', () => {
        clearTimeout(timer);
        try {
          resolve({ value: JSON.parse(new TextDecoder().decode(Buffer.concat(chunks))) });
        } catch {
          resolve(NOT_JSON);
        }
      });
  });
}
