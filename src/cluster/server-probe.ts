import type { ProbeOutcome, Probes } from '../concurrency/sampler.ts';
import type { ServerClient } from './server-client.ts';

/** Always there, small, and read from etcd, so that it is slow when either is. */
const PROBE_PATH = '/api/v1/namespaces/default';
const PROBE_TIMEOUT_MS = 10_000;

export function serverProbes(client: Pick<ServerClient, 'request' | 'ping'>): Probes {
  return {
    ping: (done) => client.ping(done),
    probe(done) {
      const sentMs = performance.now();
      client.request({ method: 'GET', path: PROBE_PATH, timeoutMs: PROBE_TIMEOUT_MS }).then(
        ({ status }) => done(outcomeOf(status)),
        () => done(performance.now() - sentMs > PROBE_TIMEOUT_MS / 2 ? 'overloaded' : 'down'),
      );
    },
  };
}

function outcomeOf(status: number): ProbeOutcome {
  if (status === 429 || status >= 500) return 'overloaded';
  return status >= 400 ? 'refused' : 'served';
}
