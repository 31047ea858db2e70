import type { LoadMeasurement } from '../load/recorder.ts';
import type { Scenario } from '../scenario/scenario.ts';
import type { RunName } from '../targets/target-names.ts';
import type { Creates } from '../testbed/creates.ts';
import type { WorkByTenant } from './tenant-work.ts';

export const RESULTS_VERSION = 1;

/** A process during the measured time. */
export interface ProcessMeasurement {
  readonly cpuMs: number;
  readonly peakMiB: number;
  /** Resident memory at the start, and then at the end of each slice of the loads' timelines. */
  readonly timelineMiB: readonly number[];
}

/** Times are from the end of the warm-up. */
export interface FleetMeasurement {
  /** Over means: the last old replica has gone, or the servers are ready again. A kill is over at once. */
  readonly fault: { readonly beganMs: number; readonly overMs: number } | null;
  /** Twice a second. `parts` has, for each replica that answered, its fraction of the group's seats. */
  readonly samples: readonly {
    readonly atMs: number;
    readonly parts: Readonly<Record<string, number>>;
  }[];
}

/** One scenario against one target, once. */
export interface Run {
  readonly target: RunName;
  /** Counted from 1. Ratios are taken between runs of the same repeat. */
  readonly repeat: number;
  readonly loads: Readonly<Record<string, LoadMeasurement>>;
  readonly proxy: ProcessMeasurement | null;
  readonly server: ProcessMeasurement | null;
  /** Evenkeel's limit, about once a second. Times in the warm-up are negative. */
  readonly seatLimits: readonly { readonly atMs: number; readonly seats: number }[];
  /** What Evenkeel charged each tenant in the measured time. */
  readonly work?: WorkByTenant;
  readonly fleet?: FleetMeasurement;
  /** For each time that Evenkeel confined someone, how long after the start of the loads. */
  readonly confinedAfterMs?: readonly number[];
  /** What the loads' `create` requests left in the cluster, those of the warm-up included. */
  readonly creates?: Creates;
}

export interface ScenarioRuns {
  readonly scenario: Scenario;
  readonly runs: Run[];
  /** Evenkeel's, as YAML or JSON. These two are absent in the results of version 0.1.0. */
  readonly policy?: string;
  readonly warning?: string | undefined;
}

export interface Results {
  readonly version: typeof RESULTS_VERSION;
  readonly startedAt: string;
  /** False while runs are still to come, and so after an interruption. */
  complete: boolean;
  readonly machine: {
    readonly cpu: string;
    readonly cores: number;
    readonly memoryGiB: number;
    readonly node: string;
  };
  readonly cluster: { readonly kind: 'sandbox' | 'named'; readonly version: string };
  readonly scenarios: readonly ScenarioRuns[];
}
