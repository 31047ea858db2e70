import { createHistogram } from 'node:perf_hooks';

export const REQUEST_TIMEOUT_MS = 30_000;
const MAX_SLICES = 120;
const MIN_SLICE_MS = 250;

export type Outcome = 'completed' | 'timedOut' | 'failed' | 'unfinished';

export type RetryCause = 'refused' | 'failedTries' | 'cutOff';

export interface InformerMeasurement {
  readonly relists: number;
  readonly firstRelistCause: string | null;
  /** For each slice of the measured time, the watches that ended in it, cleanly or not. */
  readonly watchEndings: readonly number[];
}

export interface LoadMeasurement {
  /** Responses that ended well within the measured time. */
  readonly completed: number;
  readonly perSecond: number;
  /** 429 responses, each retry's included. */
  readonly refused: number;
  /** Tries that met a 5xx or a broken connection before a good response began, retried or not. */
  readonly failedTries: number;
  /** Good responses that broke off. */
  readonly cutOff: number;
  readonly timedOut: number;
  readonly failed: number;
  readonly firstFailure: string | null;
  /** Still waiting when the run ended. Where there are any, the percentiles are lower bounds. */
  readonly unfinished: number;
  readonly openWatches: number;
  readonly latencyMs: { p50: number; p90: number; p99: number; max: number } | null;
  /** For each slice of the measured time: the slowest request sent in it, and the responses in it. */
  readonly timeline: { sliceMs: number; slowestMs: (number | null)[]; completed: number[] };
  readonly informers?: InformerMeasurement;
}

/** How finely a run is cut for charts. */
export function sliceMsOf(durationMs: number): number {
  return Math.max(MIN_SLICE_MS, Math.ceil(durationMs / MAX_SLICES));
}

/**
 * Counts what happens to one load. Times are in ms from the end of the warm-up. No request drops out
 * of the percentiles: a failed one counts as the whole timeout, an unfinished one as its wait so far.
 */
export class Recorder {
  private readonly latenciesUs = createHistogram();
  private readonly counts = { completed: 0, timedOut: 0, failed: 0, unfinished: 0 };
  private readonly setbacks = { refused: 0, failedTries: 0, cutOff: 0 };
  private readonly timeline: LoadMeasurement['timeline'];
  private firstFailure: string | null = null;

  constructor(
    private readonly durationMs: number,
    private readonly loop: 'open' | 'closed',
  ) {
    const sliceMs = sliceMsOf(durationMs);
    const length = Math.ceil(durationMs / sliceMs);
    this.timeline = {
      sliceMs,
      slowestMs: new Array<number | null>(length).fill(null),
      completed: new Array<number>(length).fill(0),
    };
  }

  /** A closed loop's request also counts if it began in the warm-up, as it may outlast the run. */
  measures(sentMs: number, endedMs: number): boolean {
    return sentMs < this.durationMs && (this.loop === 'open' ? sentMs : endedMs) >= 0;
  }

  noteSetback(setback: RetryCause, atMs: number): void {
    if (this.isMeasured(atMs)) this.setbacks[setback]++;
  }

  record(outcome: Outcome, sentMs: number, endedMs: number, failure?: string): void {
    const { sliceMs, slowestMs, completed } = this.timeline;
    if (outcome === 'completed' && this.isMeasured(endedMs)) {
      this.counts.completed++;
      const slice = Math.floor(endedMs / sliceMs);
      completed[slice] = (completed[slice] ?? 0) + 1;
    }
    if (!this.measures(sentMs, endedMs)) return;

    if (outcome !== 'completed') this.counts[outcome]++;
    this.firstFailure ??= failure ?? null;
    const gaveUp = outcome === 'failed' || outcome === 'timedOut';
    const latencyMs = Math.max(endedMs - sentMs, gaveUp ? REQUEST_TIMEOUT_MS : 0);
    const latencyUs = Math.max(1, Math.round(latencyMs * 1000));
    this.latenciesUs.record(latencyUs);
    const slice = Math.floor(Math.max(0, sentMs) / sliceMs);
    slowestMs[slice] = Math.max(slowestMs[slice] ?? 0, latencyUs / 1000);
  }

  result(openWatches: number): LoadMeasurement {
    const at = (percentile: number): number => this.latenciesUs.percentile(percentile) / 1000;
    const isEmpty = this.latenciesUs.count === 0;
    return {
      ...this.counts,
      ...this.setbacks,
      perSecond: (this.counts.completed * 1000) / this.durationMs,
      firstFailure: this.firstFailure,
      openWatches,
      latencyMs: isEmpty ? null : { p50: at(50), p90: at(90), p99: at(99), max: at(100) },
      timeline: this.timeline,
    };
  }

  private isMeasured(atMs: number): boolean {
    return atMs >= 0 && atMs < this.durationMs;
  }
}
