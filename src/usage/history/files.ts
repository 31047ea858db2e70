import { appendFile, mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log } from '../../telemetry/log.ts';
import { messageOf } from '../../util/errors.ts';
import { MINUTE_MS, type Span } from '../timeline.ts';
import { lineOf, periodIn, type Period } from './format.ts';

const HOUR_MS = 3_600_000;
const KEPT_MS = 7 * 24 * HOUR_MS;
const MAX_BYTES = 256 * 1024 * 1024;
export const MAX_LINE_BYTES = MAX_BYTES / (KEPT_MS / MINUTE_MS);
const FILE_NAME = /^(\d{4}-\d\d-\d\dT\d\d)\.v1\.jsonl$/;

/** A file for each hour, and in it a line for each minute. No fault of the disk goes further than `problem`. */
export class HistoryFiles {
  problem: string | undefined;

  constructor(
    private readonly folder: string,
    private readonly log: Log,
    private readonly maxBytes = MAX_BYTES,
  ) {}

  /** Never rejects. */
  async append(period: Period): Promise<void> {
    const hour = new Date(period.sinceMs).toISOString().slice(0, 13);
    try {
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      // First, as that may be what makes room.
      await this.prune(period.untilMs);
      // A line that was cut short must not take this one with it.
      await appendFile(join(this.folder, `${hour}.v1.jsonl`), `\n${lineOf(period)}`, {
        mode: 0o600,
      });
      this.problem = undefined;
    } catch (error) {
      const problem = `cannot keep the history in ${this.folder}: ${messageOf(error)}`;
      if (this.problem === undefined) this.log.warn(`${problem}; requests are not affected`);
      this.problem = problem;
    }
  }

  /** Requests pass between the lines. What cannot be read is left out, and so shows as a gap. */
  async *read([sinceMs, untilMs]: Span): AsyncGenerator<Period> {
    for (const { path, startMs } of await this.list().catch(() => [])) {
      if (startMs + HOUR_MS <= sinceMs || startMs >= untilMs) continue;
      for (const line of (await readFile(path, 'utf8').catch(() => '')).split('\n')) {
        const period = periodIn(line);
        if (period) yield period;
        await nextTurn();
      }
    }
  }

  /** Oldest first. Other files in the folder are not ours to touch. */
  private async list(): Promise<{ path: string; startMs: number }[]> {
    return (await readdir(this.folder)).sort().flatMap((name) => {
      const hour = FILE_NAME.exec(name)?.[1];
      return hour ? [{ path: join(this.folder, name), startMs: Date.parse(`${hour}:00Z`) }] : [];
    });
  }

  private async prune(nowMs: number): Promise<void> {
    let bytes = 0;
    for (const { path, startMs } of (await this.list()).reverse()) {
      bytes += (await stat(path)).size;
      if (bytes > this.maxBytes || startMs + HOUR_MS < nowMs - KEPT_MS)
        await rm(path, { force: true });
    }
  }
}
