import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

export interface CertificatePair {
  readonly cert: string;
  readonly key: string;
}
interface Authority {
  readonly cert: string;
  readonly subject: string;
  readonly key: webcrypto.CryptoKey;
}
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const notBefore = (): Date => new Date(Date.now() - 86_400_000);

export async function makeAuthority(name: string): Promise<Authority> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=${name}`,
    keys,
    notBefore: notBefore(),
    signingAlgorithm: ALGORITHM,
    extensions: [new x509.BasicConstraintsExtension(true, undefined, true)],
  });
  return { cert: certificate.toString('pem'), subject: certificate.subject, key: keys.privateKey };
}

export async function issueCertificate(
  authority: Authority,
  subject: {
    commonName: string;
    organizations?: readonly string[];
    hosts?: readonly string[];
    notAfter?: Date;
  },
): Promise<CertificatePair> {
  const keys = await newKeys();
  const names = subject.hosts?.map((value): x509.JsonGeneralName => ({
    type: isIP(value) ? 'ip' : 'dns',
    value,
  }));
  const certificate = await x509.X509CertificateGenerator.create({
    subject: new x509.Name([
      ...(subject.organizations ?? []).map((name) => ({ O: [{ utf8String: name }] })),
      { CN: [{ utf8String: subject.commonName }] },
    ]),
    issuer: authority.subject,
    notBefore: notBefore(),
    notAfter: subject.notAfter,
    publicKey: keys.publicKey,
    signingKey: authority.key,
    signingAlgorithm: ALGORITHM,
    extensions: names ? [new x509.SubjectAlternativeNameExtension(names)] : [],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: certificate.toString('pem'), key };
}
