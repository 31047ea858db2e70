import { join } from 'node:path';
import type { Admission } from '../admission/admission.ts';
import type { DirectTraffic } from '../direct/direct-traffic.ts';
import { RecentRequests } from '../operator/dry-run/recent-requests.ts';
import { certificateFolder } from '../server/tls/self-signed.ts';
import type { Activity } from '../telemetry/activity/activity.ts';
import type { Log } from '../telemetry/log.ts';
import { HistoryFiles } from '../usage/history/files.ts';
import { History, TICK_MS } from '../usage/history/history.ts';

/** By default each cluster and port has a folder of its own, as one machine may run several proxies. */
export function openHistory(
  flag: string | undefined,
  origin: string,
  port: number,
  log: Log,
): History {
  const cluster = `${new URL(origin).host.replaceAll(/[^\w.-]/g, '_')}-at-${port}`;
  return new History(
    new HistoryFiles(flag ?? join(certificateFolder(undefined), 'history', cluster), log),
  );
}

/** Has the history, and the requests that a dry run tries, follow what is served. */
export function recordUsage(
  history: History,
  activity: Activity,
  admission: Admission,
  direct: DirectTraffic,
): RecentRequests {
  const recent = new RecentRequests();
  let hasServed = false;
  activity.onCharge = (origin, requests, refused, cost) => {
    hasServed = true;
    history.charge(origin, requests, refused, cost);
    if (requests + refused > 0) recent.add(origin, requests + refused);
  };
  setInterval(() => {
    const { workClock, targetSlowdown } = admission.controller;
    // The slowdown is measured only while requests pass.

    const isSlow = hasServed && workClock.slowdown > targetSlowdown;
    history.tick(isSlow || admission.isFull || direct.isServerOverloaded);
    recent.tick();
    hasServed = false;
  }, TICK_MS).unref();
  return recent;
}
