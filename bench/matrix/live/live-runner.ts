import { setTimeout as sleep } from 'node:timers/promises';
import { formatNumber } from '../../report/format.ts';
import { sum } from '../../report/statistics.ts';
import { usageOf } from '../../run/process-usage.ts';
import { fullNameOf } from '../cell-names.ts';
import type { Cell } from '../cells.ts';
import type { Figures, Precision, Runner, Trial } from '../trials.ts';
import { BURST_SIZES, FLOOD, QUIET, type RequestKind } from '../workload.ts';
import type { Measurement } from './clients.ts';
import { withTopology, type Topology } from './topology.ts';

export const LIVE_PRECISION: Precision = { responses: 4000, minMs: 5000, maxMs: 10_000 };
/** Between the proxy's warm-up and the load, as on the virtual clock. */
export const IDLE_MS = 5000;

/** Runs cells in real time, through the built proxy. Both ways draw the same costs in the same order. */
export class LiveRunner implements Runner {
  constructor(
    private readonly seed: number,
    private readonly signal: AbortSignal,
    /** Hears a line for each phase and burst. */
    private readonly say: (line: string) => void,
  ) {}

  run(cell: Cell, trial: Trial, isProxied: boolean): Promise<Figures[]> {
    const { seed, signal } = this;
    const { floodPerSecond, hasQuietTenant, phases } = trial;
    return withTopology({ cell, seed, isProxied, signal }, async (topology) => {
      const { noisy, quiet, relay, server } = topology;
      await this.warmUp(topology, cell, cell.kind, FLOOD.clients);
      if (floodPerSecond > 0) await noisy.order('startFlood', floodPerSecond);
      if (hasQuietTenant) await quiet.order('startQuiet', undefined);

      const figures: Figures[] = [];
      for (const { name, roundTripMs, hasOutsideLoad, settleMs, measureMs } of phases) {
        relay.delayMs = roundTripMs;
        await server.order('setOutsideLoad', hasOutsideLoad);
        await sleep(settleMs, undefined, { signal });
        const cpuBeforeMs = cpuMsOf(topology);
        const [ofFlood, ofQuiet] = await Promise.all([
          noisy.order('measure', measureMs),
          quiet.order('measure', measureMs),
        ]);
        const cores = (cpuMsOf(topology) - cpuBeforeMs) / measureMs;
        this.note(cell, name, isProxied, [
          floodPerSecond > 0 &&
            `flood ${formatNumber(ofFlood.workers)} workers${failures(ofFlood)}`,
          hasQuietTenant && `quiet p99 ${formatNumber(ofQuiet.p99Ms)} ms${failures(ofQuiet)}`,
          cores > 0 && `${formatNumber(cores)} real cores`,
        ]);
        figures.push({ floodWorkers: ofFlood.workers, quietP99Ms: ofQuiet.p99Ms });
      }
      return figures;
    });
  }

  burst(cell: Cell, kind: RequestKind, isProxied: boolean): Promise<number> {
    const { seed, signal } = this;
    return withTopology({ cell, seed, isProxied, signal }, async (topology) => {
      await this.warmUp(topology, cell, kind, BURST_SIZES[kind]);
      const tookMs = await topology.noisy.order('burst', BURST_SIZES[kind]);
      this.note(cell, `${kind}-burst`, isProxied, [`${formatNumber(tookMs)} ms`]);
      return tookMs;
    });
  }

  private async warmUp(
    topology: Topology,
    cell: Cell,
    kind: RequestKind,
    size: number,
  ): Promise<void> {
    const plan = { cell, seed: this.seed, route: topology.route };
    await Promise.all([
      topology.noisy.order('warmUp', { ...plan, tenant: 'noisy', kind, waveSize: size }),
      topology.quiet.order('warmUp', {
        ...plan,
        tenant: 'quiet',
        kind: 'get',
        waveSize: QUIET.perSecond,
      }),
    ]);
    if (topology.proxy) await sleep(IDLE_MS, undefined, { signal: this.signal });
  }

  private note(cell: Cell, phase: string, isProxied: boolean, parts: (string | false)[]): void {
    const way = isProxied ? 'proxied' : 'direct';
    this.say(`  ${fullNameOf(cell)} ${phase}, ${way}: ${parts.filter(Boolean).join(', ')}`);
  }
}

function failures({ failed, firstFailure }: Measurement): string {
  return firstFailure === null ? '' : ` (${failed} failed: ${firstFailure})`;
}

/** Of all the parts, so that one can see when the machine, and not the model, is what is full. */
function cpuMsOf({ noisy, quiet, proxy, server }: Topology): number {
  const pids = [process.pid, noisy.child.pid, quiet.child.pid, server.child.pid, proxy?.pid];
  return sum(pids.map((pid) => usageOf(pid)?.cpuMs ?? 0));
}
