import { setTimeout as sleep } from 'node:timers/promises';
import type { Load } from '../scenario/scenario.ts';
import { callMaker, type Call } from './calls.ts';
import { Informer, type InformerOwner } from './informer.ts';
import { headersFor } from './load-runner.ts';
import type { LoadPlan, Plan } from './plan.ts';
import {
  Recorder,
  REQUEST_TIMEOUT_MS,
  sliceMsOf,
  type LoadMeasurement,
  type RetryCause,
} from './recorder.ts';
import { openTransport, type PortPicker, type Transport } from './transport.ts';

/** Runs a load of informers, and counts what interrupts them after the warm-up. */
export class InformerRunner implements InformerOwner {
  readonly load: Load;
  readonly transport: Transport;
  readonly list: Call;
  private readonly plan: Plan;
  private readonly informers: readonly Informer[];
  private readonly recorder: Recorder;
  private readonly watchEndings: number[];
  private originMs = Infinity;
  private relists = 0;
  private firstRelistCause: string | null = null;
  private lastTrouble = 'no answer';

  constructor(plan: Plan, { load, route, tokens }: LoadPlan, pickPort?: PortPicker) {
    this.load = load;
    this.transport = openTransport(route, plan.protocol, { pickPort });
    this.list = callMaker(plan.objects)('informer');
    this.plan = plan;
    this.recorder = new Recorder(plan.durationMs, 'closed');
    const slices = Math.ceil(plan.durationMs / sliceMsOf(plan.durationMs));
    this.watchEndings = new Array<number>(slices).fill(0);
    const length = load.pace.loop === 'closed' ? load.pace.inFlight : 0;
    this.informers = tokens.flatMap((ofCopy) =>
      Array.from(
        { length },
        (_, at) => new Informer(this, headersFor(ofCopy[at % ofCopy.length] ?? '', plan.gzip)),
      ),
    );
  }

  /** Informers have long been watching when a fault comes, so they get in sync before the run. */
  async prepare(): Promise<void> {
    for (const informer of this.informers) informer.list();
    const deadlineMs = performance.now() + REQUEST_TIMEOUT_MS;
    while (this.watching() < this.informers.length && performance.now() < deadlineMs) {
      await sleep(20);
    }
    if (this.watching() === 0) throw new Error(`no informer got in sync: ${this.lastTrouble}`);
  }

  start(): void {
    this.originMs = performance.now() + this.plan.warmUpMs;
  }

  isSettled(): boolean {
    return this.watching() === this.informers.length;
  }

  stop(): LoadMeasurement {
    const measurement = this.recorder.result(this.watching());
    for (const informer of this.informers) informer.stop();
    this.transport.close();
    const informers = {
      relists: this.relists,
      firstRelistCause: this.firstRelistCause,
      watchEndings: this.watchEndings,
    };
    return { ...measurement, informers };
  }

  onSetback(setback: RetryCause): void {
    this.recorder.noteSetback(setback, this.nowMs());
  }

  onWatchEnded(): void {
    const slice = Math.floor(this.nowMs() / sliceMsOf(this.plan.durationMs));
    const count = this.watchEndings[slice];
    if (count !== undefined) this.watchEndings[slice] = count + 1;
  }

  onRelist(cause: string): void {
    this.lastTrouble = cause;
    if (this.nowMs() < 0) return;
    this.relists++;
    this.firstRelistCause ??= cause;
  }

  private watching(): number {
    return this.informers.filter((informer) => informer.isWatching).length;
  }

  private nowMs(): number {
    return performance.now() - this.originMs;
  }
}
