import { parseRequest } from '../../src/kube/request/parse-request.ts';
import type { RequestInfo } from '../../src/kube/request/request-info.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { seededRandom } from '../simulator/seeded-random.ts';
import { serviceAccount } from '../simulator/simulate-scenario.ts';
import { Observations, Simulation, type ClientGroup } from '../simulator/simulation.ts';
import type { Cell } from './cells.ts';
import type { Figures, Precision, Runner, Trial } from './trials.ts';
import {
  BURST_SIZES,
  drawCostMs,
  FLOOD,
  outsideLoadOf,
  QUIET,
  serverOf,
  workOf,
  type RequestKind,
} from './workload.ts';

export const VIRTUAL_PRECISION: Precision = { responses: 4000, minMs: 10_000, maxMs: 600_000 };
/** A proxy has been up for a while when the load comes. */
const IDLE_MS = 5000;
const MAX_BURST_MS = 600_000;

/** Runs cells on the virtual clock. Both ways draw the same costs in the same order. */
export class VirtualRunner implements Runner {
  constructor(
    private readonly policy: Policy,
    private readonly seed: number,
  ) {}

  run(cell: Cell, trial: Trial, isProxied: boolean): Promise<Figures[]> {
    const { simulation, sender } = this.start(cell, isProxied);
    const [flood, quiet] = [new Observations(), new Observations()];
    if (trial.floodPerSecond > 0) {
      const pace = { loop: 'closed', inFlight: FLOOD.clients } as const;
      const next = sender('noisy', cell.kind, this.costsOf(cell));
      simulation.add({ pace, maxPerSecond: trial.floodPerSecond, next }, flood);
    }
    if (trial.hasQuietTenant) {
      const pace = { loop: 'open', perSecond: QUIET.perSecond } as const;
      simulation.add({ pace, next: sender('quiet', 'get', () => QUIET.cpuMs) }, quiet);
    }
    const { server } = simulation;
    const outside = outsideLoadOf(cell);
    const figures = trial.phases.map(({ roundTripMs, hasOutsideLoad, settleMs, measureMs }) => {
      server.model = { ...server.model, networkMs: roundTripMs };
      const stop = server.startOutsideLoad(hasOutsideLoad ? outside.requests : 0, outside.cpuMs);
      simulation.measure(settleMs, measureMs);
      stop();
      return { floodWorkers: flood.cpuMs / measureMs, quietP99Ms: quiet.percentileMs(0.99) };
    });
    return Promise.resolve(figures);
  }

  burst(cell: Cell, kind: RequestKind, isProxied: boolean): Promise<number> {
    const { simulation, sender } = this.start(cell, isProxied);
    const { clock } = simulation;
    const next = sender('noisy', kind, kind === 'watch' ? () => QUIET.cpuMs : this.costsOf(cell));
    const startMs = clock.nowMs();
    const experiences = Array.from({ length: BURST_SIZES[kind] }, () => {
      const experience = new Observations();
      const request = next();
      // As client-go does, it tries again after a rejection.
      const sendUnlessServed = (): void => {
        if (experience.latenciesMs.length === 0)
          simulation.send({ next: () => request }, experience, sendUnlessServed);
      };
      sendUnlessServed();
      return experience;
    });
    const endMs = (): number => Math.max(...experiences.map(({ lastServedMs }) => lastServedMs));
    while (Number.isNaN(endMs()) && clock.nowMs() - startMs < MAX_BURST_MS) clock.advance(100);
    return Promise.resolve(endMs() - startMs || MAX_BURST_MS);
  }

  private costsOf(cell: Cell): () => number {
    const random = seededRandom(this.seed);
    return () => drawCostMs(cell, random);
  }

  private start(
    cell: Cell,
    isProxied: boolean,
  ): {
    simulation: Simulation;
    sender: (namespace: string, kind: RequestKind, costMs: () => number) => ClientGroup['next'];
  } {
    const { policy, seed } = this;
    const simulation = new Simulation({ seed, seats: policy.seats, server: serverOf(cell) });
    const tenancy = new Tenancy(() => simulation.clock.nowMs());
    tenancy.setPolicy(policy);
    simulation.admission.configure(policy, tenancy);
    simulation.clock.advance(IDLE_MS);
    return {
      simulation,
      sender(namespace, kind, costMs) {
        const { method, target } = workOf(kind, namespace, 0);
        const info = parseRequest(method, target) as RequestInfo;
        const payers = Array.from(
          { length: namespace === 'quiet' ? 1 : FLOOD.identities },
          (_, at) => tenancy.payerFor(serviceAccount(namespace, `client-${at}`), undefined, info),
        );
        let turn = 0;
        return () => {
          const { cpuMs, etcdMs, responseBytes } = workOf(kind, namespace, costMs());
          const isWrite = kind === 'write';
          const staysOpen = kind === 'watch';
          return {
            request: { info, cpuMs, etcdMs, responseBytes, isWrite, staysOpen, webhookMs: 0 },
            payer: isProxied ? payers[turn++ % payers.length] : undefined,
          };
        };
      },
    };
  }
}
