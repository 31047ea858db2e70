import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { Backends } from '../front-door/backends.ts';
import { LastPolicy } from '../front-door/last-policy.ts';
import { FrontDoorTenancy } from '../front-door/tenancy.ts';
import { LIMITS } from '../http/limits.ts';
import type { ApiClient } from '../kube-client/api-client.ts';
import { certificateFolder } from '../server/tls/self-signed.ts';
import type { ServingTls } from '../server/tls/serving-certificate.ts';
import type { Log } from '../telemetry/log.ts';
import type { ServerSet } from '../upstream/servers/server-set.ts';
import { UserError } from '../util/errors.ts';
import { hostOf, isLoopback } from '../util/host.ts';
import { hostsIn } from '../util/pem.ts';

/** Every pod and kubelet of the cluster may connect. */
export const FRONT_DOOR_LIMITS = { ...LIMITS, connections: 32_768 };

export interface FrontDoor {
  readonly tenancy: FrontDoorTenancy;
  readonly lastPolicy: LastPolicy;
}

export function openFrontDoor(servers: ServerSet, api: ApiClient, log: Log): FrontDoor {
  const [first, ...others] = servers.members.map(({ address }) => new URL(address.origin));
  // Any other address may be a load balancer that leads back here.
  if (!first || others.length > 0 || !isLoopback(hostOf(first)))
    throw new UserError(
      '--front-door needs one upstream, the API server beside it on a loopback address, or the proxy could be its own upstream',
    );
  const backends = new Backends();
  void backends.follow(api, log);
  const lastPolicy = new LastPolicy(join(certificateFolder(undefined), 'last-policy.yaml'), log);
  return { tenancy: new FrontDoorTenancy(backends), lastPolicy };
}

/** Clients may use any address that the serving certificate names. The loopback ones are the API server's. */
export function otherHostsOf(
  { options }: ServingTls,
  alsoListen: readonly string[] = [],
): string[] {
  const named = hostsIn(new X509Certificate(options.cert as string));
  return [...named.filter((host) => isIP(host) !== 0 && !isLoopback(host)), ...alsoListen];
}
