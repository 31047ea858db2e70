import { performance } from 'node:perf_hooks';
import type { ApiClient } from '../cluster/api-client.ts';
import type { Probe } from './prober.ts';

/** Always there, small, and read from etcd, so that it is slow when either is. */
const PROBE_PATH = '/api/v1/namespaces/default';
const PROBE_TIMEOUT_MS = 10_000;

export function serverProbe(api: Pick<ApiClient, 'request'>): Probe {
  return (done, isCached) => {
    const before = performance.eventLoopUtilization();
    const sentMs = performance.now();
    const report = (isAlive: boolean): void =>
      done(isAlive ? { ownBusyMs: performance.eventLoopUtilization(before).active } : undefined);
    const path = isCached ? `${PROBE_PATH}?resourceVersion=0` : PROBE_PATH;
    // A refusal is timed as well as a 200, and a time-out shows a very slow server, not a new one.
    api.request({ method: 'GET', path, timeoutMs: PROBE_TIMEOUT_MS }).then(
      ({ status }) => report(status < 500),
      () => report(performance.now() - sentMs > PROBE_TIMEOUT_MS / 2),
    );
  };
}
