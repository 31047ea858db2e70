import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { locatePrograms } from '../../../bench/sandbox/programs.ts';
import { startSandbox, type Sandbox, type SandboxOptions } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';

const server = (await locatePrograms())('kube-apiserver');
const minor = Number(/v1\.(\d+)/.exec(execFileSync(server, ['--version']).toString())[1]);

/** The optional admission policies need a later server than the proxy and the chart do. */
export const canGuardLabels = minor >= 30;
export const canRoutePods = minor >= 34;

const ROUTING_FLAGS = [
  '--feature-gates=MutatingAdmissionPolicy=true',
  '--runtime-config=admissionregistration.k8s.io/v1beta1=true',
];

/** A sandbox that admits pods as a cluster does, and serves MutatingAdmissionPolicy if it can. */
export const startCluster = (options: SandboxOptions) =>
  startSandbox({
    ...options,
    serviceAccountAdmission: true,
    serverFlags: canRoutePods ? ROUTING_FLAGS : [],
  });

export async function create(sandbox: Sandbox, path: string, object: object) {
  const { status, text } = await sandbox.request('POST', path, object);
  assert.equal(status, 201, text);
  return JSON.parse(text);
}

export async function read(sandbox: Sandbox, path: string) {
  const { status, text } = await sandbox.request('GET', path);
  assert.equal(status, 200, text);
  return JSON.parse(text);
}

/** With the service account that a controller would add. */
export async function createNamespace(sandbox: Sandbox, name: string, labels = {}) {
  await create(sandbox, '/api/v1/namespaces', { metadata: { name, labels } });
  const accounts = `/api/v1/namespaces/${name}/serviceaccounts`;
  await create(sandbox, accounts, { metadata: { name: 'default' } });
}

/** The pod as admission leaves it. Nothing is stored. */
export const admitPod = (sandbox: Sandbox, namespace: string, { metadata = {}, spec = {} } = {}) =>
  create(sandbox, `/api/v1/namespaces/${namespace}/pods?dryRun=All`, {
    metadata: { name: 'pod', ...metadata },
    spec: { containers: [{ name: 'main', image: 'main' }], ...spec },
  });

export const environmentOf = ({ env = [] }) =>
  Object.fromEntries(env.map(({ name, value }) => [name, value]));

/** The server takes up a new policy, and a namespace's labels, a moment after they are written. */
export const untilRouted = (sandbox: Sandbox, namespace: string) =>
  waitUntil(`pods in ${namespace} to be routed`, async () => {
    // It answers 503 until it has loaded the schema of pods for the policy.
    const pod = await admitPod(sandbox, namespace).catch(() => undefined);
    return pod && environmentOf(pod.spec.containers[0]).KUBERNETES_SERVICE_HOST && pod;
  });

/** Where a pod's first container gets its token, ca.crt and namespace. */
export function apiAccessOf({ spec }) {
  const { name } = spec.containers[0].volumeMounts.find(
    ({ mountPath }) => mountPath === '/var/run/secrets/kubernetes.io/serviceaccount',
  );
  return Object.assign(
    {},
    ...spec.volumes.find((volume) => volume.name === name).projected.sources,
  );
}

export const caConfigMapOf = (pod) => apiAccessOf(pod).configMap.name;

/** Binds a ClusterRole to a group. */
export const bindRole = (sandbox: Sandbox, role: string, group: string) =>
  create(sandbox, '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: `${role}-${group}` },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
    subjects: [{ kind: 'Group', name: group }],
  });
