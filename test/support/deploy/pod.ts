import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../../bench/sandbox/free-port.ts';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';
import { hasEnded } from '../../../bench/sandbox/workspace.ts';
import { create, read } from '../cluster/cluster.ts';

const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * Runs a pod's container from `buildImage`, as the kubelet would, until its probes pass. The mounts
 * lie under the image's folder, and the ports are free ones on loopback. All else is the pod's.
 */
export async function runPod(sandbox: Sandbox, image, { metadata, spec }) {
  const namespacePath = `/api/v1/namespaces/${metadata.namespace}`;
  const [container] = spec.containers;
  for (const { name, mountPath } of container.volumeMounts) {
    const { secret, configMap } = spec.volumes.find((volume) => volume.name === name);
    if (!secret && !configMap) continue;
    const source = secret ? `secrets/${secret.secretName}` : `configmaps/${configMap.name}`;
    const { data } = await read(sandbox, `${namespacePath}/${source}`);
    mkdirSync(image.root + mountPath, { recursive: true });
    for (const [key, value] of Object.entries<string>(data)) {
      writeFileSync(join(image.root, mountPath, key), value, secret ? 'base64' : 'utf8');
    }
  }
  const tokenPath = `${namespacePath}/serviceaccounts/${spec.serviceAccountName}/token`;
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata.name };
  const { token } = (await create(sandbox, tokenPath, { spec: { boundObjectRef } })).status;
  assert.ok(container.volumeMounts.some(({ mountPath }) => mountPath === ACCOUNT_FOLDER));
  mkdirSync(image.root + ACCOUNT_FOLDER, { recursive: true });
  writeFileSync(join(image.root, ACCOUNT_FOLDER, 'token'), token);
  writeFileSync(join(image.root, ACCOUNT_FOLDER, 'ca.crt'), sandbox.ca);
  // No flag names this mount, so its path moves in the image's own copy of the code.
  const reader = join(image.cwd, 'dist/src/kubeconfig/cluster.js');
  const code = readFileSync(reader, 'utf8');
  assert.ok(code.includes(`'${ACCOUNT_FOLDER}'`));
  writeFileSync(reader, code.replace(ACCOUNT_FOLDER, image.root + ACCOUNT_FOLDER));

  const addressByPort = new Map<string, string>();
  for (const { name, containerPort } of container.ports) {
    const address = `127.0.0.1:${await freePort()}`;
    addressByPort.set(name, address).set(String(containerPort), address);
  }
  const args = container.args.map((arg) =>
    arg
      .replace('=/', `=${image.root}/`)
      .replace(/=:(\d+)$/, (_, port) => `=${addressByPort.get(port)}`),
  );
  const { hostname, port } = new URL(sandbox.url);
  const env = {
    PATH: image.env.PATH,
    NODE_ENV: image.env.NODE_ENV,
    HOME: image.root,
    TMPDIR: image.root,
    POD_IP: '127.0.0.1',
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
  };
  const listFiles = () => readdirSync(image.root, { recursive: true });
  const given = new Set(listFiles());
  /** What a read-only root would have refused. */
  const writtenFiles = () => listFiles().filter((path) => !given.has(path));
  const child = sandbox.workspace.spawn(image.entrypoint[0], args, { cwd: image.cwd, env });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].on('data', (text) => (printed[name] += text));
  }

  for (const { httpGet } of [container.livenessProbe, container.readinessProbe]) {
    const url = `http://${addressByPort.get(httpGet.port)}${httpGet.path}`;
    await waitUntil(`${httpGet.path} to pass`, async () => {
      assert.ok(!hasEnded(child), printed.stderr);
      return (await fetch(url).catch(() => undefined))?.ok;
    });
  }

  /** Where a Service of the namespace sends its traffic. */
  async function addressBehind(service: string) {
    const { selector, ports } = (await read(sandbox, `${namespacePath}/services/${service}`)).spec;
    assert.deepEqual({ ...metadata.labels, ...selector }, metadata.labels);
    return addressByPort.get(ports[0].targetPort);
  }
  return { child, printed, addressBehind, writtenFiles };
}
