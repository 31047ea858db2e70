import { pino, type Logger } from 'pino';

export type Log = Logger;

const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024;

/** JSON lines on standard error. JSON keeps callers' text from forging a line. */
export function createLog(level: string): Log {
  const destination = pino.destination({ fd: 2, sync: true, maxLength: MAX_UNWRITTEN_BYTES });
  // A full disk costs lines of the log, and not the proxy.
  destination.on('error', () => undefined);
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination,
  );
}
