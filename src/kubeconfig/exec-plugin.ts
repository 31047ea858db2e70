import { execFile, type ExecFileException } from 'node:child_process';
import { z } from 'zod';
import { UserError } from '../util/errors.ts';
import { expiryMs, parseCertificates, parseKeyPair } from '../util/pem.ts';
import { readPem, type KubeContext } from './kubeconfig.ts';
import type { ExecEntry } from './parse.ts';
import { bearer, type Secret } from './secret.ts';

const TIMEOUT_MS = 60_000;
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/** Runs a client-go credential plug-in. What it prints is never quoted: it may be a credential. */
export async function runPlugin(
  exec: ExecEntry,
  context: KubeContext,
  signal: AbortSignal,
): Promise<Secret> {
  const { command } = exec;
  if (!command || !exec.apiVersion) {
    throw new UserError("the kubeconfig's exec entry needs a command and an apiVersion");
  }
  const name = `the credential plug-in ${command}`;
  if (exec.interactiveMode === 'Always') {
    throw new UserError(`${name} needs a terminal; give the proxy a credential of its own`);
  }
  const env = {
    ...process.env,
    ...Object.fromEntries((exec.env ?? []).map(({ name, value = '' }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(exec, context)),
  };
  const options = { env, signal, timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
  const output = await new Promise<string>((resolve, reject) => {
    execFile(command, exec.args ?? [], options, (error, stdout) => {
      if (error) reject(new UserError(`${name} ${describeFailure(error, exec)}`));
      else resolve(stdout);
    }).stdin?.end();
  });
  return parsePluginOutput(output, name);
}

export function parsePluginOutput(output: string, name: string): Secret {
  let status;
  try {
    ({ status } = outputSchema.parse(JSON.parse(output)));
  } catch {
    throw new UserError(`${name} printed no valid ExecCredential; run it by hand to see why`);
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (!token && !cert) {
    throw new UserError(`${name} gave no token and no certificate; run it by hand to see why`);
  }
  const source = `the output of ${name}`;
  return {
    authorization: token ? bearer(token, source) : undefined,
    certificate: cert ? parseKeyPair({ cert, key: key ?? '' }, source, source) : undefined,
    expiresAtMs: Math.min(
      expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity,
      cert ? expiryMs(parseCertificates(cert, source)[0]) : Infinity,
    ),
  };
}

function execInfo({ apiVersion, provideClusterInfo }: ExecEntry, context: KubeContext): object {
  const ca = readPem('certificate-authority', context.cluster.caData, context.cluster.caFile);
  const cluster = {
    server: context.cluster.server,
    'tls-server-name': context.cluster.tlsServerName,
    'insecure-skip-tls-verify': context.cluster.skipTLSVerify || undefined,
    'certificate-authority-data': ca && Buffer.from(ca.pem).toString('base64'),
    config: context.written.cluster?.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)
      ?.extension,
  };
  const spec = { interactive: false, cluster: provideClusterInfo ? cluster : undefined };
  return { apiVersion, kind: 'ExecCredential', spec };
}

function describeFailure(error: ExecFileException, exec: ExecEntry): string {
  if (error.code === 'ENOENT') {
    return `was not found; ${exec.installHint?.replace(/\s+/g, ' ').trim() ?? 'install it'}`;
  }
  const what = error.killed
    ? `gave no answer in ${TIMEOUT_MS / 1000} s`
    : `failed (${error.code ?? error.signal ?? 'no exit code'})`;
  return `${what}; run it by hand to see why`;
}
