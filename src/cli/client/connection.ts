import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { checkServerIdentity, rootCertificates } from 'node:tls';
import { readBreakGlassToken } from '../../auth/token/break-glass-token.ts';
import {
  addressOf,
  parseHttpsUrl,
  serverTls,
  serverUrl,
  type ServerAddress,
  type ServerTls,
} from '../../kubeconfig/cluster.ts';
import { Credential, type ClientCredential } from '../../kubeconfig/credential.ts';
import { loadContext, type ClusterEntry, type KubeContext } from '../../kubeconfig/kubeconfig.ts';
import { createLog } from '../../telemetry/log.ts';
import { UserError } from '../../util/errors.ts';
import { hostOf, isLoopback } from '../../util/host.ts';
import { quote } from '../../util/printable.ts';

export interface ConnectionFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly server?: readonly string[];
  readonly certificateAuthority?: string;
  readonly tlsServerName?: string;
  /** The folder of the self-signed pair. */
  readonly certDir: string;
  readonly operatorTokenFile?: string;
}

/** Where the replicas are, how to verify them, and who the operator is. */
export interface ProxyConnection {
  readonly servers: readonly [URL, ...URL[]];
  readonly addressAt: (url: URL) => ServerAddress;
  readonly credential: ClientCredential;
  readonly isBreakGlass: boolean;
}

export async function loadConnection(flags: ConnectionFlags): Promise<ProxyConnection> {
  const [named, ...others] = (flags.server ?? []).map(parseServer);
  const tokenFile = flags.operatorTokenFile;
  if (tokenFile === undefined) {
    const context = loadContext(flags, 'as-written');
    const credential = await Credential.load({ ...context, files: [] }, createLog('error'), true);
    const servers = [named ?? serverUrl(context), ...others] as const;
    return {
      servers,
      addressAt: addresses(flags, context, servers),
      credential,
      isBreakGlass: false,
    };
  }
  const authorization = `Bearer ${readBreakGlassToken(tokenFile)}`;
  const context = named ? optionalContextOf(flags) : loadContext(flags, 'as-written');
  const servers = [
    named ?? serverUrl(context ?? loadContext(flags, 'as-written')),
    ...others,
  ] as const;
  const credential = { authorization, certificate: undefined };
  return { servers, addressAt: addresses(flags, context, servers), credential, isBreakGlass: true };
}

function addresses(
  flags: ConnectionFlags,
  context: KubeContext | undefined,
  servers: readonly URL[],
): ProxyConnection['addressAt'] {
  const tls = tlsOf(flags, context, servers);
  // A port-forward on this machine does not lie behind the cluster's tunnel.
  const isForwarded = (url: URL): boolean => flags.server !== undefined && isLoopback(hostOf(url));
  return (url) => addressOf(url, tls, isForwarded(url) ? undefined : context?.cluster.proxyUrl);
}

function parseServer(text: string): URL {
  const url = parseHttpsUrl(text.trim());
  if (url) return url;
  throw new UserError(`--server must have the form https://HOST[:PORT], not ${quote(text)}`);
}

/** With a token and an address, a kubeconfig that nobody asked for can only help. */
function optionalContextOf(flags: ConnectionFlags): KubeContext | undefined {
  try {
    return loadContext(flags, 'as-written');
  } catch (error) {
    if ((flags.kubeconfig ?? flags.context) !== undefined) throw error;
    return undefined;
  }
}

function tlsOf(
  flags: ConnectionFlags,
  context: KubeContext | undefined,
  servers: readonly URL[],
): ServerTls {
  const { certificateAuthority: caFile, certDir, server } = flags;
  const cluster: Partial<ClusterEntry> = context?.cluster ?? {};
  const tls = serverTls(caFile === undefined ? cluster : { caFile });
  const ownCaFile = join(certDir, 'ca.crt');
  if (server && caFile === undefined && existsSync(ownCaFile)) {
    const own = serverTls({ caFile: ownCaFile });
    tls.ca = [tls.ca ?? rootCertificates, own.ca ?? []].flat();
  }

  // The replicas share a certificate, which names their Service and seldom a pod's address.
  const serviceName = flags.tlsServerName ?? cluster.tlsServerName;
  const names = [...servers, parseHttpsUrl(cluster.server ?? '')]
    .flatMap((url) => (url ? hostOf(url) : []))
    .concat(serviceName ?? []);
  return {
    ...tls,
    servername: serviceName !== undefined && !isIP(serviceName) ? serviceName : undefined,
    checkServerIdentity: (host, certificate) =>
      names.some((name) => !checkServerIdentity(name, certificate))
        ? undefined
        : checkServerIdentity(host, certificate),
  };
}
