import { randomBytes } from 'node:crypto';
import { ApiClient } from '../../src/kube-client/api-client.ts';
import { loadCluster } from '../../src/kubeconfig/cluster.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { UserError } from '../../src/util/errors.ts';
import type { Route } from '../load/plan.ts';
import type { ProxyHost } from '../sandbox/proxy-process.ts';
import { startSandbox, type Sandbox, type SandboxUser } from '../sandbox/sandbox.ts';
import { makeServingFiles, type ServingFiles } from '../sandbox/serving-files.ts';
import { Workspace } from '../sandbox/workspace.ts';
import { Admin, mapConcurrently, removeTenantLevels, RUN_LABEL } from './admin.ts';

/** The cluster under test, and this machine's means of putting proxies in front of it. */
export interface Testbed extends ProxyHost {
  readonly runId: string;
  readonly server: Route;
  readonly admin: Admin;
  /** Verifies `serving`. */
  readonly ca: string;
  readonly serving: ServingFiles;
  /** Absent for a cluster that the user named. */
  readonly sandbox?: Sandbox;
  namespaceOf(name: string): string;
  close(): Promise<void>;
}

export async function openSandboxTestbed(
  users: readonly SandboxUser[] = [],
): Promise<Testbed & { sandbox: Sandbox }> {
  const sandbox = await startSandbox({ users });
  const { disconnect, ...connection } = await connectTo(sandbox.adminKubeconfig);
  const { workspace, adminKubeconfig, ca, serving } = sandbox;
  return {
    ...connection,
    workspace,
    adminKubeconfig,
    ca,
    serving,
    sandbox,
    namespaceOf: (name) => name,
    async close() {
      disconnect();
      await sandbox.stop();
    },
  };
}

/** Makes nothing in the cluster by itself. Closing it removes all that bears the run's label. */
export async function openClusterTestbed(
  kubeconfig: string,
  makesTenantLevels: boolean,
): Promise<Testbed> {
  const { disconnect, ...connection } = await connectTo(kubeconfig);
  const { runId, admin } = connection;
  const workspace = new Workspace();
  const { authority, serving } = await makeServingFiles(workspace);
  let hasNamedAny = false;
  return {
    ...connection,
    workspace,
    adminKubeconfig: kubeconfig,
    ca: authority.cert,
    serving,
    namespaceOf(name) {
      hasNamedAny = true;
      return `evenkeel-bench-${runId}-${name}`;
    },
    async close() {
      await workspace.close();
      const removals = await Promise.allSettled([
        hasNamedAny && removeNamespaces(admin, runId),
        hasNamedAny && makesTenantLevels && removeTenantLevels(admin, runId),
      ]);
      disconnect();
      const failure = removals.find((removal) => removal.status === 'rejected');
      if (!failure) return;
      const { message } = failure.reason as Error;
      throw new UserError(`Could not clean up (${message}). Run: ${cleanUpCommand(runId)}`);
    },
  };
}

export function cleanUpCommand(runId: string): string {
  return `kubectl delete namespaces,flowschemas,prioritylevelconfigurations -l ${RUN_LABEL}=${runId}`;
}

async function connectTo(
  kubeconfig: string,
): Promise<Pick<Testbed, 'runId' | 'server' | 'admin'> & { disconnect: () => void }> {
  const cluster = await loadCluster(kubeconfig, createLog('warn'));
  const api = new ApiClient(cluster);
  const { ca, servername, rejectUnauthorized } = cluster.tls;
  const { origin, pathPrefix } = cluster;
  return {
    runId: randomBytes(4).toString('hex'),
    server: { origin, pathPrefix, tls: { ca, servername, rejectUnauthorized } },
    admin: new Admin(api),
    disconnect() {
      api.close();
      cluster.credential.stop();
    },
  };
}

async function removeNamespaces(admin: Admin, runId: string): Promise<void> {
  const { items } = await admin.call<{ items: { metadata: { name: string } }[] }>(
    'GET',
    `/api/v1/namespaces?labelSelector=${RUN_LABEL}%3D${runId}`,
  );
  await mapConcurrently(items, undefined, ({ metadata }) =>
    admin.call('DELETE', `/api/v1/namespaces/${metadata.name}`),
  );
}
