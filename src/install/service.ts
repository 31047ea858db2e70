import type { V1Service } from '@kubernetes/client-node';
import type { Plain } from '../kube-client/objects.ts';
import type { Stored } from '../kube-client/reflector.ts';
import { serviceHostOf, type InstallName } from './names.ts';

export type Service = Stored<Plain<V1Service>>;

/** Every name and address by which the Service is reached. */
export function hostsOfService(install: InstallName, service: Service | undefined): string[] {
  const host = serviceHostOf(install);
  const balancers = service?.status?.loadBalancer?.ingress ?? [];
  return [
    host,
    `${host}.cluster.local`,
    ...(service?.spec?.clusterIPs ?? []).filter((address) => address !== 'None'),
    ...balancers.flatMap(({ hostname, ip }) => [hostname ?? [], ip ?? []].flat()),
  ];
}
