import type { ProbeOutcome, Probes } from '../../concurrency/sampling/sampler.ts';
import type { ApiServer } from './api-server.ts';

/** Always there, small, and read from etcd, so that it is slow when either is. */
const PROBE_PATH = '/api/v1/namespaces/default';
const PROBE_TIMEOUT_MS = 10_000;

export function serverProbes({ client, pinger }: Pick<ApiServer, 'client' | 'pinger'>): Probes {
  return {
    ping: (done) => pinger.ping(done),
    probe(done) {
      const sentMs = performance.now();
      const loop = performance.eventLoopUtilization();
      client.request({ method: 'GET', path: PROBE_PATH, timeoutMs: PROBE_TIMEOUT_MS }).then(
        ({ status }) => done(outcomeOf(status), performance.eventLoopUtilization(loop).active),
        () => done(performance.now() - sentMs > PROBE_TIMEOUT_MS / 2 ? 'failed' : 'down'),
      );
    },
  };
}

function outcomeOf(status: number): ProbeOutcome {
  if (status >= 500) return 'failed';
  if (status === 429) return 'overloaded';
  return status >= 400 ? 'refused' : 'served';
}
