import type { Clock } from '../../../src/util/clock.ts';
import { createWorkers, type Discipline, type Workers } from './workers.ts';

/** What one request takes of the server, in the order given. */
export interface RequestCost {
  /** Time spent waiting on something else, such as a webhook, which ends by calling `resume`. */
  readonly hook?: (resume: () => void) => void;
  /** 0 for a response from the watch cache. */
  readonly etcdMs: number;
  readonly isWrite: boolean;
  readonly cpuMs: number;
}

export interface ServerModel {
  readonly cores: number;
  readonly discipline: Discipline;
  /** The round trip to the server. */
  readonly networkMs: number;
  /** Each round trip is longer by anything from 0 to this. */
  readonly jitterMs: number;
  /** The round trip to etcd. */
  readonly etcdNetworkMs: number;
  /** How many reads, and apart from them how many writes, etcd serves at full speed. */
  readonly etcdParallelism: number;
  /** The seats of the priority level that the tenants share inside the server. */
  readonly innerSeats: number;
  /** Each request takes up to this part more or less CPU than its like, or clients would march in step. */
  readonly noise: number;
}

/** Evenkeel's probe, a GET of one small object. */
export const PROBE_EFFORT: RequestCost = { cpuMs: 0.8, etcdMs: 0.2, isWrite: false };

/** An API server whose CPU and storage are each shared by all that is in flight. It runs on any clock. */
export class ModelServer {
  readonly cpu: Workers;
  readonly etcdReads: Workers;
  readonly etcdWrites: Workers;
  /** Of the tenants' requests, those on their way there and back too. */
  inFlight = 0;
  peakInFlight = 0;
  private inside = 0;
  private readonly innerQueue: (() => void)[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly random: () => number,
    public model: ServerModel,
  ) {
    this.cpu = createWorkers(clock, model.cores, model.discipline);
    this.etcdReads = createWorkers(clock, model.etcdParallelism, 'time-sliced');
    this.etcdWrites = createWorkers(clock, model.etcdParallelism, 'time-sliced');
  }

  /** Like the real one, it finishes the work even if the caller has left. */
  serve(effort: RequestCost, done: () => void): void {
    this.peakInFlight = Math.max(this.peakInFlight, ++this.inFlight);
    this.travel(
      (response) => this.takeSeat(effort, response),
      () => {
        this.inFlight--;
        done();
      },
    );
  }

  /** Past the tenants' priority level. */
  serveExempt(effort: RequestCost, done: () => void): void {
    this.travel((response) => this.work(effort, response), done);
  }

  /** An HTTP/2 PING, which takes no work. */
  ping(done: () => void): void {
    this.travel((response) => response(), done);
  }

  /** Load from next to the server: keeps so many requests inside, until the result ends them all. */
  startOutsideLoad(requests: number, cpuMs: number): () => void {
    let isStopped = false;
    const drops: (() => void)[] = [];
    const send = (client: number): void => {
      if (!isStopped) drops[client] = this.cpu.run(this.noisy(cpuMs), () => send(client));
    };
    for (let client = 0; client < requests; client++) send(client);
    return () => {
      isStopped = true;
      for (const drop of drops) drop();
    };
  }

  private travel(arrived: (response: () => void) => void, done: () => void): void {
    const { networkMs, jitterMs } = this.model;
    const oneWayMs = (networkMs + jitterMs * this.random()) / 2;
    this.wait(oneWayMs, () => arrived(() => this.wait(oneWayMs, done)));
  }

  private takeSeat(effort: RequestCost, done: () => void): void {
    const begin = (): void =>
      this.work(effort, () => {
        this.inside--;
        this.innerQueue.shift()?.();
        done();
      });
    if (++this.inside > this.model.innerSeats) this.innerQueue.push(begin);
    else begin();
  }

  private work({ hook, etcdMs, isWrite, cpuMs }: RequestCost, done: () => void): void {
    const compute = (): void => void this.cpu.run(this.noisy(cpuMs), done);
    const etcd = isWrite ? this.etcdWrites : this.etcdReads;
    const store = (): void => this.wait(this.model.etcdNetworkMs, () => etcd.run(etcdMs, compute));
    const begin = etcdMs === 0 ? compute : store;
    if (hook === undefined) begin();
    else hook(begin);
  }

  private noisy(cpuMs: number): number {
    return cpuMs * (1 + this.model.noise * (2 * this.random() - 1));
  }

  /** A real timer takes a millisecond even for no delay. */
  private wait(delayMs: number, run: () => void): void {
    if (delayMs === 0) run();
    else this.clock.after(delayMs, run);
  }
}
