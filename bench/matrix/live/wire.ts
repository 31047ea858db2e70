// What the live clients and the live server agree on.
import type { Cell } from '../cells.ts';
import { FLOOD, meanCostMs, workOf, type Work } from '../workload.ts';

/** Holds a `WireWork` as JSON. */
export const WORK_HEADER = 'x-model-work';
/** A resource apart, so that the proxy learns nothing about the requests that are measured. */
export const WARM_UP_RESOURCE = 'secrets';

/** As the proxy counts a compressed response. */
const GZIP_RATIO = 10;
/** What two cores can encrypt, delay and relay with time to spare. */
const MAX_WIRE_BYTES_PER_SECOND = 40e6;

export interface WireWork extends Pick<Work, 'cpuMs' | 'etcdMs'> {
  readonly wireBytes: number;
  readonly isCompressed: boolean;
}

export function tokenOf(namespace: string, name: string): string {
  return `${namespace}.${name}`;
}

export function holderOf(token: string): { namespace: string; name: string } {
  const [namespace = '', name = ''] = token.split('.');
  return { namespace, name };
}

/** The bytes on the wire for each byte of a LIST's response. */
export function listScaleOf(cell: Cell): number {
  const costMs = meanCostMs(cell);
  const perSecond = Math.min(FLOOD.maxPerSecond, (1000 * cell.workers) / costMs);
  const bytesPerSecond = perSecond * workOf('list', '', costMs).responseBytes;
  return Math.min(1 / GZIP_RATIO, MAX_WIRE_BYTES_PER_SECOND / bytesPerSecond);
}
