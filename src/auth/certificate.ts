import { hash, X509Certificate } from 'node:crypto';
import type { DetailedPeerCertificate, TLSSocket } from 'node:tls';
import * as rejections from './rejections.ts';
import { Rejection } from '../kube/status.ts';
import { ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, type UserInfo } from '../kube/user-info.ts';
import { expiryMs } from '../util/pem.ts';
import { faultForGo } from '../util/x509.ts';

/** The CAs of callers' certificates, or what to tell a caller while there are none. */
export interface ClientAuthorities {
  /** Replaced whole on a change, so that a verdict can tell whether it still stands. */
  readonly current: readonly X509Certificate[] | Rejection;
}

/** What a caller showed in the TLS handshake. */
export interface ClientCertificate {
  /** The caller's own first. */
  readonly chain: readonly X509Certificate[];
  /** Why OpenSSL did not accept the chain then. */
  readonly handshakeFault: string | undefined;
  /** Undefined if its subject names nobody. */
  readonly user: UserInfo | undefined;
}

export const CREDENTIAL_ID = 'authentication.kubernetes.io/credential-id';
const UID_ATTRIBUTE = '1.3.6.1.4.1.57683.2';
const MAX_CHAIN_LENGTH = 10;

type CertificateSubject = Partial<Record<string, string | string[]>>;

export function clientCertificateOf(socket: TLSSocket): ClientCertificate | undefined {
  // Empty without a certificate, and null once the socket is closed.
  const leaf = socket.getPeerCertificate(true) as Partial<DetailedPeerCertificate> | null;
  if (!leaf?.raw) return undefined;
  const chain: X509Certificate[] = [];
  let link: Partial<DetailedPeerCertificate> | undefined = leaf;
  while (link?.raw && chain.length < MAX_CHAIN_LENGTH) {
    chain.push(new X509Certificate(link.raw));
    link = link.issuerCertificate === link ? undefined : link.issuerCertificate;
  }
  return {
    chain,
    handshakeFault: socket.authorized ? undefined : String(socket.authorizationError),
    user: userOf(leaf.subject ?? {}, leaf.raw),
  };
}

/** The certificate's user and how long that holds, or why it is refused. */
export function judgeCertificate(
  { chain, handshakeFault, user }: ClientCertificate,
  authorities: ClientAuthorities['current'],
): { user: UserInfo; untilEpochMs: number } | Rejection {
  if (authorities instanceof Rejection) return authorities;
  const paths = pathsToTrust(chain, authorities);
  const untilEpochMs = Math.max(...paths.map(expiryOf));
  const path = paths.find((each) => expiryOf(each) === untilEpochMs);
  if (path === undefined) return rejections.UNKNOWN_AUTHORITY;
  if (Date.now() > untilEpochMs) return rejections.certificateExpired(untilEpochMs);
  if (handshakeFault !== undefined) return rejections.badCertificate(handshakeFault);
  const fault = path.map((link) => faultForGo(link, link === path.at(-1))).find(Boolean);
  if (fault !== undefined) return rejections.unfitCertificate(fault);
  return user ? { user, untilEpochMs } : rejections.AWKWARD_SUBJECT;
}

type Path = readonly X509Certificate[];

const expiryOf = (path: Path): number => Math.min(...path.map(expiryMs));

/**
 * The ways in which the chain leads to one of today's CAs. The handshake checked nearly everything
 * else, but a connection can outlive both the certificate and its CA.
 */
function pathsToTrust(
  [certificate, ...rest]: Path,
  authorities: readonly X509Certificate[],
): Path[] {
  if (!certificate) return [];
  const isIssuer = (issuer: X509Certificate): boolean => isIssuedBy(certificate, issuer);
  const throughChain = rest[0]?.ca && isIssuer(rest[0]) ? pathsToTrust(rest, authorities) : [];
  const direct = authorities.filter(isIssuer).map((authority) => [authority]);
  return [...direct, ...throughChain].map((above) => [certificate, ...above]);
}

function isIssuedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  try {
    return certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);
  } catch {
    // The caller chooses its chain, and may send a key that cannot be read.
    return false;
  }
}

/** The user as the API server reads it: the last CN, and a group for each O. */
function userOf(subject: CertificateSubject, der: Buffer): UserInfo | undefined {
  const valuesOf = (attribute: string): string[] => [subject[attribute] ?? []].flat();
  const username = valuesOf('CN').at(-1);
  const uids = valuesOf(UID_ATTRIBUTE);
  if (!username || username === ANONYMOUS.username || uids.length > 1) return undefined;
  const groups = valuesOf('O');
  // With no group at all, the server would give a service account's name that account's groups.
  if (!groups.includes(AUTHENTICATED) && !groups.includes(UNAUTHENTICATED)) {
    groups.push(AUTHENTICATED);
  }
  const extra = { [CREDENTIAL_ID]: [`X509SHA256=${hash('sha256', der)}`] };
  return { username, uid: uids[0] ?? '', groups, extra };
}
