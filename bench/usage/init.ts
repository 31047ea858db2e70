import { startSandbox } from '../sandbox/sandbox.ts';
import { mapConcurrently } from '../testbed/admin.ts';
import { runEvenkeel } from './evenkeel.ts';

const TEAMS = 40;
const NAMESPACES = 5000;
const LINES_SHOWN = 24;

/** Each namespace has its team's label, and a RoleBinding for the team's group and for the SREs. */
export async function measureInit(): Promise<string[]> {
  const sandbox = await startSandbox();
  try {
    const rbac = '/apis/rbac.authorization.k8s.io/v1';
    const roleRef = { kind: 'ClusterRole', name: 'edit' };
    await mapConcurrently(
      Array.from({ length: NAMESPACES }, (_, at) => at),
      undefined,
      async (at) => {
        const [team, name] = [`team-${at % TEAMS}`, `app-${at}`];
        await sandbox.request('POST', '/api/v1/namespaces', {
          metadata: { name, labels: { team } },
        });
        const subjects = [`oidc:${team}`, 'oidc:sre'].map((group) => ({
          kind: 'Group',
          name: group,
        }));
        await sandbox.request('POST', `${rbac}/namespaces/${name}/rolebindings`, {
          metadata: { name: 'edit' },
          roleRef,
          subjects,
        });
      },
    );
    const subjects = [
      { kind: 'ServiceAccount', namespace: 'argocd', name: 'argocd-application-controller' },
    ];
    await sandbox.request('POST', `${rbac}/clusterrolebindings`, {
      metadata: { name: 'argocd' },
      roleRef,
      subjects,
    });
    const { stdout, seconds } = await runEvenkeel([
      'init',
      `--kubeconfig=${sandbox.adminKubeconfig}`,
    ]);
    const lines = stdout.trimEnd().split('\n');
    return [
      `${NAMESPACES} namespaces of ${TEAMS} teams: ${seconds.toFixed(1)} s, ${lines.length} lines`,
      ...lines.slice(0, LINES_SHOWN),
      '...',
      ...lines.slice(-3),
    ];
  } finally {
    await sandbox.stop();
  }
}
