import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Worker, type ResourceLimits } from 'node:worker_threads';
import type { Delegation } from '../policy.ts';
import { readDelegatedEntries, readPolicyEntries } from '../read-policy.ts';
import type { DelegatedEntries, PolicyEntries } from '../schema/policy-schema.ts';
import { MAX_DOCUMENT_BYTES, type ParseResult } from '../yaml/read-document.ts';

const THREAD_IDLE_MS = 2000;

interface Budget {
  /** A document up to this size is read without a thread, which takes hundreds of ms to start. */
  readonly maxInlineBytes: number;
  readonly heap: ResourceLimits;
}

/** Enough for the tersest policy of the largest size. With more, V8 only lets more garbage pile up. */
export const FOR_THE_POLICY: Budget = {
  maxInlineBytes: 4 * 1024,
  heap: { maxOldGenerationSizeMb: 256, maxYoungGenerationSizeMb: 16 },
};

/** Even 4 KiB of nonsense takes tens of ms, for which no tenant may hold up the others' requests. */
export const FOR_TENANTS: Budget = {
  maxInlineBytes: 0,
  heap: { maxOldGenerationSizeMb: 96, maxYoungGenerationSizeMb: 8 },
};

export interface ReadTask {
  readonly bytes: Uint8Array;
  /** Set for a `tenantsFrom` ConfigMap. */
  readonly delegation?: Delegation;
}

export function read({
  bytes,
  delegation,
}: ReadTask): ParseResult<PolicyEntries | DelegatedEntries> {
  return delegation ? readDelegatedEntries(bytes, delegation) : readPolicyEntries(bytes);
}

/**
 * Reads large documents one at a time on a thread, as that takes seconds that requests cannot wait.
 * Small ones are read here, one in each turn of the event loop.
 */
export class PolicyReader {
  private thread: Worker | undefined;
  private idleTimer: NodeJS.Timeout | undefined;
  private readonly lastInLine: Record<'here' | 'aside', Promise<unknown>> = {
    here: Promise.resolve(),
    aside: Promise.resolve(),
  };

  constructor(private readonly budget: Budget) {}

  /** Gives undefined if `signal` aborts before the document's turn. */
  read<T extends PolicyEntries | DelegatedEntries>(
    task: ReadTask,
    signal: AbortSignal,
  ): Promise<ParseResult<T> | undefined> {
    const { length } = task.bytes;
    // One that is too large is refused unread.
    const line =
      length <= this.budget.maxInlineBytes || length > MAX_DOCUMENT_BYTES ? 'here' : 'aside';
    const turn = this.lastInLine[line].then(async () => {
      await nextTurn();
      if (signal.aborted) return undefined;
      return line === 'here' ? (read(task) as ParseResult<T>) : this.readAside<T>(task);
    });
    this.lastInLine[line] = turn;
    return turn;
  }

  private async readAside<T>(task: ReadTask): Promise<ParseResult<T>> {
    clearTimeout(this.idleTimer);
    try {
      this.thread ??= new Worker(new URL('reader-thread.js', import.meta.url), {
        resourceLimits: this.budget.heap,
      });
      this.thread.postMessage(task);
      const [json] = (await once(this.thread, 'message')) as [string];
      this.idleTimer = setTimeout(() => this.endThread(), THREAD_IDLE_MS);
      return JSON.parse(json) as ParseResult<T>;
    } catch (error) {
      this.endThread();
      const message = `cannot be read (${(error as Error).message}); run "evenkeel check" on it`;
      return { faults: [{ line: undefined, message }] };
    }
  }

  private endThread(): void {
    void this.thread?.terminate();
    this.thread = undefined;
  }
}
