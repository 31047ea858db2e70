import { X509Certificate } from 'node:crypto';
import { mergePatch, type Api } from '../../kube-client/objects.ts';
import { covers } from '../../util/pem.ts';
import { pathOf, serviceHostOf, type InstallName } from '../names.ts';
import type { Service } from '../service.ts';
import type { Write } from '../writer.ts';

/** Where routed pods find the proxy. */
export interface Route {
  readonly host: string;
  readonly port: number;
  /** The ConfigMap that they trust in place of the cluster's CA. */
  readonly caConfigMap: string | undefined;
}

/** By the Service's address where the certificate covers it, so that pods need no DNS. */
export function routeTo(
  install: InstallName,
  { spec }: Service,
  servingCert: string,
  caConfigMap: string | undefined,
): Route {
  const address = spec?.clusterIP ?? '';
  const isCovered = address !== '' && covers(new X509Certificate(servingCert), address);
  const port = spec?.ports?.[0]?.port ?? 443;
  return { host: isCovered ? address : serviceHostOf(install), port, caConfigMap };
}

/** The MutatingAdmissionPolicy has the Service as its parameter, and reads there what Helm cannot know. */
export function routeAnnotationWrites(api: Api, { metadata }: Service, route: Route): Write[] {
  const annotations = {
    'evenkeel.io/route-host': route.host,
    'evenkeel.io/route-ca-configmap': route.caConfigMap ?? '',
  };
  if (Object.entries(annotations).every(([key, value]) => metadata.annotations?.[key] === value))
    return [];
  const path = pathOf(metadata.namespace ?? '', 'services', metadata.name);
  const run = (): Promise<unknown> => mergePatch(api, path, { metadata: { annotations } });
  return [{ object: `the Service ${metadata.name}`, run }];
}
