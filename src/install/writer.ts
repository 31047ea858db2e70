import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../telemetry/log.ts';
import { messageOf } from '../util/errors.ts';

const ROUND_MS = 500;
const WRITES_PER_ROUND = 25;
const LONGEST_RETRY_MS = 60_000;

/** Brings one object up to date. */
export interface Write {
  readonly object: string;
  /** A tenant can make this write fail, and then only its own pods suffer. */
  readonly isTenants?: boolean;
  run(): Promise<unknown>;
}

interface Failure {
  readonly message: string;
  readonly isTenants: boolean;
  readonly count: number;
  readonly retryAtMs: number;
}

/** Makes the writes that are due, one at a time. An object that cannot be written holds up no other. */
export class Writer {
  private readonly failures = new Map<string, Failure>();

  constructor(private readonly log: Log) {}

  /** A first failure does not count: admission may not yet have seen a namespace's new label. */
  problems(ofTenants: boolean): string[] {
    return [...this.failures.values()]
      .filter(({ count, isTenants }) => count > 1 && isTenants === ofTenants)
      .map(({ message }) => message);
  }

  /** Never ends, and never rejects. */
  async run(due: () => Write[]): Promise<never> {
    for (;;) {
      const writes = due();
      const objects = new Set(writes.map(({ object }) => object));
      for (const object of this.failures.keys())
        if (!objects.has(object)) this.failures.delete(object);
      const ready = writes.filter(
        ({ object }) => (this.failures.get(object)?.retryAtMs ?? 0) <= performance.now(),
      );
      for (const write of ready.slice(0, WRITES_PER_ROUND)) await this.attempt(write);
      await sleep(ROUND_MS, undefined, { ref: false });
    }
  }

  private async attempt(write: Write): Promise<void> {
    const { object } = write;
    try {
      await write.run();
      this.failures.delete(object);
    } catch (error) {
      const count = (this.failures.get(object)?.count ?? 0) + 1;
      const message = `cannot keep ${object} current: ${messageOf(error)}`;
      const retryAtMs = performance.now() + Math.min(LONGEST_RETRY_MS, ROUND_MS * 2 ** count);
      this.failures.set(object, { message, count, retryAtMs, isTenants: write.isTenants ?? false });
      if (count === 2) this.log.warn(message);
    }
  }
}
