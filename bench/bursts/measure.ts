import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'undici';
import { startRelayProcess } from '../network/distance.ts';
import { spreadOf } from '../report/statistics.ts';
import { HelperProcess } from '../sandbox/helper-process.ts';
import { startProxy } from '../sandbox/proxy-process.ts';
import { startSandbox, type Sandbox } from '../sandbox/sandbox.ts';
import { endProcess } from '../sandbox/workspace.ts';
import type { Burst, BurstOrders, BurstResult } from './client-process.ts';
import type { CaseName } from './cases.ts';

const REPEATS = 3;
const TIMEOUT_MS = 60_000;
const QUIET_INTERVAL_MS = 20;
const OBJECT = '/api/v1/namespaces/default';
const MAPS = `${OBJECT}/configmaps`;
const NEWCOMERS = Array.from({ length: 2000 }, (_, index) => `newcomer-${index}`);
const INITIAL_EVENTS = { count: 480, bytes: 20_000 };
const POLICY = `version: 1
tenants:
  - { name: noisy, subjects: [{ kind: User, name: noisy }] }
  - { name: quiet, subjects: [{ kind: User, name: quiet }] }
`;

type Load = Pick<Burst, 'path' | 'tokens' | 'bytes'>;
/** Figures by name. */
type Figures = Record<string, number>;

export async function measureBursts(names: readonly CaseName[]): Promise<void> {
  const users = ['noisy', 'quiet', ...NEWCOMERS].map((name) => ({ name, groups: ['readers'] }));
  const sandbox = await startSandbox({ users });
  try {
    await prepare(sandbox);
    const cases = casesOf(sandbox);
    for (const name of names) {
      const runs: Figures[] = [];
      while (runs.length < REPEATS) runs.push(await cases[name]());
      process.stdout.write(`${name}\n`);
      for (const figure of new Set(runs.flatMap(Object.keys))) {
        const {
          median = 0,
          min = 0,
          max = 0,
        } = spreadOf(runs.map((run) => run[figure] ?? 0)) ?? {};
        const text = (value: number): string => value.toFixed(figure === 'ratio' ? 2 : 0);
        process.stdout.write(
          `  ${figure.padEnd(20)} ${text(median)} (${text(min)}–${text(max)})\n`,
        );
      }
    }
  } finally {
    await sandbox.stop();
  }
}

async function prepare(sandbox: Sandbox): Promise<void> {
  await sandbox.request('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: 'readers' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'Group', name: 'readers' }],
  });
  const data = { text: 'x'.repeat(INITIAL_EVENTS.bytes) };
  for (let index = 0; index < INITIAL_EVENTS.count; index++)
    await sandbox.request('POST', MAPS, { metadata: { name: `map-${index}` }, data });
}

function casesOf(sandbox: Sandbox): Record<CaseName, () => Promise<Figures>> {
  const noisy = (count: number): string[] => Array<string>(count).fill(sandbox.tokenOf('noisy'));
  const get = (tokens: string[]): Load => ({ path: OBJECT, tokens, bytes: 0 });
  const bytes = INITIAL_EVENTS.count * INITIAL_EVENTS.bytes;
  return {
    requests: () => storm(sandbox, get(noisy(20_000))),
    watches: () =>
      storm(sandbox, { path: `${OBJECT}/secrets?watch=1`, tokens: noisy(50_000), bytes: 0 }),
    'unknown-tokens': () => storm(sandbox, get(Array.from({ length: 20_000 }, () => randomUUID()))),
    'new-tokens': () =>
      besideDirect(sandbox, 80, get(NEWCOMERS.map((name) => sandbox.tokenOf(name)))),
    'initial-events': () =>
      besideDirect(sandbox, 40, { path: `${MAPS}?watch=1`, tokens: noisy(1), bytes }),
  };
}

/** A quiet tenant's latency, from the start of a storm until its last request has been answered. */
function storm(sandbox: Sandbox, load: Load): Promise<Figures> {
  return withProxy(sandbox, sandbox.url, async (url, get) => {
    const latenciesMs: Promise<number>[] = [];
    const quiet = setInterval(() => latenciesMs.push(get('quiet')), QUIET_INTERVAL_MS);
    const { durationMs, countByStatus } = await send(sandbox, url, load).finally(() =>
      clearInterval(quiet),
    );
    const sorted = (await Promise.all(latenciesMs)).sort((a, b) => a - b);
    const at = (part: number): number => sorted[Math.ceil(part * sorted.length) - 1] ?? NaN;
    const figures = {
      'quiet p50, ms': at(0.5),
      'quiet p99, ms': at(0.99),
      'storm, ms': durationMs,
    };
    return { ...figures, ...statusFigures(countByStatus) };
  });
}

/** Clients and proxy are together, and the API server is a round trip away from both. */
async function besideDirect(sandbox: Sandbox, distanceMs: number, load: Load): Promise<Figures> {
  const origin = await startRelayProcess(sandbox, distanceMs);
  const direct = await send(sandbox, origin, load);
  const { durationMs, countByStatus } = await withProxy(sandbox, origin, (url) =>
    send(sandbox, url, load),
  );
  const times = { 'direct, ms': direct.durationMs, 'Evenkeel, ms': durationMs };
  return { ...times, ratio: durationMs / direct.durationMs, ...statusFigures(countByStatus) };
}

function statusFigures(countByStatus: BurstResult['countByStatus']): Figures {
  const nameOf = (status: string): string => (status === '0' ? 'no response' : `status ${status}`);
  return Object.fromEntries(
    Object.entries(countByStatus).map(([status, count]) => [nameOf(status), count]),
  );
}

/** A new proxy, which has served both tenants for two seconds. `get` times a GET; one that fails took for ever. */
async function withProxy<T>(
  sandbox: Sandbox,
  upstream: string,
  use: (url: string, get: (user: string) => Promise<number>) => Promise<T>,
): Promise<T> {
  const flags = [`--policy=${sandbox.workspace.write('bursts-policy.yaml', POLICY)}`];
  const proxy = await startProxy(sandbox, {
    flags,
    kubeconfig: sandbox.kubeconfigFor('admin', upstream),
  });
  const client = new Client(proxy.url, {
    connect: { ca: sandbox.ca },
    allowH2: true,
    pipelining: 1000,
  });
  const get = async (user: string): Promise<number> => {
    const startMs = performance.now();
    const headers = { authorization: `Bearer ${sandbox.tokenOf(user)}` };
    const { statusCode, body } = await client.request({
      method: 'GET',
      path: OBJECT,
      headers,
      blocking: false,
    });
    await body.dump();
    return statusCode === 200 ? performance.now() - startMs : Infinity;
  };
  try {
    await get('noisy');
    for (let elapsedMs = 0; elapsedMs < 2000; elapsedMs += QUIET_INTERVAL_MS + (await get('quiet')))
      await sleep(QUIET_INTERVAL_MS);
    return await use(proxy.url, get);
  } finally {
    await client.destroy();
    await proxy.stop();
  }
}

async function send({ workspace, ca }: Sandbox, url: string, load: Load): Promise<BurstResult> {
  const client = new HelperProcess<BurstOrders>(workspace, 'bursts/client-process');
  try {
    return await client.order('send', { ...load, url, ca, timeoutMs: TIMEOUT_MS });
  } finally {
    await endProcess(client.child);
  }
}
