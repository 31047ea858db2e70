import * as x509 from '@peculiar/x509';
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import type { KeyPair } from '../../util/pem.ts';

export interface CertificateRequest {
  readonly commonName: string;
  readonly organizations?: readonly string[];
  readonly usage: 'server' | 'client';
  /** DNS names and IP addresses. */
  readonly hosts?: readonly string[];
  readonly notAfter?: Date;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const CLOCK_SKEW_MS = 3_600_000;
const YEAR_MS = 365 * 24 * 3_600_000;

/** A CA for ten years: a root, or with `issuer` an intermediate. */
export function createAuthority(
  commonName: string,
  { issuer, notAfter }: { issuer?: KeyPair; notAfter?: Date } = {},
): Promise<KeyPair> {
  return sign(issuer, subjectOf(commonName, []), notAfter ?? inYears(10), [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);
}

/** A certificate for one year, with a new key. */
export function issueCertificate(issuer: KeyPair, request: CertificateRequest): Promise<KeyPair> {
  const { commonName, organizations = [], usage, hosts = [], notAfter = inYears(1) } = request;
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const names = hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
  return sign(issuer, subjectOf(commonName, organizations), notAfter, [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([usage === 'server' ? serverAuth : clientAuth]),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
  ]);
}

function inYears(years: number): Date {
  return new Date(Date.now() + years * YEAR_MS);
}

/** Typed values are taken literally; the library would unescape plain strings. */
function subjectOf(commonName: string, organizations: readonly string[]): x509.Name {
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    ...(commonName === '' ? [] : [{ CN: [{ utf8String: commonName }] }]),
  ]);
}

async function sign(
  issuer: KeyPair | undefined,
  subject: x509.Name,
  notAfter: Date,
  extensions: x509.Extension[],
): Promise<KeyPair> {
  const { privateKey, publicKey } = await webcrypto.subtle.generateKey(ALGORITHM, true, [
    'sign',
    'verify',
  ]);
  const parent = issuer && new x509.X509Certificate(issuer.cert);
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString('hex')}`,
    subject,
    issuer: parent?.subjectName ?? subject,
    notBefore: new Date(Math.min(Date.now(), notAfter.getTime()) - CLOCK_SKEW_MS),
    notAfter,
    publicKey,
    signingKey: issuer ? await signingKeyOf(issuer) : privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(parent?.publicKey ?? publicKey),
    ],
  });
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

function signingKeyOf({ key }: KeyPair): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
  return webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
}
