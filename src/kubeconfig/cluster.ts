import { existsSync } from 'node:fs';
import { isIP, isIPv6 } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import type { Log } from '../telemetry/log.ts';
import { UserError } from '../util/errors.ts';
import { followFiles } from '../util/files.ts';
import { parseCertificates } from '../util/pem.ts';
import { trustAnchors } from '../util/x509.ts';
import { Credential } from './credential.ts';
import { loadContext, readPem, type ClusterEntry, type KubeContext } from './kubeconfig.ts';
import { proxyUrlFor } from './proxy-url.ts';

export type ServerTls = Pick<
  ConnectionOptions,
  'ca' | 'servername' | 'checkServerIdentity' | 'rejectUnauthorized'
>;

export interface ServerAddress {
  readonly origin: string;
  /** Goes before every request target: empty, or a path with no slash at its end. */
  readonly pathPrefix: string;
  /** How to verify the server. It holds no client certificate, which would beat a caller's token. */
  readonly tls: ServerTls;
  /** The forward proxy to tunnel through. */
  readonly proxyUrl?: URL | undefined;
}

/** The API server, and who the proxy is to it. */
export interface Cluster extends ServerAddress {
  readonly credential: Credential;
  /** Another API server of the same cluster. */
  addressAt(url: URL): ServerAddress;
  /** Calls `changed` whenever the CA's file has changed, and `tls` with it. */
  followAuthority(changed: () => void): void;
  /** That CA in PEM; empty if the system's CAs are trusted. */
  authority(): string;
}

const SERVICE_ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Takes the first of: the given file, `$KUBECONFIG`, the pod's service account, `~/.kube/config`. */
export async function loadCluster(
  kubeconfig: string | undefined,
  log: Log,
  context?: string,
): Promise<Cluster> {
  const isNamed = [kubeconfig, process.env.KUBECONFIG, context].some(Boolean);
  const inCluster = isNamed ? undefined : inClusterContext(SERVICE_ACCOUNT_FOLDER);
  return clusterOf(inCluster ?? loadContext({ kubeconfig, context }), log);
}

export async function clusterOf(context: KubeContext, log: Log): Promise<Cluster> {
  const url = serverUrl(context);
  const tls = serverTls(context.cluster);
  if (!tls.rejectUnauthorized) {
    log.warn(
      "insecure-skip-tls-verify is set, so callers' tokens go to whoever answers as the API " +
        'server; give the kubeconfig a certificate-authority instead',
    );
  }
  let authority = authorityOf(context.cluster);
  const addressAt = (at: URL): ServerAddress => addressOf(at, tls, context.cluster.proxyUrl);
  return {
    ...addressAt(url),
    addressAt,
    followAuthority: (changed) =>
      followAuthority(
        context.cluster,
        tls,
        () => {
          authority = authorityOf(context.cluster);
          changed();
        },
        log,
      ),
    authority: () => authority,
    credential: await Credential.load(context, log, process.stderr.isTTY),
  };
}

function authorityOf({ caData, caFile }: ClusterEntry): string {
  const ca = readPem('certificate-authority', caData, caFile);
  return ca ? parseCertificates(ca.pem, ca.source).join('') : '';
}

function followAuthority(
  cluster: ClusterEntry,
  { ca }: ServerTls,
  changed: () => void,
  log: Log,
): void {
  const { caFile, caData } = cluster;
  if (!caFile || caData || !Array.isArray(ca)) return;
  const reload = (): void => {
    const latest = serverTls(cluster).ca as string[];
    if (latest.join() === ca.join()) return;
    // In place, as the addresses of all servers share this list.
    ca.splice(0, ca.length, ...latest);
    log.info("reloaded the API server's CA");
    changed();
  };
  followFiles(() => [caFile], reload, log);
}

export function addressOf(url: URL, tls: ServerTls, writtenProxyUrl?: string): ServerAddress {
  const proxyUrl = proxyUrlFor(url, writtenProxyUrl);
  return { origin: url.origin, pathPrefix: url.pathname.replace(/\/+$/, ''), tls, proxyUrl };
}

export function inClusterContext(folder: string): KubeContext | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port || !existsSync(`${folder}/token`)) return undefined;
  const name = 'in-cluster';
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const cluster = { name, server, caFile: `${folder}/ca.crt`, skipTLSVerify: false };
  return { name, files: [], cluster, user: { name, tokenFile: `${folder}/token` }, written: {} };
}

/** Reads `HOST:PORT` as https. Undefined for what is no https URL, or has more than a path. */
export function parseHttpsUrl(text: string): URL | undefined {
  const url = URL.parse(text.includes('://') ? text : `https://${text}`);
  const isPlain = url?.protocol === 'https:' && url.href === url.origin + url.pathname;
  return isPlain ? url : undefined;
}

export function serverUrl({ cluster }: KubeContext): URL {
  const name = `the kubeconfig's cluster ${JSON.stringify(cluster.name)}`;
  // Plain HTTP would bare callers' tokens, and `kubectl proxy` would run them all as its own user.
  const url = parseHttpsUrl(cluster.server);
  if (!url) throw new UserError(`${name} needs a server of the form https://HOST[:PORT][/PATH]`);
  return url;
}

export function serverTls(cluster: Partial<ClusterEntry>): ServerTls {
  const ca = readPem('certificate-authority', cluster.caData, cluster.caFile);
  const isInsecure = cluster.skipTLSVerify === true;
  if (ca && isInsecure) {
    throw new UserError(
      'the kubeconfig sets both a certificate-authority and insecure-skip-tls-verify; remove one',
    );
  }
  const tls: ServerTls = { rejectUnauthorized: !isInsecure };
  if (ca) tls.ca = trustAnchors(parseCertificates(ca.pem, ca.source), 'server');
  const name = cluster.tlsServerName;
  return name ? verifiedAs(name, tls) : tls;
}

/** Whatever the address that is dialled, the certificate has to be for `name`. */
export function verifiedAs(name: string, tls: ServerTls): ServerTls {
  // The name in a TLS greeting may not be an address.
  const servername = isIP(name) ? undefined : name;
  return {
    ...tls,
    servername,
    checkServerIdentity: (_, shown) => checkServerIdentity(name, shown),
  };
}
