import { pino, type Logger } from 'pino';

export type Log = Logger;

/** JSON lines on standard error. JSON keeps callers' text from forging a line. */
export function createLog(level: string): Log {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    pino.destination({ fd: 2, sync: true }),
  );
}
