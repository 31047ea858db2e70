import { isIPv6 } from 'node:net';
import { dirname } from 'node:path/posix';
import { UserError } from '../../util/errors.ts';
import {
  FRONT_DOOR_GROUP,
  FRONT_PROXY_NAME,
  LOOPBACK,
  OWN_USER,
  POLICY_CONFIG_MAP,
  PROBES,
} from '../names.ts';
import type { ServerManifest } from './server-manifest.ts';

const UID_HEADERS_SINCE_MINOR = 33;
const STATE_HOME = '/var/lib';

export interface NodeLayout extends ServerManifest {
  readonly image: string;
  /** Holds the proxy's files. */
  readonly dir: string;
  readonly adminPort: number;
  readonly alsoListen?: readonly string[];
}

export function needed({ flags }: ServerManifest, name: string): string {
  const value = flags.value(name);
  if (!value)
    throw new UserError(`the API server's manifest lacks ${name}=VALUE, which kubeadm sets`);
  return value;
}

/** A later flag wins, or for a list adds to it. So the patch also fits the manifest that an upgrade writes. */
export function serverPatch({ flags, minorVersion }: ServerManifest): object[] {
  const container = '/spec/containers/0';
  const added = [
    `--bind-address=${LOOPBACK}`,
    flags.values('--requestheader-allowed-names').length > 0 &&
      `--requestheader-allowed-names=${FRONT_PROXY_NAME}`,
    minorVersion >= UID_HEADERS_SINCE_MINOR && '--requestheader-uid-headers=X-Remote-Uid',
  ].filter(Boolean);
  return [
    ...added.map((value) => ({ op: 'add', path: `${container}/command/-`, value })),
    // Through a dead proxy they would get the API server killed.
    ...PROBES.map((probe) => ({
      op: 'add',
      path: `${container}/${probe}/httpGet/host`,
      value: LOOPBACK,
    })),
  ];
}

export function ownKubeconfig(node: NodeLayout): object {
  const name = 'evenkeel';
  const cluster = {
    server: `https://${LOOPBACK}:${needed(node, '--secure-port')}`,
    // kubeadm's certificate lacks the loopback address.
    'tls-server-name': 'kubernetes',
    'certificate-authority': needed(node, '--client-ca-file'),
  };
  const user = {
    'client-certificate': `${node.dir}/client.crt`,
    'client-key': `${node.dir}/client.key`,
  };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
}

export function staticPod(node: NodeLayout): object {
  const { flags, dir, image, adminPort } = node;
  const address = needed(node, '--advertise-address');
  const shared = [
    '--tls-cert-file',
    '--tls-private-key-file',
    '--client-ca-file',
    '--requestheader-client-ca-file',
  ];
  const names = flags.values('--requestheader-allowed-names');
  const { namespace, name: group } = FRONT_DOOR_GROUP;
  const args = [
    'serve',
    '--front-door',
    `--listen=${isIPv6(address) ? `[${address}]` : address}:${needed(node, '--secure-port')}`,
    ...(node.alsoListen ?? []).map((other) => `--also-listen=${other}`),
    `--admin-listen=${LOOPBACK}:${adminPort}`,
    `--kubeconfig=${dir}/kubeconfig.yaml`,
    ...shared.map((flag) => `${flag}=${needed(node, flag)}`),
    ...(names.length > 0
      ? [`--requestheader-allowed-names=${[...new Set([...names, FRONT_PROXY_NAME])].join()}`]
      : []),
    `--proxy-client-cert-file=${dir}/front-proxy.crt`,
    `--proxy-client-key-file=${dir}/front-proxy.key`,
    `--policy-configmap=${namespace}/${POLICY_CONFIG_MAP}`,
    `--replica-group=${namespace}/${group}`,
    // Its successor cannot start until it has gone.
    '--shutdown-watch-termination-grace-period=0s',
  ];
  const mounts = [
    ...[...new Set([dir, ...shared.map((flag) => dirname(needed(node, flag)))])].map(
      (path, at) => ({ name: `files-${at}`, mountPath: path, readOnly: true }),
    ),
    { name: 'state', mountPath: `${STATE_HOME}/evenkeel` },
  ];
  const httpGet = { host: LOOPBACK, port: adminPort, path: '/healthz' };
  const container = {
    name: 'evenkeel',
    image,
    imagePullPolicy: 'IfNotPresent',
    args,
    env: [{ name: 'XDG_STATE_HOME', value: STATE_HOME }],
    resources: { requests: { cpu: '500m', memory: '512Mi' } },
    startupProbe: { httpGet, periodSeconds: 1, failureThreshold: 600 },
    livenessProbe: { httpGet, periodSeconds: 5, timeoutSeconds: 15, failureThreshold: 3 },
    // Only root may read kubeadm's keys.
    securityContext: {
      runAsUser: 0,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] },
    },
    volumeMounts: mounts,
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: 'evenkeel',
      namespace: 'kube-system',
      labels: { component: 'evenkeel', tier: 'control-plane' },
    },
    spec: {
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      terminationGracePeriodSeconds: 3,
      securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
      containers: [container],
      volumes: mounts.map(({ name, mountPath: path }) => ({
        name,
        hostPath: { path, type: 'DirectoryOrCreate' },
      })),
    },
  };
}

/** The proxy relays without these. It needs them for the policy, the group and the operator's routes. */
export function ownRights(): object {
  const apiGroup = 'rbac.authorization.k8s.io';
  const { namespace } = FRONT_DOOR_GROUP;
  const rule = (group: string, resources: string[], ...verbs: string[]): object => ({
    apiGroups: [group],
    resources,
    verbs,
  });
  const granted = (kind: string, scope: object, rules: object[]): object[] => {
    const name = 'evenkeel-front-door';
    const head = { apiVersion: `${apiGroup}/v1`, kind, metadata: { name, ...scope } };
    const subjects = [{ apiGroup, kind: 'User', name: OWN_USER }];
    return [
      { ...head, rules },
      { ...head, kind: `${kind}Binding`, roleRef: { apiGroup, kind, name }, subjects },
    ];
  };
  const items = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ...granted('ClusterRole', {}, [
      rule('authorization.k8s.io', ['subjectaccessreviews'], 'create'),
      rule('', ['namespaces'], 'get', 'list', 'watch'),
      rule(
        'admissionregistration.k8s.io',
        ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'],
        'list',
      ),
      rule('apiregistration.k8s.io', ['apiservices'], 'list'),
      rule('discovery.k8s.io', ['endpointslices'], 'list'),
    ]),
    ...granted('Role', { namespace }, [
      { ...rule('', ['configmaps'], 'list', 'watch'), resourceNames: [POLICY_CONFIG_MAP] },
      rule('', ['events'], 'create'),
      rule('coordination.k8s.io', ['leases'], 'list', 'watch', 'create', 'patch', 'delete'),
    ]),
  ];
  return { apiVersion: 'v1', kind: 'List', items };
}
