// An install as it looks from outside, through the API server.
import type {
  V1ClusterRoleBinding,
  V1Deployment,
  V1Lease,
  V1PodSpec,
} from '@kubernetes/client-node';
import type { InstallName } from '../install/names.ts';
import { replicaStatusSchema, type ReplicaStatus } from '../install/status.ts';
import { allowing, getObject, listAll, type Api, type Plain } from '../kube-client/objects.ts';
import { GROUP_LABEL, leasesPath, REPORT_ANNOTATION } from '../replicas/lease/lease.ts';
import { readReport } from '../replicas/lease/report.ts';
import { UserError } from '../util/errors.ts';

const USUAL_NAME = { namespace: 'evenkeel', name: 'evenkeel' };
/** Far beyond a renewal, as this machine's clock may differ from the nodes'. */
const SILENT_AFTER_MS = 60_000;

export interface Installed extends InstallName {
  readonly api: Api;
  readonly deployment: Plain<V1Deployment>;
  readonly podSpec: Plain<V1PodSpec> | undefined;
  /** The proxy's own user. */
  readonly user: string;
  /** The live ones. A replica of version 0.1.0 tells no status. */
  readonly replicas: readonly { name: string; status: ReplicaStatus | undefined }[];
  /** The value of a flag of `serve`, which is empty for a switch; undefined if it is not passed. */
  flag(name: string): string | undefined;
}

/** Goes by ClusterRoleBindings, which no tenant can forge. Who may not list them gets the usual name. */
export async function findInstall(api: Api): Promise<InstallName> {
  const bindings = await listAll<V1ClusterRoleBinding>(
    api,
    '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings',
    { labelSelector: 'app.kubernetes.io/name=evenkeel' },
  ).catch(allowing(403));
  const found = (bindings ?? []).flatMap(({ metadata, subjects = [] }) =>
    subjects.flatMap(({ name, namespace }) =>
      name === metadata.name && namespace ? [{ namespace, name }] : [],
    ),
  );
  if (found.length <= 1) return found[0] ?? USUAL_NAME;
  const names = found.map(({ namespace, name }) => `${namespace}/${name}`).join(', ');
  throw new UserError(`the cluster has several installs; pass --install with one of ${names}`);
}

export async function readInstall(api: Api, install: InstallName): Promise<Installed | undefined> {
  const { namespace, name } = install;
  const path = `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`;
  const deployment = await getObject<V1Deployment>(api, path);
  if (!deployment) return undefined;
  const podSpec = deployment.spec?.template.spec;
  const replicas = await liveReplicas(api, install);
  return {
    ...{ ...install, api, deployment, podSpec, replicas },
    user: `system:serviceaccount:${namespace}:${podSpec?.serviceAccountName ?? 'default'}`,
    flag: (flag) =>
      podSpec?.containers[0]?.args
        ?.findLast((arg) => arg.split('=', 1)[0] === flag)
        ?.slice(flag.length + 1),
  };
}

export async function liveReplicas(api: Api, group: InstallName): Promise<Installed['replicas']> {
  const leases = await listAll<V1Lease>(api, leasesPath(group), {
    labelSelector: `${GROUP_LABEL}=${group.name}`,
  });
  return leases
    .filter(({ spec }) => Date.now() - Date.parse(spec?.renewTime ?? '') < SILENT_AFTER_MS)
    .map(({ metadata }) => {
      const report = readReport(metadata.annotations?.[REPORT_ANNOTATION]);
      const status = typeof report === 'string' ? undefined : report.status;
      return { name: metadata.name, status: replicaStatusSchema.safeParse(status).data };
    });
}

/** Each answer once. */
export function toldBy<T>(
  { replicas }: Pick<Installed, 'replicas'>,
  read: (status: ReplicaStatus) => T | undefined,
): T[] {
  return [...new Set(replicas.flatMap(({ status }) => (status && read(status)) ?? []))];
}
