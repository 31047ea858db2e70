import { setTimeout as sleep } from 'node:timers/promises';
import type { LoadProcess } from '../load/load-process.ts';
import type { Plan } from '../load/plan.ts';
import { sliceMsOf, type LoadMeasurement } from '../load/recorder.ts';
import type { Target } from '../targets/targets.ts';
import { FleetObserver } from './fleet-observer.ts';
import { usageOf, type Usage } from './process-usage.ts';
import type { ProcessMeasurement, Run } from './results.ts';
import { workBetween } from './tenant-work.ts';

const SAMPLE_MS = 125;
const SCRAPE_MS = 1000;
const MAX_GRACE_MS = 5000;

export interface Clients {
  readonly quiet: LoadProcess;
  readonly flood: LoadProcess;
}

export interface Measuring {
  readonly plan: Plan;
  readonly graceMs: number | undefined;
  readonly clients: Clients;
  readonly target: Target;
  readonly serverPid: number | undefined;
  readonly signal: AbortSignal;
  readonly onProgress: (fraction: number) => void;
}

/** Sends the plan's loads once, and watches the proxy and the server meanwhile. */
export async function measure(job: Measuring): Promise<Omit<Run, 'target' | 'repeat'>> {
  const { plan, signal } = job;
  const { quiet, flood } = job.clients;
  const only = (isQuiet: boolean): Plan => ({
    ...plan,
    loads: plan.loads.filter(({ load }) => load.quiet === isQuiet),
  });
  await quiet.order({ do: 'prepare', plan: only(true) });
  await flood.order({ do: 'prepare', plan: only(false) });

  await Promise.all([quiet.order({ do: 'start' }), flood.order({ do: 'start' })]);
  const [startedMs, startedEpochMs] = [performance.now(), Date.now()];
  const fleet =
    job.target.fleet &&
    new FleetObserver(job.target.fleet, plan, signal, (endpoints) => {
      for (const clients of [quiet, flood]) clients.tell({ endpoints });
    });
  const totalMs = plan.warmUpMs + plan.durationMs;
  const proxy = new Meter(job.target.proxyPid, plan.durationMs);
  const server = new Meter(job.serverPid, plan.durationMs);
  const seatLimits: Run['seatLimits'][number][] = [];
  const scrapes = setInterval(
    () => {
      const atMs = Math.round(performance.now() - startedMs - plan.warmUpMs);
      // A scrape that fails leaves a gap, and the clients tell of a proxy that is down.
      job.target.seatLimit?.().then(
        (seats) => seatLimits.push({ atMs, seats }),
        () => undefined,
      );
    },
    Math.max(SCRAPE_MS, sliceMsOf(plan.durationMs)),
  ).unref();
  const scrape = async (): Promise<string | undefined> =>
    job.target.metrics?.().catch(() => undefined);
  let firstScrape: Promise<string | undefined> | undefined;
  for (let elapsedMs = 0; elapsedMs < totalMs;) {
    if (elapsedMs >= plan.warmUpMs) firstScrape ??= scrape();
    const untilMs = elapsedMs < plan.warmUpMs ? plan.warmUpMs : totalMs;
    await sleep(Math.min(SAMPLE_MS, Math.ceil(untilMs - elapsedMs)), undefined, { signal });
    elapsedMs = performance.now() - startedMs;
    for (const meter of [proxy, server]) meter.sample(elapsedMs - plan.warmUpMs);
    job.onProgress(Math.min(1, elapsedMs / totalMs));
  }
  clearInterval(scrapes);
  // Awaited only at the end, lest a slow scrape lengthen the grace.
  const lastScrape = scrape();

  const ofFleet = await fleet?.finish();

  // The flood goes on while the quiet clients' last requests wait, or these would have it easy.
  const graceMs = job.graceMs ?? Math.min(plan.durationMs / 4, MAX_GRACE_MS);
  const awaited = job.graceMs === undefined ? [quiet] : [quiet, flood];
  await Promise.all(awaited.map((clients) => clients.order({ do: 'settle', graceMs })));
  const loads: Record<string, LoadMeasurement> = {};
  for (const clients of [quiet, flood]) {
    Object.assign(loads, (await clients.order({ do: 'stop' })).measurements);
  }
  const [before, after] = await Promise.all([firstScrape, lastScrape]);
  const work = before && after ? workBetween(before, after) : undefined;
  return {
    loads,
    proxy: proxy.result(),
    server: server.result(),
    seatLimits,
    work,
    fleet: ofFleet,
    confinedAfterMs: job.target.confinementsMs?.().map((epochMs) => epochMs - startedEpochMs),
  };
}

class Meter {
  private readonly sliceMs: number;
  private readonly timelineMiB: number[] = [];
  private first: Usage | undefined;
  private last: Usage | undefined;
  private peakMiB = 0;

  constructor(
    private readonly pid: number | undefined,
    durationMs: number,
  ) {
    this.sliceMs = sliceMsOf(durationMs);
  }

  /** The peak includes the warm-up: memory that a flood takes at its onset is needed all the same. */
  sample(sinceWarmUpMs: number): void {
    const usage = usageOf(this.pid);
    if (!usage) return;
    this.peakMiB = Math.max(this.peakMiB, usage.residentMiB);
    if (sinceWarmUpMs < 0) return;
    this.first ??= usage;
    this.last = usage;
    while (this.timelineMiB.length * this.sliceMs <= sinceWarmUpMs) {
      this.timelineMiB.push(usage.residentMiB);
    }
  }

  result(): ProcessMeasurement | null {
    if (!this.first || !this.last) return null;
    const cpuMs = this.last.cpuMs - this.first.cpuMs;
    return { cpuMs, peakMiB: this.peakMiB, timelineMiB: this.timelineMiB };
  }
}
