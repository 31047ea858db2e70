import assert from 'node:assert/strict';
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../../bench/sandbox/free-port.ts';
import { EVENKEEL_PATH } from '../../../bench/sandbox/proxy-process.ts';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';
import { hasEnded } from '../../../bench/sandbox/workspace.ts';
import { create, read } from '../cluster/cluster.ts';

const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Runs a container as a plain process, whose mounts lie under `root`. */
export const asProcess =
  (program = EVENKEEL_PATH) =>
  (sandbox: Sandbox, { root, args, env, token }) =>
    sandbox.workspace.spawn(
      process.execPath,
      [program, ...args.map((arg) => arg.replace('=/', `=${root}/`))],
      { env: { ...env, HOME: root, TMPDIR: root, KUBECONFIG: sandbox.kubeconfigFor({ token }) } },
    );

/** Starts a pod's container as the kubelet would. The ports are free ones on loopback; all else is the pod's. */
export async function startPod(sandbox: Sandbox, { metadata, spec }, runtime = asProcess()) {
  const namespacePath = `/api/v1/namespaces/${metadata.namespace}`;
  const [container] = spec.containers;
  const root = mkdtempSync(join(sandbox.workspace.directory, 'pod-'));
  const tokenPath = `${namespacePath}/serviceaccounts/${spec.serviceAccountName}/token`;
  const { token } = (await create(sandbox, tokenPath, { spec: {} })).status;
  const writablePaths = [];
  for (const { name, mountPath } of container.volumeMounts) {
    const { secret, configMap, emptyDir } = spec.volumes.find((volume) => volume.name === name);
    mkdirSync(root + mountPath, { recursive: true });
    if (emptyDir) {
      chmodSync(root + mountPath, 0o777);
      writablePaths.push(mountPath);
      continue;
    }
    const source = secret ? `secrets/${secret.secretName}` : `configmaps/${configMap?.name}`;
    const { data } =
      mountPath === ACCOUNT_FOLDER
        ? { data: { token, 'ca.crt': sandbox.ca } }
        : await read(sandbox, `${namespacePath}/${source}`);
    for (const [key, value] of Object.entries<string>(data))
      writeFileSync(join(root, mountPath, key), value, secret ? 'base64' : 'utf8');
  }

  const addressByPort = new Map<string, string>();
  for (const { name, containerPort } of container.ports ?? []) {
    const address = `127.0.0.1:${await freePort()}`;
    addressByPort.set(name, address).set(String(containerPort), address);
  }
  const args = container.args.map((arg) =>
    arg.replace(/=:(\d+)$/, (_, port) => `=${addressByPort.get(port)}`),
  );
  const { hostname, port } = new URL(sandbox.url);
  const env = {
    POD_IP: '127.0.0.1',
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
  };
  const listFiles = () => readdirSync(root, { recursive: true });
  const given = new Set(listFiles());

  const child = runtime(sandbox, { root, args, env, token, mounts: container.volumeMounts });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'])
    child[name].on('data', (text) => (printed[name] += text));

  async function passes({ httpGet }) {
    const url = `http://${addressByPort.get(httpGet.port)}${httpGet.path}`;
    return (await fetch(url).catch(() => undefined))?.ok;
  }
  return {
    ...{ root, child, printed, addressByPort },
    /** What a read-only root would have refused. */
    writtenFiles: () =>
      listFiles().filter(
        (path) =>
          !given.has(path) && !writablePaths.some((folder) => `/${path}`.startsWith(folder)),
      ),
    isReady: async () =>
      (await passes(container.livenessProbe)) && passes(container.readinessProbe),
    /** Where a Service of the namespace sends its traffic. */
    async addressBehind(service: string) {
      const { selector, ports } = (await read(sandbox, `${namespacePath}/services/${service}`))
        .spec;
      assert.deepEqual({ ...metadata.labels, ...selector }, metadata.labels);
      return addressByPort.get(ports[0].targetPort);
    },
  };
}

/** Makes one pod of a Deployment, as its controllers would, and runs it until its probes pass. */
export async function runReplica(sandbox: Sandbox, namespace: string, name: string, runtime?) {
  const deployment = await read(
    sandbox,
    `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`,
  );
  const { metadata, spec } = deployment.spec.template;
  const pod = await create(sandbox, `/api/v1/namespaces/${namespace}/pods`, {
    metadata: { ...metadata, generateName: 'replica-' },
    spec,
  });
  const started = await startPod(sandbox, pod, runtime);
  await waitUntil('its probes to pass', () => {
    assert.ok(!hasEnded(started.child), started.printed.stderr);
    return started.isReady();
  });
  return { ...started, pod };
}
