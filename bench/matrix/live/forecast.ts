import { sum } from '../../report/statistics.ts';
import { fullNameOf } from '../cell-names.ts';
import type { Cell } from '../cells.ts';
import { checkChosen, type TrialName } from '../chosen-trials.ts';
import type { Runner } from '../trials.ts';
import { BURST_SIZES, FLOOD, meanCostMs, QUIET } from '../workload.ts';
import { WARM_UP_MS } from './clients.ts';
import { IDLE_MS, LIVE_PRECISION } from './live-runner.ts';

/** Roughly what it takes to start the processes, and to end the warm-up's last wave. */
const START_MS = { direct: 1200, proxied: 2500 };

/** What to know before a live run: how long it takes, and where it is too short to trust. */
export async function forecast(
  cells: readonly Cell[],
  trials: readonly TrialName[],
): Promise<string[]> {
  let totalMs = 0;
  const slowCells = new Set<Cell>();
  const add = (isProxied: boolean, loadMs: number): void => {
    totalMs += (isProxied ? START_MS.proxied + IDLE_MS : START_MS.direct) + WARM_UP_MS + loadMs;
  };
  const dryRunner: Runner = {
    run(cell, { floodPerSecond, phases }, isProxied) {
      add(isProxied, sum(phases.map(({ settleMs, measureMs }) => settleMs + measureMs)));
      const roundMs = (FLOOD.clients * meanCostMs(cell)) / cell.workers;
      const fillsServer = floodPerSecond === FLOOD.maxPerSecond;
      if (fillsServer && roundMs > LIVE_PRECISION.maxMs / 4) slowCells.add(cell);
      return Promise.resolve([]);
    },
    burst(cell, kind, isProxied) {
      const costMs = kind === 'watch' ? QUIET.cpuMs : meanCostMs(cell);
      add(isProxied, cell.roundTripMs + costMs * Math.ceil(BURST_SIZES[kind] / cell.workers));
      return Promise.resolve(NaN);
    },
  };
  for (const cell of cells) await checkChosen(cell, dryRunner, LIVE_PRECISION, trials);

  const time =
    totalMs < 90_000 ? `${Math.ceil(totalMs / 1000)} s` : `${Math.round(totalMs / 60_000)} min`;
  const lines = [`This takes about ${time}. Run nothing else meanwhile.`];
  if (slowCells.size > 0) {
    const names = [...slowCells].map(fullNameOf).join(', ');
    lines.push(`A phase sees too few responses for a steady throughput in ${names}.`);
  }
  return lines;
}
