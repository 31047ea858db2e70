import { performance } from 'node:perf_hooks';
import type { ApiClient } from '../cluster/api-client.ts';
import type { Probe } from './prober.ts';

/** Always there, small, and read from etcd, so that it is slow when either is. */
const PROBE_PATH = '/api/v1/namespaces/default';
const PROBE_TIMEOUT_MS = 10_000;

export function serverProbe(api: Pick<ApiClient, 'request'>): Probe {
  return (done) => {
    const before = performance.eventLoopUtilization();
    api.request({ method: 'GET', path: PROBE_PATH, timeoutMs: PROBE_TIMEOUT_MS }).then(
      // A 403 or 404 is timed as well as a 200.
      ({ status }) => {
        const ownBusyMs = performance.eventLoopUtilization(before).active;
        done(status < 500 && status !== 429 ? { ownBusyMs } : undefined);
      },
      () => done(undefined),
    );
  };
}
