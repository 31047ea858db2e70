import { existsSync } from 'node:fs';
import { isIP, isIPv6 } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { UserError } from '../util/errors.ts';
import type { Log } from '../telemetry/log.ts';
import { Credential } from './credential.ts';
import {
  homeKubeconfig,
  namedKubeconfigs,
  readContext,
  readPem,
  type ClusterEntry,
  type KubeContext,
} from './kubeconfig.ts';
import { parseCertificates, trustAnchor } from '../util/pem.ts';

export type { Credential };

export type ServerTls = Pick<
  ConnectionOptions,
  'ca' | 'servername' | 'checkServerIdentity' | 'rejectUnauthorized'
>;

/** The API server, and who the proxy is to it. */
export interface Cluster {
  readonly origin: string;
  /** Goes before every request target: empty, or a path with no slash at its end. */
  readonly pathPrefix: string;
  /** How to verify the server. It holds no client certificate, which would beat a caller's token. */
  readonly tls: ServerTls;
  readonly credential: Credential;
}

const SERVICE_ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Takes the first of: the given file, `$KUBECONFIG`, the pod's service account, `~/.kube/config`. */
export async function loadCluster(kubeconfigPath: string | undefined, log: Log): Promise<Cluster> {
  const named = namedKubeconfigs(kubeconfigPath);
  const inCluster = named ? undefined : inClusterContext(SERVICE_ACCOUNT_FOLDER);
  const kubeconfigs = inCluster ? [] : (named ?? [homeKubeconfig()]);
  const context = inCluster ?? readContext(kubeconfigs);
  const url = serverUrl(context);
  const tls = serverTls(context.cluster);
  if (!tls.rejectUnauthorized) {
    log.warn(
      "insecure-skip-tls-verify is set, so callers' tokens go to whoever answers as the API " +
        'server; give the kubeconfig a certificate-authority instead',
    );
  }
  return {
    origin: url.origin,
    pathPrefix: url.pathname.replace(/\/+$/, ''),
    tls,
    credential: await Credential.load(context, kubeconfigs, log),
  };
}

export function inClusterContext(folder: string): KubeContext | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port || !existsSync(`${folder}/token`)) return undefined;
  return {
    name: 'in-cluster',
    namespace: undefined,
    clusterName: 'in-cluster',
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': `${folder}/ca.crt`,
    },
    userName: undefined,
    user: { tokenFile: `${folder}/token` },
  };
}

/** Reads `HOST:PORT` as https. Undefined for what is no https URL, or has more than a path. */
export function parseHttpsUrl(text: string): URL | undefined {
  const url = URL.parse(text.includes('://') ? text : `https://${text}`);
  const isPlain = url?.protocol === 'https:' && url.href === url.origin + url.pathname;
  return isPlain ? url : undefined;
}

export function serverUrl({ cluster, clusterName }: KubeContext): URL {
  const name = `the kubeconfig's cluster ${JSON.stringify(clusterName)}`;
  if (cluster['proxy-url']) {
    throw new UserError(
      `${name} sets proxy-url, which is not supported; run where the API server can be reached directly`,
    );
  }
  // Plain HTTP would bare callers' tokens, and `kubectl proxy` would run them all as its own user.
  const url = parseHttpsUrl(cluster.server ?? '');
  if (!url) throw new UserError(`${name} needs a server of the form https://HOST[:PORT][/PATH]`);
  return url;
}

export function serverTls(cluster: ClusterEntry): ServerTls {
  const ca = readPem(cluster, 'certificate-authority');
  const isInsecure = cluster['insecure-skip-tls-verify'] === true;
  if (ca && isInsecure) {
    throw new UserError(
      'the kubeconfig sets both a certificate-authority and insecure-skip-tls-verify; remove one',
    );
  }
  const tls: ServerTls = { rejectUnauthorized: !isInsecure };
  if (ca) tls.ca = parseCertificates(ca.pem, ca.source).map((root) => trustAnchor(root, 'server'));
  const name = cluster['tls-server-name'];
  if (name) {
    tls.checkServerIdentity = (_host, certificate) => checkServerIdentity(name, certificate);
    // The name in a TLS greeting may not be an address.
    if (!isIP(name)) tls.servername = name;
  }
  return tls;
}
