import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { orThrow } from '../../src/kube/status.ts';
import { RecentRequests } from '../../src/operator/dry-run/recent-requests.ts';
import { BUILT_IN_POLICY } from '../../src/policy/complete-policy.ts';
import type { Origin } from '../../src/telemetry/activity/activity-window.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { excerptOf } from '../../src/usage/history/excerpt.ts';
import { HistoryFiles } from '../../src/usage/history/files.ts';
import { History } from '../../src/usage/history/history.ts';
import { isoOf } from '../../src/usage/tally.ts';
import { MINUTE_MS } from '../../src/usage/timeline.ts';
import { Workspace } from '../sandbox/workspace.ts';

const MINUTES = 60;
const REQUESTS_PER_MINUTE = 60_000;
const MINUTES_PER_WEEK = 7 * 24 * 60;
const RESOURCES = ['pods', 'configmaps', 'secrets', 'services', 'endpoints'];

/** An hour of 1,000 requests a second on a virtual clock, from 40 teams with five users and five kinds of request each. */
export async function measureHistory(): Promise<string[]> {
  const workspace = new Workspace();
  const startMs = Date.UTC(2030, 0);
  let nowMs = startMs;
  const history = new History(
    new HistoryFiles(workspace.directory, createLog('warn')),
    () => nowMs,
  );
  const recent = new RecentRequests();
  const origins = Array.from({ length: 1000 }, (_, at) => originOf(at));
  const { user, system } = process.cpuUsage();
  for (let minute = 0; minute < MINUTES; minute++) {
    for (let sent = 0; sent < REQUESTS_PER_MINUTE; sent += origins.length) {
      for (const [at, origin] of origins.entries()) {
        history.charge(origin, 1, 0, { heldSeatMs: 0, workSeatMs: 1 + at / 77 });
        recent.add(origin, 1);
      }
    }
    nowMs += MINUTE_MS;
    await history.stop();
  }
  const used = process.cpuUsage({ user, system });
  const bytes = readdirSync(workspace.directory).reduce(
    (sum, name) => sum + statSync(join(workspace.directory, name)).size,
    0,
  );
  const readMs = performance.now();
  await excerptOf(history, new URLSearchParams({ since: isoOf(startMs), until: isoOf(nowMs) }));
  const lines = [
    `${((used.user + used.system) / MINUTES / REQUESTS_PER_MINUTE).toFixed(2)} µs of CPU a request`,
    `${(bytes / MINUTES / 1024).toFixed(1)} KiB a minute, or ${Math.round(((bytes / MINUTES) * MINUTES_PER_WEEK) / 2 ** 20)} MiB a week`,
    `${Math.round(performance.now() - readMs)} ms to read an hour`,
  ];
  await workspace.close();
  return lines;
}

function originOf(index: number): Origin {
  const [team, account] = [`team-${index % 40}`, `account-${Math.floor(index / 40) % 5}`];
  const tenant = { ...BUILT_IN_POLICY.unlisted, name: team };
  const user = `system:serviceaccount:${team}:${account}`;
  return {
    payer: { tenant, limitedBy: tenant, user, flow: user, mayUseHeadroom: true },
    caller: user,
    userAgent: `${account}/v1.2.3 (linux/amd64) kubernetes/0123abc`,
    info: orThrow(
      parseRequest('GET', `/api/v1/namespaces/${team}/${RESOURCES[Math.floor(index / 200)]}`),
    ),
  };
}
