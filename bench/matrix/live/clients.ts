import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../../src/util/clock.ts';
import { Operation, type Failure } from '../../load/operation.ts';
import type { Route } from '../../load/plan.ts';
import { Recorder } from '../../load/recorder.ts';
import { openTransport, type Transport } from '../../load/transport.ts';
import { rateLimited } from '../../simulator/rate-limited.ts';
import { seededRandom } from '../../simulator/seeded-random.ts';
import type { Cell } from '../cells.ts';
import { drawCostMs, FLOOD, QUIET, workOf, type RequestKind, type Work } from '../workload.ts';
import { listScaleOf, tokenOf, WARM_UP_RESOURCE, WORK_HEADER, type WireWork } from './wire.ts';

export const WARM_UP_MS = 1500;
const MAX_BURST_MS = 600_000;

export interface ClientsPlan {
  readonly cell: Cell;
  readonly seed: number;
  readonly route: Route;
  readonly tenant: 'noisy' | 'quiet';
  readonly kind: RequestKind;
}

export interface Measurement {
  /** How many workers the responses stand for. */
  readonly workers: number;
  readonly p99Ms: number;
  readonly failed: number;
  readonly firstFailure: string | null;
}

/** One tenant's clients. */
export class Clients {
  private readonly transport: Transport;
  private readonly costRandom: () => number;
  private readonly unanswered = new Set<Operation>();
  private turn = 0;
  private window: { recorder: Recorder; startMs: number; cpuMs: number } | undefined;

  constructor(private readonly plan: ClientsPlan) {
    this.transport = openTransport(plan.route, 'http2');
    this.costRandom = seededRandom(plan.seed);
  }

  /** Waves of requests that take no work, and open as many connections as the load will need. */
  async warmUp(waveSize: number): Promise<void> {
    const { kind, tenant } = this.plan;
    const work = workOf(kind, tenant, 1);
    const target = work.target.replace('configmaps', WARM_UP_RESOURCE);
    const endMs = performance.now() + WARM_UP_MS;
    // Each identity has its turn, so that the proxy knows every token.
    while (performance.now() < endMs || this.turn < FLOOD.identities) {
      const wave = Array.from({ length: waveSize }, () => this.send({ ...work, target }, false));
      const failure = (await Promise.all(wave)).find(Boolean);
      if (failure) throw new Error(`A request of the warm-up failed: ${failure.reason}`);
    }
  }

  startFlood(perSecond: number): void {
    // Another seed, or the gap before a request would go with its cost.
    const random = seededRandom(this.plan.seed + 1);
    const sendAgain = rateLimited(systemClock, random, perSecond, () => {
      void this.send(this.nextWork()).then(sendAgain);
    });
    for (let count = 0; count < FLOOD.clients; count++) sendAgain();
  }

  startQuiet(): void {
    let dueMs = performance.now();
    const sendNow = (): void => {
      void this.send(this.nextWork());
      dueMs += 1000 / QUIET.perSecond;
      setTimeout(sendNow, Math.max(0, dueMs - performance.now()));
    };
    sendNow();
  }

  /** As on the virtual clock, it counts what ends in this time, and what is unanswered after it. */
  async measure(durationMs: number): Promise<Measurement> {
    const [recorder, startMs] = [new Recorder(durationMs, 'closed'), performance.now()];
    const window = (this.window = { recorder, startMs, cpuMs: 0 });
    await sleep(durationMs);
    this.window = undefined;
    const elapsedMs = performance.now() - startMs;
    for (const { intent } of this.unanswered) {
      recorder.record('unfinished', intent.sentMs - startMs, elapsedMs);
    }
    const { latencyMs, failed, firstFailure } = recorder.result(0);
    return {
      workers: window.cpuMs / elapsedMs,
      p99Ms: latencyMs?.p99 ?? NaN,
      failed,
      firstFailure,
    };
  }

  /** The milliseconds until all have been served. */
  async burst(size: number): Promise<number> {
    const startMs = performance.now();
    const sendUntilServed = async (work: Work): Promise<void> => {
      const failure = await this.send(work);
      if (failure?.cause === 429) await sendUntilServed(work);
      else if (failure) throw new Error(`A request of the burst failed: ${failure.reason}`);
    };
    const served = Array.from({ length: size }, () => sendUntilServed(this.nextWork()));
    await Promise.race([Promise.all(served), sleep(MAX_BURST_MS)]);
    return performance.now() - startMs;
  }

  private nextWork(): Work {
    const { cell, kind, tenant } = this.plan;
    const isSmall = tenant === 'quiet' || kind === 'watch';
    return workOf(kind, tenant, isSmall ? QUIET.cpuMs : drawCostMs(cell, this.costRandom));
  }

  /** Gives the failure, if the last try is one. A watch that stays open is served by its first event. */
  private send(work: Work, staysOpen = this.plan.kind === 'watch'): Promise<Failure | undefined> {
    const { method, target: path, cpuMs, responseBytes } = work;
    return new Promise((resolve) => {
      const end = (operation: Operation, failure?: Failure): void => {
        const { window } = this;
        if (this.unanswered.delete(operation) && window) {
          const sentMs = operation.intent.sentMs - window.startMs;
          const endedMs = performance.now() - window.startMs;
          window.recorder.record(
            failure ? 'failed' : 'completed',
            sentMs,
            endedMs,
            failure?.reason,
          );
          if (!failure) window.cpuMs += cpuMs;
        }
        resolve(failure);
      };
      const operation = new Operation(
        {
          transport: this.transport,
          readBytesPerSecond: undefined,
          onSetback: () => undefined,
          onCompleted: end,
          onFailed: end,
        },
        {
          call: { method, path, body: method === 'PUT' ? '{}'.padEnd(responseBytes) : undefined },
          headers: this.nextHeaders(work),
          sentMs: performance.now(),
          events: staysOpen ? 1 : undefined,
        },
      );
      this.unanswered.add(operation);
      operation.send();
    });
  }

  private nextHeaders({ method, cpuMs, etcdMs, responseBytes }: Work): Record<string, string> {
    const { cell, kind, tenant } = this.plan;
    const identity = this.turn++ % (tenant === 'quiet' ? 1 : FLOOD.identities);
    const isCompressed = kind === 'list';
    const wireBytes = Math.ceil(responseBytes * (isCompressed ? listScaleOf(cell) : 1));
    const wireWork: WireWork = { cpuMs, etcdMs, wireBytes, isCompressed };
    return {
      authorization: `Bearer ${tokenOf(tenant, `client-${identity}`)}`,
      'accept-encoding': 'gzip',
      [WORK_HEADER]: JSON.stringify(wireWork),
      ...(method === 'PUT' && { 'content-length': String(responseBytes) }),
    };
  }
}
