import { pino, type Logger } from 'pino';
import { withControlsEscaped } from './ascii-json.ts';

export type Log = Logger;

const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024;
const RETRY_MS = 100;

/** JSON lines on standard error. JSON keeps callers' text from forging a line. */
export function createLog(level: string): Log {
  const destination = pino.destination({
    // Node makes a pipe non-blocking when `process.stderr` is first used.
    fd: process.stderr.fd,
    sync: true,
    maxLength: MAX_UNWRITTEN_BYTES,
    retryEAGAIN: () => false,
  });
  // A full pipe or disk delays lines, and at worst loses some. It never stops the proxy.
  const retry = setTimeout(() => destination.write(''), RETRY_MS).unref();
  destination.on('error', () => retry.refresh());
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: withControlsEscaped },
    },
    destination,
  );
}
