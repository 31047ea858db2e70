import { ApiClient } from '../../kube-client/api-client.ts';
import { loadCluster, type Cluster } from '../../kubeconfig/cluster.ts';
import { createLog } from '../../telemetry/log.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { printable } from '../../util/printable.ts';
import type { ClusterFlags } from '../flags.ts';

/** Calls the API server itself, as the kubeconfig's user. Each failure is a `UserError`, safe to print. */
export async function askCluster<T>(
  cluster: Cluster,
  ask: (api: ApiClient) => Promise<T>,
): Promise<T> {
  const api = new ApiClient(cluster);
  try {
    return await ask(api);
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(`cannot read from ${cluster.origin}: ${printable(messageOf(error))}`);
  } finally {
    api.close();
  }
}

export async function askClusterOf<T>(
  flags: ClusterFlags,
  ask: (api: ApiClient) => Promise<T>,
): Promise<T> {
  return askCluster(await loadCluster(flags.kubeconfig, createLog('error'), flags.context), ask);
}
