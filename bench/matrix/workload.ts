// What the clients of a cell send, on the virtual clock and live alike.
import type { ServerModel } from '../simulator/model/model-server.ts';
import type { Cell } from './cells.ts';

export const FLOOD = { clients: 200, maxPerSecond: 1100, identities: 50 };
export const QUIET = { perSecond: 50, cpuMs: 5 };
/** How many requests a burst sends at once. */
export const BURST_SIZES = { get: 300, write: 300, list: 60, watch: 200 };
export const POLICY = {
  version: 1,
  tenants: ['noisy', 'quiet'].map((name) => ({ name, namespaces: [name] })),
};

const TAIL = { meanMs: 50, sigma: 1.5 };
const OBJECT_BYTES = 3000;
/** As kube-apiserver encodes JSON. */
const LIST_BYTES_PER_MS = 36_000;

export type RequestKind = keyof typeof BURST_SIZES;

export interface Work {
  readonly method: 'GET' | 'PUT';
  readonly target: string;
  readonly cpuMs: number;
  readonly etcdMs: number;
  readonly responseBytes: number;
}

export function serverOf({
  workers,
  discipline,
  roundTripMs,
  jitterMs,
  etcdMs,
}: Cell): ServerModel {
  return {
    cores: workers,
    discipline,
    networkMs: roundTripMs,
    jitterMs,
    etcdNetworkMs: etcdMs,
    etcdParallelism: Infinity,
    innerSeats: Infinity,
    noise: 0.2,
  };
}

export function meanCostMs({ cost }: Cell): number {
  return cost === 'tail' ? TAIL.meanMs : cost;
}

export function drawCostMs({ cost }: Cell, random: () => number): number {
  if (cost !== 'tail') return cost;
  const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return TAIL.meanMs * Math.exp(TAIL.sigma * normal - TAIL.sigma ** 2 / 2);
}

export function workOf(kind: RequestKind, namespace: string, cpuMs: number): Work {
  const collection = `/api/v1/namespaces/${namespace}/configmaps`;
  const read = { method: 'GET', cpuMs, etcdMs: 0.2, responseBytes: OBJECT_BYTES } as const;
  switch (kind) {
    case 'get':
      return { ...read, target: `${collection}/one` };
    case 'write':
      return { ...read, method: 'PUT', target: `${collection}/one`, etcdMs: 2 };
    case 'list':
      return { ...read, target: collection, responseBytes: Math.ceil(cpuMs * LIST_BYTES_PER_MS) };
    case 'watch':
      return { ...read, target: `${collection}?watch=1` };
  }
}

/** The requests that outside load keeps inside the server, which is enough to fill it twice. */
export function outsideLoadOf({ workers }: Cell): { requests: number; cpuMs: number } {
  return { requests: Math.max(100, 2 * workers), cpuMs: 50 };
}
