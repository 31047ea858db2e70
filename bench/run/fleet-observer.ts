import { setTimeout as sleep } from 'node:timers/promises';
import type { Plan } from '../load/plan.ts';
import { sliceMsOf } from '../load/recorder.ts';
import type { FaultOptions, RunningFleet } from '../targets/running-fleet.ts';
import type { FleetMeasurement } from './results.ts';

const SAMPLE_MS = 500;
/** So that the measured time shows the state before the fault. */
const MAX_LEAD_MS = 1000;

/** From the start of a run's load: inflicts the fleet's fault, and follows the replicas' parts. */
export class FleetObserver {
  private readonly fleet: RunningFleet;
  private readonly originMs: number;
  private readonly samples: FleetMeasurement['samples'][number][] = [];
  private readonly sampler: NodeJS.Timeout;
  private readonly fault: Promise<FleetMeasurement['fault']>;

  constructor(
    fleet: RunningFleet,
    { warmUpMs, durationMs }: Plan,
    signal: AbortSignal,
    onEndpoints: FaultOptions['onEndpoints'],
  ) {
    this.fleet = fleet;
    this.originMs = performance.now() + warmUpMs;
    const everyMs = Math.max(SAMPLE_MS, sliceMsOf(durationMs));
    this.sampler = setInterval(() => void this.sample(), everyMs).unref();
    const afterMs = warmUpMs + Math.min(MAX_LEAD_MS, durationMs / 4);
    this.fault = this.inflict(afterMs, { outageMs: durationMs / 2, signal, onEndpoints });
    // `finish` throws its error, unless the run is interrupted first.
    this.fault.catch(() => undefined);
  }

  /** Waits for the fault to be over, so that the next run finds a server. */
  async finish(): Promise<FleetMeasurement> {
    const fault = await this.fault.finally(() => clearInterval(this.sampler));
    await this.sample();
    return { fault, samples: this.samples.toSorted((a, b) => a.atMs - b.atMs) };
  }

  private async inflict(
    afterMs: number,
    options: FaultOptions,
  ): Promise<FleetMeasurement['fault']> {
    const { fault } = this.fleet;
    if (!fault) return null;
    await sleep(afterMs, undefined, { signal: options.signal });
    await this.sample();
    const beganMs = this.nowMs();
    await this.fleet.suffer(fault, options);
    return { beganMs, overMs: this.nowMs() };
  }

  private async sample(): Promise<void> {
    const atMs = this.nowMs();
    const parts: Record<string, number> = {};
    for (const [name, { seats, groupSeats }] of await this.fleet.readGauges()) {
      parts[name] = seats / groupSeats;
    }
    this.samples.push({ atMs, parts });
  }

  private nowMs(): number {
    return Math.round(performance.now() - this.originMs);
  }
}
