import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import { DUMP_PATH } from '../../direct/sampling/dump.ts';
import { caConfigMapOf } from '../../install/names.ts';
import { callApi, getObject } from '../../kube-client/objects.ts';
import { configMapNameOf } from '../../policy/sources/configmap.ts';
import { fault, ok, some, type Finding } from '../finding.ts';
import { toldBy, type Installed } from '../installed.ts';

const FOLLOW = ['list', 'watch'];
const APPLY = ['create', 'patch'];

interface Target {
  readonly group?: string;
  readonly resource?: string;
  readonly namespace?: string | undefined;
  readonly name?: string;
  readonly path?: string;
}

/** Asks the API server for each right that the proxy's flags and policy call for. */
export async function checkRbac(installed: Installed): Promise<Finding[]> {
  const { user } = installed;
  const missing = [];
  for (const [verbs, target] of neededRights(installed)) {
    for (const verb of verbs) {
      const { path, resource, name, namespace } = target;
      const words = [verb, path, resource, name, namespace && `in ${namespace}`];
      if (!(await mayProxy(installed, verb, target))) missing.push(words.filter(Boolean).join(' '));
    }
  }
  const unguarded = await checkGuard(installed);
  if (missing.length === 0) return [ok(`${user} has the rights that it needs`), ...unguarded];
  const advice =
    'run "helm upgrade --reuse-values" to restore the roles; to confine with policyConfigMap, set confinement.enabled';
  return [fault(`${user} may not ${some(missing)}`, advice), ...unguarded];
}

export async function mayProxy(
  { api, user, namespace }: Installed,
  verb: string,
  target: Target,
): Promise<boolean> {
  const groups = ['authenticated', 'serviceaccounts', `serviceaccounts:${namespace}`].map(
    (group) => `system:${group}`,
  );
  const attributes = target.path ? 'nonResourceAttributes' : 'resourceAttributes';
  const { status } = await callApi<V1SubjectAccessReview>(api, {
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
    body: { spec: { user, groups, [attributes]: { verb, ...target } } },
  });
  return status?.allowed === true;
}

/** These rights are safe only under the chart's admission policy. */
async function checkGuard(installed: Installed): Promise<Finding[]> {
  const { api, name } = installed;
  const webhook = {
    group: 'admissionregistration.k8s.io',
    resource: 'mutatingwebhookconfigurations',
    name: `${name}-route-pods`,
  };
  const targets = [webhook, { resource: 'configmaps', name: caConfigMapOf(installed) }];
  if (
    !(await Promise.all(targets.map((target) => mayProxy(installed, 'patch', target)))).includes(
      true,
    )
  )
    return [];
  const guards = ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'].map(
    (resource) => getObject(api, `/apis/${webhook.group}/v1/${resource}/${name}-install`),
  );
  if ((await Promise.all(guards)).every(Boolean)) return [];
  const advice = 'install the chart again; give "helm template" the cluster\'s --kube-version';
  return [
    fault(
      `the proxy may write across the cluster, and the admission policy ${name}-install does not bound it`,
      advice,
    ),
  ];
}

function* neededRights(installed: Installed): Generator<readonly [string[], Target]> {
  const { namespace, name } = installed;
  const has = (flag: string): boolean => installed.flag(flag) !== undefined;
  const modes = toldBy(installed, ({ policy }) => policy.directTraffic);
  yield [['create'], { group: 'authorization.k8s.io', resource: 'subjectaccessreviews' }];
  yield [FOLLOW, { resource: 'namespaces' }];
  yield [['get'], { resource: 'namespaces', name: 'default' }];
  yield [['create'], { resource: 'events', namespace }];
  yield [
    [...FOLLOW, ...APPLY, 'delete'],
    { group: 'coordination.k8s.io', resource: 'leases', namespace },
  ];
  const policy = installed.flag('--policy-configmap');
  if (policy) yield [FOLLOW, { resource: 'configmaps', ...configMapNameOf(policy) }];
  if (has('--upstream-endpoints'))
    yield [FOLLOW, { group: 'discovery.k8s.io', resource: 'endpointslices', namespace: 'default' }];
  if (has('--service')) yield [FOLLOW, { resource: 'services', namespace, name }];
  if (installed.flag('--route-pods') === 'policy')
    yield [['patch'], { resource: 'services', namespace, name }];
  if (has('--inject-ca-bundle')) {
    const webhooks = {
      group: 'admissionregistration.k8s.io',
      resource: 'mutatingwebhookconfigurations',
    };
    yield [[...FOLLOW, 'patch'], { ...webhooks, name: `${name}-route-pods` }];
  }
  const secret = installed.flag('--tls-secret-name');
  if (secret) {
    yield [[...FOLLOW, ...APPLY], { resource: 'secrets', namespace, name: secret }];
    const where = has('--route-pods') && !has('--pod-ca-configmap') ? undefined : namespace;
    yield [
      [...FOLLOW, ...APPLY],
      { resource: 'configmaps', namespace: where, name: caConfigMapOf(installed) },
    ];
  }
  if (modes.some((mode) => mode !== 'ignore')) yield [['get'], { path: DUMP_PATH }];
  if (!modes.includes('confine')) return;
  for (const resource of ['flowschemas', 'prioritylevelconfigurations'])
    yield [APPLY, { group: 'flowcontrol.apiserver.k8s.io', resource, name: `${name}-confined` }];
}
