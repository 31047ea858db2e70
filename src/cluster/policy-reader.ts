import { Worker } from 'node:worker_threads';
import { MAX_DOCUMENT_BYTES } from '../policy/read-document.ts';
import { readPolicy, type PolicyReading } from '../policy/read-policy.ts';

/** Reading this much takes tens of milliseconds; starting a thread takes hundreds. */
const MAX_INLINE_BYTES = 16 * 1024;
const THREAD_HEAP_MIB = 384;

/**
 * Reads a large policy on a thread of its own, as that takes seconds that requests cannot wait.
 * `signal` ends the thread, and the reading is then undefined.
 */
export function readPolicyAside(
  bytes: Buffer,
  signal: AbortSignal,
): Promise<PolicyReading | undefined> {
  if (bytes.length <= MAX_INLINE_BYTES || bytes.length > MAX_DOCUMENT_BYTES) {
    return Promise.resolve(readPolicy(bytes));
  }
  return new Promise((resolve) => {
    const thread = new Worker(new URL('policy-reader-thread.js', import.meta.url), {
      workerData: bytes,
      resourceLimits: { maxOldGenerationSizeMb: THREAD_HEAP_MIB },
    });
    signal.addEventListener('abort', () => void thread.terminate());
    thread.once('message', resolve);
    thread.once('exit', () => resolve(undefined));
    thread.once('error', (error) => {
      const message = `cannot be read (${error.message}); run "evenkeel check" on it`;
      resolve({ kind: 'faults', faults: [{ line: undefined, message }] });
    });
  });
}
