import { setTimeout as sleep } from 'node:timers/promises';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { type DelayRelay, startDelayRelay } from './delay-relay.ts';
import { usageOf } from './process-usage.ts';

const IDLE_SAMPLE_MS = 100;
const IDLE_CPU_MS = 20;
/** Past this, a restart is the quicker way to be rid of a backlog. */
const MAX_DRAIN_MS = 3000;
const MAX_MEMORY_GROWTH = 1.25;

/** Hands each run a sandbox server that is idle, has the right flags, and bears no trace of the last. */
export class ServerKeeper {
  readonly #sandbox: Sandbox;
  readonly #reusesLargeHeap: boolean;
  #relay: DelayRelay | undefined;
  /**
   * Unset at first, so the first run gets a restart. APF prices a LIST by object counts that it takes
   * at the start and then once a minute, and it would let a flood through on the count before seeding.
   */
  #startedWith: string | undefined;
  #freshMiB = 0;

  constructor(sandbox: Sandbox, reusesLargeHeap: boolean) {
    this.#sandbox = sandbox;
    this.#reusesLargeHeap = reusesLargeHeap;
  }

  async prepare(flags: readonly string[], etcdDelayMs: number): Promise<void> {
    // The relay costs CPU, so it is in the path only when it is wanted.
    if (etcdDelayMs > 0) this.#relay ??= await startDelayRelay(this.#sandbox.etcdPort);
    if (this.#relay) this.#relay.delayMs = 0;
    const wanted = { flags, etcdPort: etcdDelayMs > 0 ? this.#relay?.port : undefined };
    const isFit =
      JSON.stringify(wanted) === this.#startedWith &&
      (this.#reusesLargeHeap || !this.hasLargeHeap()) &&
      (await this.#becomesIdle());
    if (!isFit) {
      await this.#sandbox.restartServer(wanted);
      await this.#becomesIdle();
      this.#startedWith = JSON.stringify(wanted);
      this.#freshMiB = this.#residentMiB();
    }
    if (this.#relay) this.#relay.delayMs = etcdDelayMs;
  }

  /** Go takes minutes to give memory back, and what one target left must not count against the next. */
  hasLargeHeap(): boolean {
    return this.#residentMiB() > this.#freshMiB * MAX_MEMORY_GROWTH;
  }

  close(): void {
    this.#relay?.close();
  }

  #residentMiB(): number {
    return usageOf(this.#sandbox.serverPid())?.residentMiB ?? 0;
  }

  async #becomesIdle(): Promise<boolean> {
    for (let waitedMs = 0; waitedMs < MAX_DRAIN_MS; waitedMs += IDLE_SAMPLE_MS) {
      const before = usageOf(this.#sandbox.serverPid());
      await sleep(before ? IDLE_SAMPLE_MS : MAX_DRAIN_MS);
      const after = usageOf(this.#sandbox.serverPid());
      if (!before || !after || after.cpuMs - before.cpuMs <= IDLE_CPU_MS) return true;
    }
    return false;
  }
}
