import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { covers, expiryMs, hostsIn, type KeyPair } from '../../util/pem.ts';
import { quote } from '../../util/printable.ts';

/** A wildcard lets callers make up names. */
const MAX_NAMES = 256;

/** Learns by which names clients call, so that no renewed certificate locks them out. */
export class NamesInUse {
  private readonly used = new Set<string>();
  private served: X509Certificate | undefined;
  private servedAddresses: readonly string[] = [];

  /** `given` are the names that clients are told to use, whether or not one has called yet. */
  constructor(private readonly given: () => readonly string[]) {}

  /** A client that dials an address sends no name, and a load balancer hides which one it dialled. */
  note({ servername, localAddress = '' }: Pick<TLSSocket, 'servername' | 'localAddress'>): void {
    const { served, servedAddresses, used } = this;
    const addresses = servedAddresses.includes(localAddress) ? [localAddress] : servedAddresses;
    for (const name of servername ? [servername] : addresses) {
      if (served && !used.has(name) && used.size < MAX_NAMES && covers(served, name))
        used.add(name);
    }
  }

  serve({ cert }: KeyPair): void {
    this.served = new X509Certificate(cert);
    this.servedAddresses = hostsIn(this.served).filter((host) => isIP(host));
  }

  /** Why this pair must not replace the one that is served. Any other is better than one that has expired. */
  faultOf({ cert }: KeyPair): string | undefined {
    const { served } = this;
    if (!served || expiryMs(served) < Date.now()) return undefined;
    const renewed = new X509Certificate(cert);
    if (expiryMs(renewed) < Date.now()) return `expired on ${renewed.validTo}`;
    if (Date.parse(renewed.validFrom) > Date.now())
      return `is valid only from ${renewed.validFrom}`;
    const inUse = [...this.given(), ...this.used].filter((name) => covers(served, name));
    const former = hostsIn(served);
    const keepsAny = inUse.length > 0 || former.some((name) => hostsIn(renewed).includes(name));
    const lost = keepsAny ? inUse.find((name) => !covers(renewed, name)) : former[0];
    if (lost === undefined) return undefined;
    return `lacks the name ${quote(lost)}, which clients use; add it, or restart the proxy to drop it`;
  }
}
