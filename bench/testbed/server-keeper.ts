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
  #relay: DelayRelay | undefined;
  #startedWith = JSON.stringify({ flags: [] });
  #restingMiB: number | undefined;

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  async prepare(flags: readonly string[], etcdDelayMs: number): Promise<void> {
    // The relay costs CPU, so it is in the path only when it is wanted.
    if (etcdDelayMs > 0) this.#relay ??= await startDelayRelay(this.#sandbox.etcdPort);
    if (this.#relay) this.#relay.delayMs = 0;
    const wanted = { flags, etcdPort: etcdDelayMs > 0 ? this.#relay?.port : undefined };
    if (JSON.stringify(wanted) !== this.#startedWith || !(await this.#recovers())) {
      await this.#sandbox.restartServer(wanted);
      this.#startedWith = JSON.stringify(wanted);
      await this.#becomesIdle();
    }
    if (this.#relay) this.#relay.delayMs = etcdDelayMs;
  }

  close(): void {
    this.#relay?.close();
  }

  /** Go returns memory slowly, and a heap that one target left large must not count against the next. */
  async #recovers(): Promise<boolean> {
    const residentMiB = usageOf(this.#sandbox.serverPid())?.residentMiB ?? 0;
    this.#restingMiB ??= residentMiB;
    return residentMiB <= this.#restingMiB * MAX_MEMORY_GROWTH && this.#becomesIdle();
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
