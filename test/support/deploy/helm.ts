import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { locateTool } from '../../../bench/sandbox/programs.ts';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { create } from '../cluster/cluster.ts';

export const HELM_PATH = await locateTool('helm', 'kubernetes-helm');

export function runHelm(sandbox: Sandbox, namespace: string, args: string[]) {
  const env = { HOME: sandbox.workspace.directory, KUBECONFIG: sandbox.adminKubeconfig };
  return promisify(execFile)(HELM_PATH, [...args, `--namespace=${namespace}`], { env });
}

/** The sandbox advertises no server, and only this type of slice may hold a loopback address. */
export const advertiseServer = (sandbox: Sandbox) =>
  create(sandbox, '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
    metadata: { name: 'kubernetes', labels: { 'kubernetes.io/service-name': 'kubernetes' } },
    addressType: 'FQDN',
    endpoints: [{ addresses: ['127.0.0.1'] }],
    ports: [{ name: 'https', port: Number(new URL(sandbox.url).port) }],
  });
