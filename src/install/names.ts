// The names on which the chart, the replicas and the commands agree.

/** An install is named as its Service, its Deployment and its service account are. */
export interface InstallName {
  readonly namespace: string;
  readonly name: string;
}

export const ROUTE_LABEL = 'evenkeel.io/route';
export const ROUTED_SELECTOR = `${ROUTE_LABEL}=proxy`;
export const MANAGED_BY = { 'app.kubernetes.io/managed-by': 'evenkeel' } as const;
export const CA_KEY = 'ca.crt';

export function serviceHostOf({ namespace, name }: InstallName): string {
  return `${name}.${namespace}.svc`;
}

export function caConfigMapOf({ name }: InstallName): string {
  return `${name}-root-ca.crt`;
}

export function pathOf(namespace: string, resource: string, name?: string): string {
  return `/api/v1/namespaces/${namespace}/${resource}${name === undefined ? '' : `/${name}`}`;
}

export const WEBHOOKS_PATH = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

/** The proxy needs the pods of these namespaces to start, so they must never need the proxy. */
export function isNeverRouted(namespace: string, install: InstallName): boolean {
  return namespace === 'kube-system' || namespace === install.namespace;
}
