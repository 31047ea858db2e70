// One tenant's clients, in a process of their own, so that a flood never delays the quiet clock.
import { takeOrders } from '../../sandbox/helper-process.ts';
import { Clients, type ClientsPlan } from './clients.ts';

let clients: Clients;

const orders = {
  warmUp({ waveSize, ...plan }: ClientsPlan & { waveSize: number }): Promise<void> {
    clients = new Clients(plan);
    return clients.warmUp(waveSize);
  },
  startFlood: (perSecond: number) => clients.startFlood(perSecond),
  startQuiet: () => clients.startQuiet(),
  measure: (durationMs: number) => clients.measure(durationMs),
  burst: (size: number) => clients.burst(size),
};
export type ClientsOrders = typeof orders;

takeOrders(orders);
