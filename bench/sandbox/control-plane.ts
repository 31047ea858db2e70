import type { ChildProcess } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { UserError } from '../../src/util/errors.ts';
import { freePort } from './free-port.ts';
import { waitUntil } from './wait-until.ts';
import { hasEnded, type Workspace } from './workspace.ts';

/** Starts a program with its output in `NAME.log`, and waits until it is ready or has died. */
export async function startDaemon(
  workspace: Workspace,
  program: string,
  flags: readonly string[],
  isReady: () => Promise<boolean>,
): Promise<ChildProcess> {
  const name = basename(program);
  const logPath = join(workspace.directory, `${name}.log`);
  const log = openSync(logPath, 'a');
  const child = workspace.spawn(program, flags, { stdio: ['ignore', log, log] });
  closeSync(log);
  let spawnError: Error | undefined;
  child.once('error', (error) => (spawnError = error));
  await waitUntil(`${name} to be ready`, () => {
    if (!hasEnded(child)) return isReady().catch(() => false);
    const lastLine = readFileSync(logPath, 'utf8').trimEnd().split('\n').at(-1) ?? '';
    throw new UserError(`${program} did not start: ${spawnError?.message ?? lastLine}`);
  });
  return child;
}

/** Starts etcd and gives its client port. */
export async function startEtcd(workspace: Workspace, program: string): Promise<number> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const flags = [
    `--data-dir=${join(workspace.directory, 'etcd')}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    // A lone member waits out one election before it serves.
    '--heartbeat-interval=20',
    '--election-timeout=200',
    // Without it, a watch that names no resource version fails after 3 s on etcd 3.4.
    '--experimental-watch-progress-notify-interval=250ms',
  ];
  await startDaemon(workspace, program, flags, async () => {
    const response = await fetch(`${url}/health`, { signal: AbortSignal.timeout(2000) });
    return (await response.text()).includes('true');
  });
  return port;
}

export interface ServerFiles {
  readonly caPath: string;
  readonly certPath: string;
  readonly keyPath: string;
  readonly tokensPath: string;
}

/** The flags that all servers share, so that each accepts the tokens of the others. */
export function apiServerFlags(workspace: Workspace, files: ServerFiles): string[] {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKeyPath = workspace.write(
    'service-account.key',
    privateKey.export({ type: 'sec1', format: 'pem' }).toString(),
  );
  return [
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=127.1.0.0/16',
    '--authorization-mode=RBAC',
    `--token-auth-file=${files.tokensPath}`,
    `--client-ca-file=${files.caPath}`,
    `--tls-cert-file=${files.certPath}`,
    `--tls-private-key-file=${files.keyPath}`,
    `--service-account-key-file=${signingKeyPath}`,
    `--service-account-signing-key-file=${signingKeyPath}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    // A stand-in kubelet has only an address.
    '--kubelet-preferred-address-types=InternalIP',
  ];
}

export function auditFlags(workspace: Workspace, logPath: string): string[] {
  const policy = {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }],
  };
  return [
    `--audit-policy-file=${workspace.write('audit-policy.json', JSON.stringify(policy))}`,
    `--audit-log-path=${logPath}`,
    '--audit-log-mode=blocking',
  ];
}
