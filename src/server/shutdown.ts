import { setTimeout as sleep } from 'node:timers/promises';
import type { Listener } from './listener.ts';
import type { Proxy } from './proxy.ts';

const POLL_MS = 50;

/**
 * Lets short requests finish, queued ones too, and ends watches and streams cleanly. Gives the
 * number of requests that were still open at the deadline, and so were cut.
 */
export async function drain(listener: Listener, proxy: Proxy, deadlineMs: number): Promise<number> {
  const { connections } = listener;
  const endMs = performance.now() + deadlineMs;
  listener.retire();
  while (connections.size > 0 && performance.now() < endMs) {
    proxy.windDown();
    await sleep(POLL_MS);
  }
  const cutRequests = connections.openExchanges;
  listener.destroy();
  proxy.stop();
  return cutRequests;
}
