import { trimmedMean, type Sample } from '../law/sample.ts';
import { Baseline, type OwnLoad } from './baseline.ts';
import type { Round } from './sampler.ts';

/** Turns the times of a round of probes into a slowdown. */
export class ProbeReader {
  /** A rejection is quicker than an answer, so each is held against its like. */
  private readonly baselines = { served: new Baseline(), refused: new Baseline() };
  baseline = this.baselines.served;

  /** Gives nothing if the server is down or failing, which says nothing of who loads it. */
  read(
    { probes, pingsMs }: Round,
    seen: { load: OwnLoad; nowMs: number; targetSlowdown: number },
  ): Pick<Sample, 'slowdown' | 'doubt' | 'ownLag' | 'scatter'> | undefined {
    if (probes.every(({ outcome }) => outcome === 'down' || outcome === 'failed')) return undefined;
    const kind = probes.some(({ outcome }) => outcome === 'served') ? 'served' : 'refused';
    const timesMs = probes.filter(({ outcome }) => outcome === kind).map(({ tookMs }) => tookMs);
    if (timesMs.length > 0) {
      this.baseline = this.baselines[kind];
      this.baseline.note(timesMs, pingsMs, seen.load, seen.nowMs);
    }
    const doubt = this.baseline.doubt / Math.sqrt(probes.length);
    const slowdowns = probes.flatMap(({ outcome, tookMs }) => {
      const slowdown = this.baseline.slowdownOf(tookMs);
      if (outcome === 'overloaded' || outcome === 'failed')
        return Math.max(slowdown, 2 * seen.targetSlowdown + doubt);
      return outcome === kind ? slowdown : [];
    });
    const ownLag = trimmedMean(probes.map(({ ownBusyMs }) => ownBusyMs)) / this.baseline.serviceMs;
    const slowdown = trimmedMean(slowdowns);
    return {
      slowdown,
      doubt,
      ownLag,
      scatter: (Math.max(...slowdowns) - slowdown) / Math.sqrt(slowdowns.length),
    };
  }
}
