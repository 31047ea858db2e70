import type { V1Pod } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import { Flags, headerFaultIn } from '../../front-door/kubeadm/server-manifest.ts';
import {
  FRONT_DOOR_GROUP,
  FRONT_PROXY_NAME,
  POLICY_CONFIG_MAP,
  PROBES,
} from '../../front-door/names.ts';
import { allowing, listAll, type Api, type Plain } from '../../kube-client/objects.ts';
import { isLoopback } from '../../util/host.ts';
import { counted, fault, ok, warning, type Finding } from '../finding.ts';
import { liveReplicas, toldBy, type Installed } from '../installed.ts';
import { WARN_BEFORE_MS } from './certificate.ts';

const NAMES = '--requestheader-allowed-names';
const PATCH = 'patch the API server on that node, as docs/front-door.md says';
const RERUN = 'run "evenkeel front-door" and its script again on each node';

type Pod = Plain<V1Pod>;

/** Empty where no replica stands at an API server's address. A hosted control plane has no mirror pods, only Leases. */
export async function checkFrontDoor(api: Api): Promise<Finding[]> {
  const podsOf = async (component: string): Promise<Pod[]> =>
    (await listAll<V1Pod>(api, '/api/v1/namespaces/kube-system/pods', {
      labelSelector: `component=${component}`,
    }).catch(allowing(403))) ?? [];
  const proxies = await podsOf('evenkeel');
  const replicas = (await liveReplicas(api, FRONT_DOOR_GROUP).catch(allowing(403))) ?? [];
  if (proxies.length + replicas.length === 0) return [];
  const servers = proxies.length > 0 ? await podsOf('kube-apiserver') : [];
  return [
    ...servers.flatMap((server) =>
      checkNode(
        server,
        proxies.find(({ spec }) => spec?.nodeName === server.spec?.nodeName),
      ),
    ),
    replicas.length < proxies.length
      ? fault(
          `${replicas.length} of ${counted(proxies.length, 'replica')} in the group`,
          "apply rbac.yaml, and read the others' logs",
        )
      : ok(`${counted(replicas.length, 'replica')} in the group`),
    ...checkStatus({ replicas }),
  ];
}

function checkNode(server: Pod, proxy: Pod | undefined): Finding[] {
  const node = server.spec?.nodeName ?? '';
  if (!proxy)
    return [
      warning(
        `${node} has no proxy, so requests go around through it`,
        'change that node over too',
      ),
    ];
  const [ofServer, ofProxy] = [flagsOf(server), flagsOf(proxy)];
  const names = new Set(ofServer.values(NAMES));
  const headerFault = headerFaultIn(ofServer);
  const findings = [
    !isLoopback(ofServer.value('--bind-address') ?? '') &&
      fault(
        `the API server on ${node} holds the node's address, as after an upgrade with no patch`,
        PATCH,
      ),
    PROBES.some(
      (probe) => !isLoopback(server.spec?.containers[0]?.[probe]?.httpGet?.host ?? 'localhost'),
    ) &&
      fault(
        `the API server's probes on ${node} pass through the proxy, and would kill it with the proxy`,
        PATCH,
      ),
    names.size > 0 && !names.has(FRONT_PROXY_NAME)
      ? fault(`the API server on ${node} refuses the proxy's certificate`, PATCH)
      : !isDeepStrictEqual(names, new Set(ofProxy.values(NAMES))) &&
        fault(`the proxy and the API server on ${node} differ in ${NAMES}`, RERUN),
    headerFault !== undefined &&
      fault(`the API server on ${node} ${headerFault}`, 'correct that flag'),
  ].filter((finding) => finding !== false);
  return findings.length > 0 ? findings : [ok(`on ${node} the proxy has the API server's address`)];
}

function flagsOf({ spec }: Pod): Flags {
  const { command = [], args = [] } = spec?.containers[0] ?? {};
  return new Flags([...command, ...args]);
}

function checkStatus(group: Pick<Installed, 'replicas'>): Finding[] {
  if (group.replicas.length === 0) return [];
  const endMs = Math.min(...toldBy(group, ({ certificate }) => Date.parse(certificate.expiresAt)));
  const until = `the first certificate to expire is valid until ${Number.isFinite(endMs) ? new Date(endMs).toISOString().slice(0, 10) : 'an unknown day'}`;
  const renew = `${RERUN}, and "kubeadm certs renew apiserver"`;
  const source = `${FRONT_DOOR_GROUP.namespace}/${POLICY_CONFIG_MAP}`;
  const modes = toldBy(group, ({ policy }) => policy.mode).join(' and ');
  return [
    endMs < Date.now() + WARN_BEFORE_MS
      ? (endMs < Date.now() ? fault : warning)(until, renew)
      : ok(until),
    ...toldBy(group, ({ certificate }) => certificate.problem).map((problem) =>
      fault(problem, renew),
    ),
    toldBy(group, ({ policy }) => policy.isGood).includes(false)
      ? fault(
          `${source} is missing or bad; the last good policy is in force, in mode ${modes}`,
          'create it, or mend what "evenkeel check" finds',
        )
      : ok(`the policy is in force, in mode ${modes}`),
  ];
}
