import { stringify } from 'yaml';

export interface Endpoint {
  readonly url: string;
  /** PEM. Without it, the server's certificate is not checked. */
  readonly ca?: string;
}

export type Credential =
  { readonly token: string } | { readonly cert: string; readonly key: string };

export function kubeconfigText(server: Endpoint, credential: Credential): string {
  const base64 = (pem: string): string => Buffer.from(pem).toString('base64');
  const trust = server.ca
    ? { 'certificate-authority-data': base64(server.ca) }
    : { 'insecure-skip-tls-verify': true };
  const user =
    'token' in credential
      ? { token: credential.token }
      : {
          'client-certificate-data': base64(credential.cert),
          'client-key-data': base64(credential.key),
        };
  const name = 'sandbox';
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: server.url, ...trust } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  return stringify(kubeconfig, { lineWidth: 0 });
}
