import { isIPv6 } from 'node:net';
import type { V1EndpointSlice } from '@kubernetes/client-node';
import { parseHttpsUrl, verifiedAs, type ServerAddress } from '../kubeconfig/cluster.ts';
import type { Log } from '../telemetry/log.ts';
import { hostOf } from '../util/host.ts';
import type { ApiClient } from './api-client.ts';
import { Reflector, type Stored } from './reflector.ts';

const SLICES_PATH = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
/** Each costs a check every second, and series of metrics. */
const MAX_SERVERS = 64;

type EndpointSlice = Stored<Partial<V1EndpointSlice>>;

/**
 * Follows the addresses at which the API servers advertise themselves. Each has to show a
 * certificate for the name of `known`: an address in a slice proves nothing about who answers there.
 */
export function followEndpoints(
  api: ApiClient,
  known: ServerAddress,
  changed: (addresses: ServerAddress[]) => void,
  log: Log,
): void {
  // The kubeconfig may set tls-server-name.
  const tls = known.tls.checkServerIdentity
    ? known.tls
    : verifiedAs(hostOf(new URL(known.origin)), known.tls);
  const slices = new Map<string, EndpointSlice>();
  const report = (): void => {
    const origins = new Set([...slices.values()].flatMap(originsOf).sort());
    changed(
      [...origins]
        .slice(0, MAX_SERVERS)
        .map((origin) => ({ origin, pathPrefix: '', tls, proxyUrl: known.proxyUrl })),
    );
  };
  new Reflector<EndpointSlice>(
    api,
    {
      description: 'endpointslices in the namespace default',
      path: SLICES_PATH,
      labelSelector: 'kubernetes.io/service-name=kubernetes',
      listed(all) {
        slices.clear();
        for (const slice of all) slices.set(slice.metadata.name, slice);
        report();
      },
      changed(slice) {
        slices.set(slice.metadata.name, slice);
        report();
      },
      deleted({ metadata }) {
        slices.delete(metadata.name);
        report();
      },
    },
    log,
  );
}

function originsOf({ ports, endpoints }: EndpointSlice): string[] {
  const port = (ports?.find(({ name }) => name === 'https') ?? ports?.[0])?.port;
  if (port === undefined) return [];
  // The addresses of one endpoint are the same server, and no condition means ready.
  return (endpoints ?? []).flatMap(({ addresses: [host], conditions }) => {
    if (host === undefined || conditions?.ready === false) return [];
    return parseHttpsUrl(`${isIPv6(host) ? `[${host}]` : host}:${port}`)?.origin ?? [];
  });
}
