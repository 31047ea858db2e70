import { setTimeout as sleep } from 'node:timers/promises';
import { trimmedMean } from '../../concurrency/law/sample.ts';
import type { Probes } from '../../concurrency/sampling/sampler.ts';

const PROBE_GAP_MS = 100;
/** Until the server has been seen idle, it is taken to be no slower than this. It may be flooded from the start. */
const FIRST_BASELINE_MS = 3;
/** Even a flooded server answers a lucky probe within this multiple of its baseline. One that never does is just slow. */
const LUCKY_SLOWDOWN = 4;
const BASELINE_WEIGHT = 1 / 4;
/** A flood of quick requests can be missing from one sample. */
const SAMPLES_UNTIL_IDLE = 3;

export interface Latency {
  /** Without the network's round trip. */
  readonly latencyMs: number;
  readonly slowdown: number;
}

/**
 * Times one API server. The seat limit's own baseline will not do: it rises while nothing passes through
 * the proxy, which is just what a direct flood looks like from there.
 */
export class LatencyMeter {
  private baselineMs = FIRST_BASELINE_MS;
  private roundTripMs = Infinity;
  private idleSamples = 0;
  private quickestMs = Infinity;

  constructor(private readonly server: Probes) {}

  /** The mean time of so many probes, or undefined if the server is down. */
  async measure(count: number): Promise<number | undefined> {
    const times = await Promise.all(
      Array.from({ length: count }, (_, at) => sleep(at * PROBE_GAP_MS).then(() => this.probe())),
    );
    const answered = times.filter((tookMs) => tookMs !== undefined);
    if (answered.length === 0) return undefined;
    // The PING's own time is never the whole of a probe's.
    const inServerMs = answered.map((tookMs) =>
      Math.max(tookMs / 100, tookMs - (this.roundTripMs < Infinity ? this.roundTripMs : 0)),
    );
    this.quickestMs = Math.min(this.quickestMs, ...inServerMs);
    return trimmedMean(inServerMs);
  }

  /** The baseline falls at any time, but rises only while the server is idle. */
  judge(latencyMs: number, looksIdle: boolean): Latency {
    this.idleSamples = looksIdle ? this.idleSamples + 1 : 0;
    if (this.idleSamples >= SAMPLES_UNTIL_IDLE || latencyMs < this.baselineMs)
      this.baselineMs *= Math.min(2, latencyMs / this.baselineMs) ** BASELINE_WEIGHT;
    return {
      latencyMs,
      slowdown: latencyMs / Math.max(this.baselineMs, this.quickestMs / LUCKY_SLOWDOWN),
    };
  }

  private probe(): Promise<number | undefined> {
    const sentMs = performance.now();
    this.server.ping(
      () => (this.roundTripMs = Math.min(this.roundTripMs, performance.now() - sentMs)),
    );
    return new Promise((resolve) => {
      this.server.probe((outcome) =>
        resolve(outcome === 'down' ? undefined : performance.now() - sentMs),
      );
    });
  }
}
