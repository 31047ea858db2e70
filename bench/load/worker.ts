// A process of clients. It obeys one order at a time from `LoadProcess`, and answers each.
import { setTimeout as sleep } from 'node:timers/promises';
import { LoadRunner } from './load-runner.ts';
import type { Plan } from './plan.ts';
import type { LoadMeasurement } from './recorder.ts';

export type Order =
  | { readonly do: 'prepare'; readonly plan: Plan }
  | { readonly do: 'start' }
  | { readonly do: 'settle'; readonly graceMs: number }
  | { readonly do: 'stop' };

export interface Answer {
  readonly error?: string;
  readonly measurements?: Record<string, LoadMeasurement>;
}

let runners: LoadRunner[] = [];

async function obey(order: Order): Promise<Answer> {
  switch (order.do) {
    case 'prepare':
      runners = order.plan.loads.map((load) => new LoadRunner(order.plan, load));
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

process.on('message', (order: Order) => {
  void obey(order)
    .catch((error: unknown) => ({ error: (error as Error).message }))
    .then((answer) => process.send?.(answer));
});
process.on('disconnect', () => process.exit());
