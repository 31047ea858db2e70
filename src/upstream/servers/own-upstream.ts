import { lookup } from 'node:dns/promises';
import { networkInterfaces } from 'node:os';
import { UserError } from '../../util/errors.ts';
import { hostOf, isLoopback } from '../../util/host.ts';

const WILDCARDS = ['', '0.0.0.0', '::'];

/** Each request would go round until the connections ran out. */
export async function refuseOwnUpstream(
  origins: readonly string[],
  listen: { readonly host: string; readonly port: number },
): Promise<void> {
  for (const url of origins.map((origin) => new URL(origin))) {
    if (Number(url.port || 443) !== listen.port) continue;
    const isWildcard = WILDCARDS.includes(listen.host);
    const own = isWildcard
      ? Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address))
      : await addressesOf(listen.host);
    const isOwn = (address: string): boolean =>
      own.includes(address) || (isWildcard && isLoopback(address));
    if ((await addressesOf(hostOf(url))).some(isOwn))
      throw new UserError(
        `the upstream ${url.origin} is this proxy's own --listen address; name the API server in the kubeconfig or with --upstream`,
      );
  }
}

/** A name that cannot be found now may be later, which is no reason not to start. */
async function addressesOf(host: string): Promise<string[]> {
  return (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address);
}
