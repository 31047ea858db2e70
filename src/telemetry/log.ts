import { pino, type Logger } from 'pino';
import { withControlsEscaped } from '../util/json.ts';

export type Log = Logger;
export type Destination = ReturnType<typeof pino.destination>;

const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024;
const RETRY_MS = 100;

/** A full pipe or disk delays lines, and past a bound drops whole ones. It never stops the proxy. */
export function openDestination(fd: number, sync: boolean): Destination {
  const options = { fd, sync, maxLength: MAX_UNWRITTEN_BYTES, retryEAGAIN: () => false };
  const destination = pino.destination(options);
  // It is destroyed some time before it says 'close', and a write then throws.
  const isDestroyed = (): boolean => 'destroyed' in destination && destination.destroyed === true;
  const retry = setTimeout(() => isDestroyed() || destination.write(''), RETRY_MS).unref();
  destination.on('error', () => retry.refresh()).on('close', () => clearTimeout(retry));
  return destination;
}

/** JSON lines on standard error. JSON keeps callers' text from forging a line. */
export function createLog(level: string): Log {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: withControlsEscaped },
    },
    // Node makes a pipe non-blocking when `process.stderr` is first used.
    openDestination(process.stderr.fd, true),
  );
}

/** For a fault that every request may meet: the result says whether it is time for another line. */
export function atMostEvery(intervalMs: number): () => boolean {
  let quietUntilMs = 0;
  return () => {
    const isDue = performance.now() >= quietUntilMs;
    if (isDue) quietUntilMs = performance.now() + intervalMs;
    return isDue;
  };
}
