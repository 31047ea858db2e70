import type { Command } from 'commander';
import { stringify } from 'yaml';
import { findAuthority } from '../../doctor/authority.ts';
import { findInstall } from '../../doctor/installed.ts';
import type { InstallName } from '../../install/names.ts';
import { clusterOf, parseHttpsUrl } from '../../kubeconfig/cluster.ts';
import { CONTEXT_EXTENSION, loadContext, type KubeContext } from '../../kubeconfig/kubeconfig.ts';
import {
  certificateFolder,
  isSelfSignedHost,
  selfSignedAuthority,
} from '../../server/tls/self-signed.ts';
import { createLog } from '../../telemetry/log.ts';
import { UserError } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';
import { hostOf } from '../../util/host.ts';
import { parseCertificates } from '../../util/pem.ts';
import { askCluster } from '../client/cluster-client.ts';
import { installOption } from '../flags.ts';

interface KubeconfigFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly server: string;
  readonly certificateAuthority?: string;
  readonly certDir?: string;
  readonly tlsServerName?: string;
  readonly install?: InstallName;
  readonly credentials: boolean;
}

export function addCommand(program: Command): void {
  program
    .command('kubeconfig')
    .description('print a kubeconfig that points the current user at the proxy')
    .option('--kubeconfig <file>', 'where the user is (default: $KUBECONFIG, ~/.kube/config)')
    .option('--context <name>', 'the context to start from (default: the current one)')
    .option('--server <url>', "the proxy's address", 'https://127.0.0.1:8443')
    .option(
      '--certificate-authority <file>',
      "the CA of the proxy's serving certificate (default: that of the chart's install, or the self-signed one)",
    )
    .option(
      '--tls-server-name <name>',
      'a name that the serving certificate has, if --server is none',
    )
    .addOption(installOption())
    .option('--no-credentials', 'leave your own out, so that the result can be handed to others')
    .option('--cert-dir <dir>', 'where the self-signed pair is kept, as for "serve"')
    .action(printKubeconfig);
}

async function printKubeconfig(flags: KubeconfigFlags): Promise<void> {
  const url = parseHttpsUrl(flags.server);
  if (!url) throw new UserError('--server must have the form https://HOST[:PORT]');
  const direct = loadContext(flags);
  const ca = await authorityOf(url, direct, flags);
  const kubeconfig = throughProxy(direct, url.href.replace(/\/$/, ''), ca, flags);
  // kubectl reads YAML 1.1, where a bare `no` or `on` is not a string.
  const style = { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false } as const;
  process.stdout.write(stringify(kubeconfig, style));
}

async function authorityOf(
  url: URL,
  direct: KubeContext,
  flags: KubeconfigFlags,
): Promise<string | undefined> {
  const path = flags.certificateAuthority;
  // Only the certificates are copied, in case the file holds a key as well.
  if (path) return parseCertificates(readText(path, '--certificate-authority'), path).join('');
  const folder = certificateFolder(flags.certDir);
  if (!flags.install && isSelfSignedHost(folder, flags.tlsServerName ?? hostOf(url))) {
    return (await selfSignedAuthority(folder)).cert;
  }
  const installed = await installedAuthority(direct, flags).catch((error: unknown) => {
    // The proxy may have a public certificate, and the API server be out of reach.
    if (!(error instanceof UserError) || flags.install) throw error;
    process.stderr.write(`${error.message}\n`);
  });
  if (installed) return parseCertificates(installed, "the install's CA").join('');
  process.stderr.write(
    `${url.host} will be verified against the system's CAs; for a private one pass --certificate-authority, or --install NAMESPACE/NAME of the chart\n`,
  );
  return undefined;
}

async function installedAuthority(
  direct: KubeContext,
  flags: KubeconfigFlags,
): Promise<string | undefined> {
  const cluster = await clusterOf(direct, createLog('error'));
  return askCluster(cluster, async (api) =>
    findAuthority(api, flags.install ?? (await findInstall(api)), cluster.authority()),
  );
}

/** The direct context keeps its names, so that the result can be merged with where it came from. */
function throughProxy(
  direct: KubeContext,
  server: string,
  ca: string | undefined,
  { tlsServerName, credentials }: KubeconfigFlags,
): object {
  const { namespace, written } = direct;
  const [clusterName, user] = [direct.cluster.name, direct.user.name || undefined];
  const name = `${direct.name}-evenkeel`;
  const proxyClusterName = `${clusterName}-evenkeel`;
  const proxyCluster = {
    server,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'tls-server-name': tlsServerName,
    // Exec plug-ins keep their settings for the cluster here.
    extensions: credentials ? written.cluster?.extensions : undefined,
  };
  // A forward proxy's URL may hold a password, and paths lead nowhere on another machine, so only this much is shared.
  if (!credentials) {
    return {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      contexts: [{ name, context: { cluster: proxyClusterName } }],
      clusters: [{ name: proxyClusterName, cluster: proxyCluster }],
    };
  }
  const extensions = [
    { name: CONTEXT_EXTENSION, extension: { version: 1, directContext: direct.name } },
  ];
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [
      { name, context: { cluster: proxyClusterName, user, namespace, extensions } },
      { name: direct.name, context: { cluster: clusterName, user, namespace } },
    ],
    clusters: [
      { name: proxyClusterName, cluster: proxyCluster },
      { name: clusterName, cluster: written.cluster ?? {} },
    ],
    users: user === undefined ? [] : [{ name: user, user: written.user ?? {} }],
  };
}
