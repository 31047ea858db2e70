import type { Rejection } from '../kube/status.ts';
import type { Exchange } from '../http/exchange.ts';
import type { Limits } from '../http/limits.ts';

type Head = Pick<Exchange, 'target' | 'rawHeaders'>;

const BYTES_PER_STRING = 32;

/** The size of the target and headers. HTTP/2 has the target among its headers. */
export function headBytesOf({ target, rawHeaders }: Head): number {
  let bytes = rawHeaders[0]?.startsWith(':') ? 0 : target.length;
  for (const part of rawHeaders) bytes += part.length;
  return bytes;
}

/** Many short lines take far more memory than their text does. */
export function headMemoryOf({ rawHeaders }: Head, headBytes: number): number {
  return headBytes + rawHeaders.length * BYTES_PER_STRING;
}

export function headTooLarge({ headBytes, headerLines }: Limits): Rejection {
  return {
    code: 431,
    message: `The request's URL and headers are over Evenkeel's limit of ${headBytes / 1024} KiB or ${headerLines} lines. Send a shorter URL, a smaller token or fewer headers.`,
  };
}

export function headTooSlow({ sendMs }: Limits): Rejection {
  return {
    code: 408,
    message: `Evenkeel did not get the request's headers within ${sendMs / 1000} s. Try again.`,
  };
}
