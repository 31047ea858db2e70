import type { V1ConfigMap, V1Pod, V1Service } from '@kubernetes/client-node';
import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import {
  CA_KEY,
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
import { covers, parseCertificates } from '../../util/pem.ts';
import { leadsTo, readServingSecret } from '../authority.ts';
import { counted, fault, ok, some, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';

const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';

const NAMESPACES_TRIED = 10;
/** Any level of Pod Security admits it, and so does a quota that asks for limits. */
const TRIAL_POD = {
  metadata: { generateName: 'evenkeel-doctor-' },
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'trial',
        image: 'evenkeel-doctor',
        resources: { limits: { cpu: '100m', memory: '64Mi' } },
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
  for await (const pod of routedPods(api))
    if (!pod.metadata?.deletionTimestamp) names.push(nameOf(pod));
  if (names.length === 0) return ok('no pod needs the proxy');
  return fault(
    `the proxy is still needed by ${counted(names.length, 'pod')}: ${some(names)}`,
    `remove the label ${ROUTE_LABEL} from their namespaces and replace them, or go on regardless with "helm uninstall --no-hooks"`,
  );
}

export async function checkRouting(installed: Installed): Promise<Finding[]> {
  const namespaces = await routedNamespaces(installed);

  const findings = await checkRoutedPods(installed, namespaces);
  if (namespaces.length === 0) return findings;
  return [
    ...findings,
    ...(await tryNewPod(installed, namespaces)),
    ...(await checkOlderPods(installed, namespaces)),
  ];
}

async function checkRoutedPods(installed: Installed, namespaces: string[]): Promise<Finding[]> {
  const { api, namespace, name } = installed;
  const [leaf] = (await servingChainOf(installed)) ?? [];
  const service = await getObject<V1Service>(api, pathOf(namespace, 'services', name));
  if (!service)
    return [
      fault(
        `the Service ${name} does not exist`,
        'run "helm upgrade --reuse-values" to restore it',
      ),
    ];
  let count = 0;
  const stranded = [];
  for await (const pod of routedPods(api)) {
    count++;
    const isThere = (host: string): boolean =>
      !isIP(host) || (host === service.spec?.clusterIP && (!leaf || covers(leaf, host)));
    if (hostsOf(pod).length > 0 && !hostsOf(pod).some(isThere)) stranded.push(nameOf(pod));
  }
  const where = namespaces.length > 0 ? `the namespaces ${some(namespaces)}` : 'no namespace';
  const summary = ok(`routed: ${where}; ${counted(count, 'pod')}`);
  if (stranded.length === 0) return [summary];
  return [
    summary,
    fault(
      `pods call an address that the Service or its certificate no longer has: ${some(stranded)}`,
      'replace them',
    ),
  ];
}

/** A dry run goes through admission and stores nothing. */
async function admitTrialPod(api: Api, namespaces: readonly string[]): Promise<Pod | undefined> {
  for (const namespace of namespaces.slice(0, NAMESPACES_TRIED)) {
    const path = `${pathOf(namespace, 'pods')}?dryRun=All`;
    const pod = await callApi<V1Pod>(api, { method: 'POST', path, body: TRIAL_POD }).catch(
      allowing(400, 403, 422),
    );
    if (pod) return pod;
  }
  return undefined;
}

async function tryNewPod(installed: Installed, namespaces: string[]): Promise<Finding[]> {
  const pod = await admitTrialPod(installed.api, namespaces);
  if (!pod)
    return [
      warning(
        'no routed namespace admits a trial pod, so routing is not checked',
        `look for ${HOST_VARIABLE} in a new pod`,
      ),
    ];
  const namespace = pod.metadata?.namespace;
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
  const findings = trusted === undefined ? [] : await checkTrust(installed, trusted, namespaces);
  return findings.length > 0 ? findings : [ok(`new pods call ${host}`)];
}

/** Each routed namespace needs the ConfigMap that its pods trust, and that must verify the proxy. */
async function checkTrust(
  installed: Installed,
  trusted: string,
  namespaces: string[],
): Promise<Finding[]> {
  const chain = await servingChainOf(installed);
  const lacking = new Set(namespaces);
  const distrusting = [];
  for await (const { metadata, data } of listObjects<V1ConfigMap>(
    installed.api,
    '/api/v1/configmaps',
    { fieldSelector: `metadata.name=${trusted}` },
  )) {
    const { namespace = '' } = metadata;
    if (lacking.delete(namespace) && chain && !leadsTo(chain, data?.[CA_KEY] ?? ''))
      distrusting.push(namespace);
  }
  const isOurs = trusted === caConfigMapOf(installed);
  const advice = isOurs
    ? "read the replicas' logs"
    : "put the certificate's CA in a ConfigMap there, and name it in podRouting.caConfigMap";
  return [
    ...(lacking.size > 0
      ? [
          fault(
            `new pods cannot start without the ConfigMap ${trusted} in ${some([...lacking])}`,
            advice,
          ),
        ]
      : []),
    ...(distrusting.length > 0
      ? [
          fault(
            `pods refuse the proxy's certificate, as ${trusted} lacks its CA in ${some(distrusting)}`,
            advice,
          ),
        ]
      : []),
  ];
}

async function servingChainOf(installed: Installed): Promise<X509Certificate[] | undefined> {
  const chain = (await readServingSecret(installed).catch(allowing(403)))?.data?.['tls.crt'];
  return chain ? parseCertificates(chain, 'the serving certificate') : undefined;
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
