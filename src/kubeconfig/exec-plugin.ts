import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isatty } from 'node:tty';
import { z } from 'zod';
import { codeOf, UserError } from '../util/errors.ts';
import { expiryMs, parseCertificates, parseKeyPair } from '../util/pem.ts';
import { readPem, type KubeContext } from './kubeconfig.ts';
import type { ExecEntry } from './parse.ts';
import { bearer, type Secret } from './secret.ts';

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_LENGTH = 1024 * 1024;
const BY_HAND = 'run it by hand to see why';
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/**
 * Runs a client-go credential plug-in. What it prints is never quoted: it may be a credential. If a person
 * attends, it gets standard error, any terminal on standard input, and as long as the login takes.
 */
export async function runPlugin(
  exec: ExecEntry,
  context: KubeContext,
  signal: AbortSignal,
  isAttended: boolean,
): Promise<Secret> {
  const { command } = exec;
  if (!command || !exec.apiVersion) {
    throw new UserError("the kubeconfig's exec entry needs a command and an apiVersion");
  }
  const name = `the credential plug-in ${command}`;
  const isInteractive = isAttended && isatty(0) && exec.interactiveMode !== 'Never';
  if (exec.interactiveMode === 'Always' && !isInteractive) {
    throw new UserError(
      `${name} needs a terminal; run it from one, or use a credential that needs no login`,
    );
  }
  const env = {
    ...process.env,
    ...Object.fromEntries((exec.env ?? []).map(({ name, value = '' }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(exec, context, isInteractive)),
  };
  const plugin = spawn(command, exec.args ?? [], {
    env,
    signal,
    timeout: isAttended ? 0 : TIMEOUT_MS,
    killSignal: 'SIGKILL',
    stdio: [isInteractive ? 'inherit' : 'ignore', 'pipe', isAttended ? 'inherit' : 'ignore'],
  });
  let output = '';
  const { stdout } = plugin;
  stdout.setEncoding('utf8').on('data', (text: string) => {
    if ((output += text).length > MAX_OUTPUT_LENGTH) stdout.destroy();
  });
  // A child of the plug-in may keep its output open.
  plugin.on('exit', () => plugin.killed && stdout.destroy());
  await once(plugin, 'close').catch((error: unknown) => {
    const hint = exec.installHint?.replace(/\s+/g, ' ').trim() ?? 'install it';
    const code = codeOf(error);
    throw new UserError(
      code === 'ENOENT' ? `${name} was not found; ${hint}` : `${name} failed (${code}); ${BY_HAND}`,
    );
  });
  if (plugin.exitCode === 0) return parsePluginOutput(output, name);
  const failure = plugin.killed
    ? `gave no answer in ${TIMEOUT_MS / 1000} s`
    : `failed (${plugin.exitCode ?? plugin.signalCode})`;
  throw new UserError(`${name} ${failure}; ${BY_HAND}`);
}

export function parsePluginOutput(output: string, name: string): Secret {
  let status;
  try {
    ({ status } = outputSchema.parse(JSON.parse(output)));
  } catch {
    throw new UserError(`${name} printed no valid ExecCredential; ${BY_HAND}`);
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
  if (!token && !cert) {
    throw new UserError(`${name} gave no token and no certificate; ${BY_HAND}`);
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

function execInfo(
  { apiVersion, provideClusterInfo }: ExecEntry,
  context: KubeContext,
  interactive: boolean,
): object {
  const ca = readPem('certificate-authority', context.cluster.caData, context.cluster.caFile);
  const cluster = {
    server: context.cluster.server,
    'proxy-url': context.cluster.proxyUrl,
    'tls-server-name': context.cluster.tlsServerName,
    'insecure-skip-tls-verify': context.cluster.skipTLSVerify || undefined,
    'certificate-authority-data': ca && Buffer.from(ca.pem).toString('base64'),
    config: context.written.cluster?.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)
      ?.extension,
  };
  const spec = { interactive, cluster: provideClusterInfo ? cluster : undefined };
  return { apiVersion, kind: 'ExecCredential', spec };
}
