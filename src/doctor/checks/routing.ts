import type { V1Pod, V1Service } from '@kubernetes/client-node';
import { isIP } from 'node:net';
import {
  caConfigMapOf,
  isNeverRouted,
  pathOf,
  ROUTE_LABEL,
  ROUTED_SELECTOR,
} from '../../install/names.ts';
import { HOST_VARIABLE } from '../../install/routing/pod-patch.ts';
import {
  allowing,
  callApi,
  getObject,
  listAll,
  listObjects,
  type Api,
  type Plain,
} from '../../kube-client/objects.ts';
import { counted, fault, ok, skipped, some, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';

const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';

/** Any level of Pod Security admits it. */
const TRIAL_POD = {
  metadata: { generateName: 'evenkeel-doctor-' },
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'trial',
        image: 'evenkeel-doctor',
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
  },
};

type Pod = Plain<V1Pod>;

export async function routedNamespaces(installed: Installed): Promise<string[]> {
  const labelled = await listAll(installed.api, '/api/v1/namespaces', {
    labelSelector: ROUTED_SELECTOR,
    fieldSelector: 'status.phase=Active',
  });
  return labelled
    .map(({ metadata }) => metadata.name)
    .filter((name) => !isNeverRouted(name, installed));
}

/** For the hook that runs before `helm uninstall`. */
export async function checkNoRoutedPods(api: Api): Promise<Finding> {
  const names = [];
  for await (const pod of routedPods(api)) names.push(nameOf(pod));
  if (names.length === 0) return ok('no pod needs the proxy');
  return fault(
    `the proxy is still needed by ${counted(names.length, 'pod')}: ${some(names)}`,
    `remove the label ${ROUTE_LABEL} from their namespaces and replace them, or go on regardless with "helm uninstall --no-hooks"`,
  );
}

export async function checkRouting(installed: Installed): Promise<Finding[]> {
  const namespaces = await routedNamespaces(installed);
  const [first] = namespaces;
  const findings = await checkRoutedPods(installed, namespaces);
  if (first === undefined) return findings;
  return [
    ...findings,
    ...(await tryNewPod(installed, first, namespaces)),
    ...(await checkOlderPods(installed, namespaces)),
  ];
}

async function checkRoutedPods(
  { api, namespace, name }: Installed,
  namespaces: string[],
): Promise<Finding[]> {
  const service = await getObject<V1Service>(api, pathOf(namespace, 'services', name));
  if (!service)
    return [fault(`the Service ${name} does not exist`, 'run "helm upgrade" to restore it')];
  let count = 0;
  const stranded = [];
  for await (const pod of routedPods(api)) {
    count++;
    const isThere = (host: string): boolean => !isIP(host) || host === service.spec?.clusterIP;
    if (hostsOf(pod).length > 0 && !hostsOf(pod).some(isThere)) stranded.push(nameOf(pod));
  }
  const where = namespaces.length > 0 ? `the namespaces ${some(namespaces)}` : 'no namespace';
  const summary = ok(`routed: ${where}; ${counted(count, 'pod')}`);
  if (stranded.length === 0) return [summary];
  return [
    summary,
    fault(`pods call an address that the Service no longer has: ${some(stranded)}`, 'replace them'),
  ];
}

/** A dry run goes through admission and stores nothing. */
async function tryNewPod(
  installed: Installed,
  namespace: string,
  namespaces: string[],
): Promise<Finding[]> {
  const { api } = installed;
  const path = `${pathOf(namespace, 'pods')}?dryRun=All`;
  const pod = await callApi<V1Pod>(api, { method: 'POST', path, body: TRIAL_POD }).catch(
    allowing(400, 403, 422),
  );
  if (!pod)
    return [skipped(`${namespace} refuses a trial pod`, `look for ${HOST_VARIABLE} in a new pod`)];
  const [host] = hostsOf(pod);
  if (host === undefined) {
    const advice =
      installed.flag('--route-pods') === 'webhook'
        ? "let the API servers reach port 8443 of the proxy's pods, and check the webhook's caBundle"
        : 'set podRouting.enabled=true, and see that a replica runs';
    return [fault(`a new pod in ${namespace} would go direct`, advice)];
  }
  const trusted = pod.spec?.volumes
    ?.flatMap(({ projected }) => projected?.sources ?? [])
    .map(({ configMap }) => configMap?.name)
    .find(Boolean);
  const routed = ok(`new pods call ${host}`);
  if (trusted === undefined || trusted === 'kube-root-ca.crt') return [routed];
  const copies = await listAll(api, '/api/v1/configmaps', {
    fieldSelector: `metadata.name=${trusted}`,
  });
  const having = new Set(copies.map(({ metadata }) => metadata.namespace));
  const lacking = namespaces.filter((each) => !having.has(each));
  if (lacking.length === 0) return [routed];
  const advice =
    trusted === caConfigMapOf(installed)
      ? "read the replicas' logs; a ResourceQuota may keep it out"
      : 'create it there, with the key ca.crt';
  return [
    fault(`new pods cannot start without the ConfigMap ${trusted} in ${some(lacking)}`, advice),
  ];
}

async function checkOlderPods({ api }: Installed, namespaces: string[]): Promise<Finding[]> {
  const names = [];
  const selectors = { labelSelector: `!${ROUTE_LABEL}`, fieldSelector };
  for (const namespace of namespaces) {
    for await (const pod of listObjects<V1Pod>(api, pathOf(namespace, 'pods'), selectors))
      names.push(nameOf(pod));
  }
  if (names.length === 0) return [];
  const advice = 'replace them, as with "kubectl -n NAMESPACE rollout restart deployment"';
  return [warning(`pods in routed namespaces go direct: ${some(names)}`, advice)];
}

function routedPods(api: Api): AsyncIterable<Pod> {
  return listObjects<V1Pod>(api, '/api/v1/pods', { labelSelector: ROUTED_SELECTOR, fieldSelector });
}

function hostsOf({ spec }: Pod): string[] {
  const variables = spec?.containers.flatMap(({ env = [] }) => env) ?? [];
  return variables.flatMap(({ name, value }) => (name === HOST_VARIABLE && value ? [value] : []));
}

function nameOf({ metadata }: Pod): string {
  return `${metadata?.namespace}/${metadata?.name}`;
}
