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
  return sign(issuer, subjectOf(commonName, []), notAfter ?? inYears(10), authorityExtensions());
}

/** The same CA, with its name and key, as an intermediate of `issuer` for as long as that lasts. */
export function crossSign(authorityCert: string, issuer: KeyPair): Promise<string> {
  const { subjectName: subject, publicKey } = new x509.X509Certificate(authorityCert);
  const { notAfter } = new x509.X509Certificate(issuer.cert);
  return certify({ subject, publicKey, notAfter, extensions: authorityExtensions() }, issuer);
}

function authorityExtensions(): x509.Extension[] {
  return [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ];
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
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return {
    cert: await certify({ subject, publicKey, notAfter, extensions }, issuer ?? { key }),
    key,
  };
}

interface Contents {
  readonly subject: x509.Name;
  readonly publicKey: x509.PublicKey | webcrypto.CryptoKey;
  readonly notAfter: Date;
  readonly extensions: x509.Extension[];
}

/** An issuer with no certificate is the subject itself. */
async function certify(
  { subject, publicKey, notAfter, extensions }: Contents,
  issuer: { key: string; cert?: string },
): Promise<string> {
  const parent = issuer.cert === undefined ? undefined : new x509.X509Certificate(issuer.cert);
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString('hex')}`,
    subject,
    issuer: parent?.subjectName ?? subject,
    notBefore: new Date(Math.min(Date.now(), notAfter.getTime()) - CLOCK_SKEW_MS),
    notAfter,
    publicKey,
    signingKey: await signingKeyOf(issuer.key),
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(parent?.publicKey ?? publicKey),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}

function signingKeyOf(key: string): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
  return webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
}
