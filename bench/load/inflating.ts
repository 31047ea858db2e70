import { createGunzip, type Gunzip } from 'node:zlib';
import type { ResponseListener } from './transport.ts';

/** Hands `listener` the plain bytes of one response, whether or not the server compressed it. */
export function inflating(listener: ResponseListener): ResponseListener {
  let gunzip: Gunzip | undefined;
  return {
    onHeaders(status, headers) {
      if (headers['content-encoding'] === 'gzip') {
        gunzip = createGunzip()
          .on('data', (chunk: Buffer) => listener.onData(chunk))
          .on('end', () => listener.onEnd())
          .on('error', (error) => listener.onError(error, 'other'));
      }
      listener.onHeaders(status, headers);
    },
    onData(chunk) {
      if (gunzip) gunzip.write(chunk);
      else listener.onData(chunk);
    },
    onEnd() {
      if (gunzip) gunzip.end();
      else listener.onEnd();
    },
    onError(error, breakage) {
      // Its listener has then heard of the bad bytes, and a response ends only once.
      if (gunzip?.errored) return;
      gunzip?.destroy();
      listener.onError(error, breakage);
    },
  };
}
