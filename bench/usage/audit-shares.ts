import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import type { UsageReport } from '../../src/usage/tally.ts';
import { startProxy } from '../sandbox/proxy-process.ts';
import { startSandbox, type Sandbox } from '../sandbox/sandbox.ts';
import { runEvenkeel } from './evenkeel.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
const DURATION_MS = 15_000;
const CALLS = {
  lister: { method: 'GET', path: MAPS },
  pager: { method: 'GET', path: `${MAPS}?limit=50` },
  getter: { method: 'GET', path: `${MAPS}/map-1` },
  writer: { method: 'PATCH', path: `${MAPS}/map-2` },
};
type Tenant = keyof typeof CALLS;
const TENANTS = Object.keys(CALLS) as Tenant[];

/** For each tenant: its clients, and the pause of each between requests. */
const MIXES: Record<string, Record<Tenant, readonly [clients: number, pauseMs: number]>> = {
  calm: { lister: [1, 2000], pager: [1, 200], getter: [2, 20], writer: [1, 40] },
  'LIST flood': { lister: [50, 0], pager: [1, 200], getter: [2, 20], writer: [1, 40] },
  'GET flood': { lister: [1, 1000], pager: [1, 200], getter: [100, 0], writer: [1, 40] },
  'all flood': { lister: [10, 0], pager: [20, 0], getter: [50, 0], writer: [20, 0] },
};

/** Each tenant's share of the work, as the proxy has measured it and as the server's audit log tells it. */
export async function measureAuditShares(): Promise<string[]> {
  const lines = [];
  for (const [name, mix] of Object.entries(MIXES)) {
    const sandbox = await startSandbox({
      audit: true,
      users: TENANTS.map((each) => ({ name: each, groups: ['teams'] })),
    });
    try {
      const [measured = [], estimated = []] = (await reportsOf(sandbox, mix)).map(sharesOf);
      const worst = Math.max(
        ...measured.map((share, at) => Math.abs(share - (estimated[at] ?? 0))),
      );
      const pairs = TENANTS.map(
        (tenant, at) => `${tenant} ${measured[at]?.toFixed(1)}/${estimated[at]?.toFixed(1)}`,
      );
      lines.push(
        `${name}: at most ${worst.toFixed(1)} points apart; proxy/log, %: ${pairs.join(', ')}`,
      );
    } finally {
      await sandbox.stop();
    }
  }
  return lines;
}

async function reportsOf(sandbox: Sandbox, mix: (typeof MIXES)[string]): Promise<UsageReport[]> {
  await sandbox.request('POST', '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: 'teams' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'Group', name: 'teams' }],
  });
  for (let index = 0; index < 500; index++)
    await sandbox.request('POST', MAPS, {
      metadata: { name: `map-${index}` },
      data: { text: 'x'.repeat(3000) },
    });
  const tenants = TENANTS.map((name) => ({ name, subjects: [{ kind: 'User', name }] }));
  const policy = `--policy=${sandbox.workspace.write('policy.json', JSON.stringify({ version: 1, tenants }))}`;
  const proxy = await startProxy(sandbox, { flags: [policy] });
  const dispatcher = new Agent({ connect: { ca: sandbox.ca } });
  const endMs = performance.now() + DURATION_MS;
  async function client(tenant: Tenant, pauseMs: number): Promise<void> {
    const { method, path } = CALLS[tenant];
    const headers = {
      authorization: `Bearer ${sandbox.tokenOf(tenant)}`,
      'content-type': 'application/merge-patch+json',
    };
    while (performance.now() < endMs) {
      const body =
        method === 'GET' ? undefined : JSON.stringify({ data: { at: String(performance.now()) } });
      await (
        await request(proxy.url + path, { method, headers, body, dispatcher })
      ).body.arrayBuffer();
      await sleep(pauseMs);
    }
  }
  await Promise.all(
    TENANTS.flatMap((tenant) =>
      Array.from({ length: mix[tenant][0] }, () => client(tenant, mix[tenant][1])),
    ),
  );
  await dispatcher.close();
  const sources = [
    [`--kubeconfig=${sandbox.kubeconfigFor('admin', proxy.url)}`],
    [`--audit-log=${sandbox.auditLogPath}`, policy],
  ];
  return Promise.all(
    sources.map(
      async (flags) =>
        JSON.parse((await runEvenkeel(['usage', '-ojson', ...flags])).stdout) as UsageReport,
    ),
  );
}

/** Among the four, as the log also has the set-up. */
function sharesOf({ tenants }: UsageReport): number[] {
  const work = TENANTS.map(
    (name) => tenants.find(({ tenant }) => tenant === name)?.workSeconds ?? 0,
  );
  const all = work.reduce((sum, seconds) => sum + seconds);
  return work.map((seconds) => (100 * seconds) / all);
}
