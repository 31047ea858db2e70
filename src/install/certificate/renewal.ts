// Each certificate is renewed when half of its life is over. A new CA is also signed by the one before it,
// and that signature goes out with the serving certificate. So clients that trust either CA can connect from
// the first moment, and nobody has to wait until a bundle has reached them all.
import type { X509Certificate } from 'node:crypto';
import { covers, expiryMs, hostsIn, parseCertificates, parseKeyPair } from '../../util/pem.ts';

const MAX_HOSTS = 100;

/** The Secret's data. `ca.crt` starts with the CA of `ca.key`; earlier ones follow until they expire. */
export type SecretData = Partial<Record<'tls.crt' | 'tls.key' | 'ca.crt' | 'ca.key', string>>;

/** What the Secret must become, or undefined if it is good as it is. Without `ca.key`, all starts afresh. */
export async function renew(
  data: SecretData,
  hosts: readonly string[],
): Promise<SecretData | undefined> {
  const { 'ca.key': key, 'ca.crt': bundle = '' } = data;
  const authorities: X509Certificate[] = key ? parseCertificates(bundle, 'its ca.crt') : [];
  const current = authorities.at(0);
  let authority =
    key && current && parseKeyPair({ cert: String(current), key }, 'its ca.crt', 'its ca.key');
  const [leaf, ...chain] = servingChainIn(data);
  const wanted = hosts.slice(0, MAX_HOSTS);
  const isLeafGood =
    current && leaf && leaf.verify(current.publicKey) && wanted.every((host) => covers(leaf, host));
  if (isLeafGood && !isDue(leaf) && !isDue(current)) return undefined;

  // The library takes 20 MB and is needed twice a year.
  const maker = await import('../../server/tls/issue-certificate.ts');
  let trusted = unexpired(authorities);
  let crossSigned = current ? unexpired(chain) : '';
  if (!authority || !current || isDue(current)) {
    const next = await maker.createAuthority(`evenkeel-ca@${Date.now()}`);
    if (authority && current && expiryMs(current) > Date.now())
      crossSigned = (await maker.crossSign(next.cert, authority)) + crossSigned;
    trusted = next.cert + trusted;
    authority = next;
  }
  // A name is never dropped: replicas with other flags would add it again, and clients may still use it.
  const allHosts = [...new Set([...wanted, ...(leaf ? hostsIn(leaf) : [])])].slice(0, MAX_HOSTS);
  const request = { commonName: 'evenkeel', usage: 'server', hosts: allHosts } as const;
  const serving = await maker.issueCertificate(authority, request);
  return {
    'tls.crt': serving.cert + crossSigned,
    'tls.key': serving.key,
    'ca.crt': trusted,
    'ca.key': authority.key,
  };
}

/** No client depends on this pair, so a damaged one is simply made again. */
function servingChainIn({
  'tls.crt': cert = '',
  'tls.key': key = '',
}: SecretData): X509Certificate[] {
  try {
    return parseCertificates(parseKeyPair({ cert, key }, '', '').cert, '');
  } catch {
    return [];
  }
}

function isDue(certificate: X509Certificate): boolean {
  return Date.now() > (Date.parse(certificate.validFrom) + expiryMs(certificate)) / 2;
}

function unexpired(certificates: readonly X509Certificate[]): string {
  return certificates.filter((each) => expiryMs(each) > Date.now()).join('');
}
