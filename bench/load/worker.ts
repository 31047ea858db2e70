// A process of clients. It obeys one order at a time from `LoadProcess`, and answers each.
import { setTimeout as sleep } from 'node:timers/promises';
import { InformerRunner } from './informer-runner.ts';
import { LoadRunner } from './load-runner.ts';
import type { Endpoint, LoadPlan, Plan } from './plan.ts';
import type { LoadMeasurement } from './recorder.ts';
import type { PortPicker } from './transport.ts';

export type Order =
  | { readonly do: 'prepare'; readonly plan: Plan }
  | { readonly do: 'start' }
  | { readonly do: 'settle'; readonly graceMs: number }
  | { readonly do: 'stop' };

/** May come at any time, and gets no answer. */
export interface WorkerEvent {
  readonly endpoints: readonly Endpoint[];
}

export interface Answer {
  readonly error?: string;
  readonly measurements?: Record<string, LoadMeasurement>;
}

let runners: (LoadRunner | InformerRunner)[] = [];
let endpoints: readonly Endpoint[] = [];

/** As with a Service, only new connections follow the endpoints; an open one stays where it is. */
function portPicker(replica: number | undefined): PortPicker {
  let turn = 0;
  return () => {
    const preferred = endpoints.filter((endpoint) => endpoint.replica === replica);
    const choices = preferred.length > 0 ? preferred : endpoints;
    return choices[turn++ % choices.length]?.port ?? 0;
  };
}

function runnerFor(plan: Plan, loadPlan: LoadPlan): LoadRunner | InformerRunner {
  const { mix, bypass, replica } = loadPlan.load;
  const Runner = mix[0]?.kind === 'informer' ? InformerRunner : LoadRunner;
  return new Runner(plan, loadPlan, plan.endpoints && !bypass ? portPicker(replica) : undefined);
}

async function takeOrders(order: Order): Promise<Answer> {
  switch (order.do) {
    case 'prepare':
      endpoints = order.plan.endpoints ?? [];
      runners = order.plan.loads.map((load) => runnerFor(order.plan, load));
      await Promise.all(runners.map((runner) => runner.prepare()));
      return {};
    case 'start':
      for (const runner of runners) runner.start();
      return {};
    case 'settle': {
      const deadlineMs = performance.now() + order.graceMs;
      while (performance.now() < deadlineMs && !runners.every((runner) => runner.isSettled())) {
        await sleep(10);
      }
      return {};
    }
    case 'stop': {
      const stopped = runners.splice(0).map((runner) => [runner.load.name, runner.stop()] as const);
      return { measurements: Object.fromEntries(stopped) };
    }
  }
}

process.on('message', (message: Order | WorkerEvent) => {
  if ('endpoints' in message) {
    endpoints = message.endpoints;
    return;
  }
  void takeOrders(message)
    .catch((error: unknown) => ({ error: (error as Error).message }))
    .then((answer) => process.send?.(answer));
});
process.on('disconnect', () => process.exit());
