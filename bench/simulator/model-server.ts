import type { Clock } from '../../src/scheduler/clock.ts';

/** How long Go lets one goroutine run while others wait. */
const SLICE_MS = 10;

/** Shares a number of processors among all the jobs inside, a slice at a time. */
export class SharedProcessors {
  private readonly runnable: { leftMs: number; readonly done: () => void }[] = [];
  private busy = 0;

  constructor(
    private readonly clock: Clock,
    private processors: number,
  ) {}

  /** 0 stalls every job. */
  setProcessors(processors: number): void {
    this.processors = processors;
    this.fill();
  }

  run(workMs: number, done: () => void): void {
    this.runnable.push({ leftMs: workMs, done });
    this.fill();
  }

  private fill(): void {
    while (this.busy < this.processors) {
      const job = this.runnable.shift();
      if (job === undefined) return;
      const sliceMs = Math.min(job.leftMs, SLICE_MS);
      job.leftMs -= sliceMs;
      this.busy++;
      this.clock.after(sliceMs, () => {
        this.busy--;
        const isDone = job.leftMs === 0;
        if (!isDone) this.runnable.push(job);
        this.fill();
        if (isDone) job.done();
      });
    }
  }
}

/** What one request takes of the server, in the order given. */
export interface Effort {
  /** Time spent waiting on something else, such as a webhook, which ends by calling `resume`. */
  readonly hook?: (resume: () => void) => void;
  /** 0 for a reply from the watch cache. */
  readonly etcdMs: number;
  readonly isWrite: boolean;
  readonly cpuMs: number;
}

export interface ServerModel {
  readonly cores: number;
  /** The round trip to the server. */
  readonly networkMs: number;
  /** The round trip to etcd. */
  readonly etcdNetworkMs: number;
  /** How many reads, and apart from them how many writes, etcd serves at full speed. */
  readonly etcdParallelism: number;
  /** The seats of the priority level that the tenants share inside the server. */
  readonly innerSeats: number;
}

/** An API server whose CPU and storage are each shared by all that is in flight. */
export class ModelServer {
  readonly cpu: SharedProcessors;
  readonly etcdReads: SharedProcessors;
  readonly etcdWrites: SharedProcessors;
  inFlight = 0;
  peakInFlight = 0;
  private readonly innerQueue: (() => void)[] = [];

  constructor(
    private readonly clock: Clock,
    public model: ServerModel,
  ) {
    this.cpu = new SharedProcessors(clock, model.cores);
    this.etcdReads = new SharedProcessors(clock, model.etcdParallelism);
    this.etcdWrites = new SharedProcessors(clock, model.etcdParallelism);
  }

  /** Like the real one, it finishes the work even if the caller has left. */
  serve(effort: Effort, done: () => void): void {
    this.peakInFlight = Math.max(this.peakInFlight, ++this.inFlight);
    if (this.inFlight > this.model.innerSeats) this.innerQueue.push(() => this.begin(effort, done));
    else this.begin(effort, done);
  }

  serveExempt(effort: Effort, done: () => void): void {
    const { networkMs, etcdNetworkMs } = this.model;
    this.clock.after(networkMs + (effort.etcdMs === 0 ? 0 : etcdNetworkMs), () => {
      if (effort.hook === undefined) this.work(effort, done);
      else effort.hook(() => this.work(effort, done));
    });
  }

  private begin(effort: Effort, done: () => void): void {
    this.serveExempt(effort, () => {
      this.inFlight--;
      this.innerQueue.shift()?.();
      done();
    });
  }

  private work({ etcdMs, isWrite, cpuMs }: Effort, done: () => void): void {
    if (etcdMs === 0) this.cpu.run(cpuMs, done);
    else (isWrite ? this.etcdWrites : this.etcdReads).run(etcdMs, () => this.cpu.run(cpuMs, done));
  }
}
