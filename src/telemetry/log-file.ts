import { once } from 'node:events';
import { constants, fstatSync, openSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { codeOf, ignore, messageOf, UserError } from '../util/errors.ts';
import { atMostEvery, openDestination, type Destination, type Log } from './log.ts';

const ROTATION_CHECK_MS = 500;
const WARNING_INTERVAL_MS = 60_000;

/** Appends lines to a file, a pipe or standard output (`-`), off the event loop. */
export class LogFile {
  droppedLines = 0;
  private destination: Destination;
  private isWriting = false;
  private inode = 0;
  private rotationCheck: NodeJS.Timeout | undefined;
  private readonly mayWarn = atMostEvery(WARNING_INTERVAL_MS);

  constructor(
    private readonly path: string,
    private readonly log: Log,
  ) {
    try {
      this.destination = this.open();
    } catch (error) {
      throw new UserError(`cannot open --access-log: ${messageOf(error)}`);
    }
    if (path !== '-')
      this.rotationCheck = setInterval(() => void this.followRotation(), ROTATION_CHECK_MS).unref();
  }

  add(line: string): void {
    this.isWriting = true;
    this.destination.write(`${line}\n`);
  }

  /** Resolves when all is written, or when the time is up. */
  async close(deadlineMs: number): Promise<void> {
    clearInterval(this.rotationCheck);
    this.rotationCheck = undefined;
    const signal = AbortSignal.timeout(deadlineMs);
    while (this.isWriting && !signal.aborted)
      await once(this.destination, 'drain', { signal }).catch(ignore);
    // Or pino would wait at the exit for a reader that may never come.
    this.destination.destroy();
  }

  /** logrotate moves the file away. */
  private async followRotation(): Promise<void> {
    const inode = (await stat(this.path).catch(ignore))?.ino;
    // It may have been closed meanwhile.
    if (inode === this.inode || this.rotationCheck === undefined) return;
    try {
      const rotated = this.destination;
      this.destination = this.open();
      rotated.removeAllListeners('drain').end();
    } catch (error) {
      this.warn(messageOf(error));
    }
  }

  private open(): Destination {
    const { O_RDWR, O_WRONLY, O_APPEND, O_CREAT, O_NONBLOCK } = constants;
    // A named pipe that is opened for reading too need not wait for its reader.
    const access = statSync(this.path, { throwIfNoEntry: false })?.isFIFO() ? O_RDWR : O_WRONLY;
    const flags = access | O_APPEND | O_CREAT | O_NONBLOCK;
    const fd = this.path === '-' ? process.stdout.fd : openSync(this.path, flags, 0o640);
    this.inode = fstatSync(fd).ino;
    return openDestination(fd, false)
      .on('drain', () => (this.isWriting = false))
      .on('error', (error: Error) => codeOf(error) === 'EAGAIN' || this.warn(error.message))
      .on('drop', (line: string) => {
        if (line !== '') this.droppedLines++;
        this.warn('it takes lines too slowly, so some are dropped');
      });
  }

  private warn(cause: string): void {
    if (this.mayWarn()) this.log.warn({ cause }, 'cannot write the access log; requests go on');
  }
}
