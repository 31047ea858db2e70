import { closeSync, constants, fstat, open, openSync, stat, write } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { UserError } from '../util/errors.ts';
import type { Log } from './log.ts';

export const MAX_UNWRITTEN_LENGTH = 4 * 1024 * 1024;
const BATCH_MS = 50;
const FULL_PIPE_PAUSE_MS = 2;
const RETRY_MS = 500;
const WARNING_INTERVAL_MS = 60_000;
/** Without O_NONBLOCK a pipe that nobody reads would hold a thread, and the exit would wait for it. */
const FLAGS = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
const MODE = 0o640;

const openFile = promisify(open);
const writeBytes = promisify(write);
const statPath = promisify(stat);
const statFile = promisify(fstat);

/**
 * Appends lines to a file, a pipe or standard output (`-`), off the event loop. While the
 * destination is slow, full or gone it keeps a bounded backlog, and drops whole lines past that.
 */
export class LineWriter {
  droppedLines = 0;
  private fd: number | undefined;
  private backlog = '';
  private flushing: Promise<void> | undefined;
  private quietUntilMs = 0;

  constructor(
    private readonly path: string,
    private readonly log: Log,
  ) {
    try {
      // Node makes a pipe non-blocking when `process.stdout` is first used.
      this.fd = path === '-' ? process.stdout.fd : openSync(path, FLAGS, MODE);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      // A named pipe whose reader has yet to start.
      if (code !== 'ENXIO') throw new UserError(`cannot open --access-log: ${message}`);
    }
  }

  add(line: string): void {
    if (this.backlog.length + line.length >= MAX_UNWRITTEN_LENGTH) {
      this.droppedLines++;
      this.warn('it takes lines too slowly, so some are dropped');
      return;
    }
    this.backlog += `${line}\n`;
    this.flushing ??= this.flush();
  }

  /** Resolves when all is written, or when the time is up. */
  async drain(deadlineMs: number): Promise<void> {
    const timeUp = new AbortController();
    await Promise.race([this.flushing, delay(deadlineMs, undefined, timeUp)]);
    timeUp.abort();
  }

  private async flush(): Promise<void> {
    do {
      await delay(BATCH_MS, undefined, { ref: false });
      const batch = Buffer.from(this.backlog);
      this.backlog = '';
      await this.writeWhole(batch);
    } while (this.backlog !== '');
    this.flushing = undefined;
  }

  private async writeWhole(batch: Buffer): Promise<void> {
    for (let offset = 0, pauseMs = FULL_PIPE_PAUSE_MS; offset < batch.length;) {
      try {
        const fd = await this.currentFile();
        offset += (await writeBytes(fd, batch, offset)).bytesWritten;
        pauseMs = FULL_PIPE_PAUSE_MS;
      } catch (error) {
        const { code, message } = error as NodeJS.ErrnoException;
        if (code !== 'EAGAIN') this.warn(message);
        await delay(pauseMs, undefined, { ref: false });
        pauseMs = Math.min(2 * pauseMs, RETRY_MS);
      }
    }
  }

  /** Opens the path anew once the file has been moved or removed, as by logrotate. */
  private async currentFile(): Promise<number> {
    const fd = this.fd;
    if (fd !== undefined) {
      if (this.path === '-') return fd;
      const named = await statPath(this.path).catch(() => undefined);
      if (named?.ino === (await statFile(fd)).ino) return fd;
      this.fd = undefined;
      closeSync(fd);
    }
    return (this.fd = await openFile(this.path, FLAGS, MODE));
  }

  private warn(cause: string): void {
    if (performance.now() < this.quietUntilMs) return;
    this.quietUntilMs = performance.now() + WARNING_INTERVAL_MS;
    this.log.warn({ cause }, 'cannot write the access log; requests go on');
  }
}
