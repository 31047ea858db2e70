import { setTimeout as sleep } from 'node:timers/promises';
import { startDelayRelay, type DelayRelay } from '../network/delay-relay.ts';
import { usageOf } from '../run/process-usage.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';

const IDLE_SAMPLE_MS = 100;
const IDLE_CPU_MS = 20;
/** Past this, a restart is the quicker way to be rid of a backlog. */
const MAX_DRAIN_MS = 3000;
const MAX_MEMORY_GROWTH = 1.25;

export interface ServerNeeds {
  readonly flags?: readonly string[];
  readonly etcdDelayMs?: number;
  /**
   * APF prices a LIST by object counts that it takes at the start and then once a minute, and it
   * would let a flood through on the count before seeding.
   */
  readonly hasCountedObjects?: boolean;
  readonly hasSmallHeap?: boolean;
}

/** Hands each run a sandbox server that is idle and as the run needs it, with as few restarts as will do. */
export class ServerManager {
  private relay: DelayRelay | undefined;
  private startedWith = JSON.stringify({ flags: [] });
  private hasCountedObjects = false;
  private freshMiB: number;

  /** The sandbox has just started, with nothing in it. */
  constructor(private readonly sandbox: Sandbox) {
    this.freshMiB = this.residentMiB();
  }

  async prepare({ flags = [], etcdDelayMs = 0, ...needs }: ServerNeeds): Promise<void> {
    // The relay costs CPU, so it is in the path only when it is wanted.
    if (etcdDelayMs > 0) this.relay ??= await startDelayRelay(this.sandbox.etcdPort);
    const wanted = { flags, etcdPort: etcdDelayMs > 0 ? this.relay?.port : undefined };
    const isFit =
      JSON.stringify(wanted) === this.startedWith &&
      (this.hasCountedObjects || !needs.hasCountedObjects) &&
      !(needs.hasSmallHeap && this.hasLargeHeap()) &&
      (await this.becomesIdle());
    if (!isFit) {
      await this.sandbox.restartServer(wanted);
      await this.becomesIdle();
      this.startedWith = JSON.stringify(wanted);
      this.hasCountedObjects = true;
      this.freshMiB = this.residentMiB();
    }
  }

  /** Apart from `prepare`, so that a run's own setting up does not wait for a slow etcd. */
  delayEtcd(delayMs: number): void {
    if (this.relay) this.relay.delayMs = delayMs;
  }

  /** Go takes minutes to give memory back, and what one target left must not count against the next. */
  hasLargeHeap(): boolean {
    return this.residentMiB() > this.freshMiB * MAX_MEMORY_GROWTH;
  }

  close(): void {
    this.relay?.close();
  }

  private residentMiB(): number {
    return usageOf(this.sandbox.serverPid())?.residentMiB ?? 0;
  }

  private async becomesIdle(): Promise<boolean> {
    for (let waitedMs = 0; waitedMs < MAX_DRAIN_MS; waitedMs += IDLE_SAMPLE_MS) {
      const before = usageOf(this.sandbox.serverPid());
      await sleep(before ? IDLE_SAMPLE_MS : MAX_DRAIN_MS);
      const after = usageOf(this.sandbox.serverPid());
      if (!before || !after || after.cpuMs - before.cpuMs <= IDLE_CPU_MS) return true;
    }
    return false;
  }
}
