import { setTimeout as sleep } from 'node:timers/promises';
import type { Forwarder } from '../proxy/forward.ts';
import { CLOSE_POLL_MS, END_WITHIN_MS, type Relay } from '../proxy/relay.ts';
import type { Listener } from '../server/listener.ts';

/** A few watches need not take the whole grace period. */
const WIDEST_GAP_MS = 100;

/**
 * Lets short requests finish, queued ones too, and ends watches cleanly over `watchGraceMs`, so that
 * their clients do not all come back at once. Gives the number of requests that were still open at
 * the deadline, and so were aborted.
 */
export async function shutDown(
  listener: Listener,
  forwarder: Forwarder,
  deadlineMs: number,
  watchGraceMs = 0,
): Promise<number> {
  const { connections } = listener;
  const startMs = performance.now();
  const endMs = startMs + Math.max(deadlineMs, watchGraceMs > 0 ? watchGraceMs + END_WITHIN_MS : 0);
  listener.server.close();
  connections.retireAll();
  forwarder.isShuttingDown = true;
  const neverEnding = (): Relay[] =>
    [...forwarder.longRunning.values()].filter(({ mayNeverEnd }) => mayNeverEnd);
  const delaysMs = spread(neverEnding(), watchGraceMs);
  while (connections.size > 0 && performance.now() < endMs) {
    const elapsedMs = performance.now() - startMs;
    for (const relay of neverEnding())
      if ((delaysMs.get(relay) ?? 0) <= elapsedMs) relay.closeGracefully();
    await sleep(CLOSE_POLL_MS);
  }
  const cutRequests = connections.openExchanges;
  connections.destroyAll();
  forwarder.buffers.stop();
  return cutRequests;
}

/** Watches go in their order, evenly. An exec or a log cannot be resumed, so those go last. */
function spread(relays: readonly Relay[], graceMs: number): Map<Relay, number> {
  const watches = relays.filter(({ isWatch }) => isWatch).length;
  const gapMs = Math.min(WIDEST_GAP_MS, graceMs / Math.max(1, watches));
  let place = 0;
  return new Map(relays.map((relay) => [relay, gapMs * (relay.isWatch ? place++ : watches)]));
}
