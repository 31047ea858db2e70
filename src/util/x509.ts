// Where OpenSSL, which verifies certificates here, differs from Go, which does so in Kubernetes.
import type { Extension, GeneralName } from '@peculiar/asn1-x509';
import { hash, type X509Certificate } from 'node:crypto';
import { createRequire } from 'node:module';

type Asn1 = typeof import('@peculiar/asn1-schema') & typeof import('@peculiar/asn1-x509');

/** Loaded on first use, as most installs never need it. */
function asn1(): Asn1 {
  const require = createRequire(import.meta.url);
  return { ...require('@peculiar/asn1-schema'), ...require('@peculiar/asn1-x509') } as Asn1;
}

/** What to change, by OpenSSL's code, where Go may well accept the certificate. */
export const CERTIFICATE_ADVICE: Readonly<Record<string, string>> = {
  INVALID_PURPOSE:
    'its key usage must include digitalSignature, and its extended key usage clientAuth for a client or serverAuth for a server; issue it again so',
  CERT_SIGNATURE_FAILURE:
    'two trusted CAs may have the same name; issue the certificate again with an authority key identifier, or drop the CA that is no longer used',
  // Node has no name for most of OpenSSL's rarer codes.
  UNSPECIFIED:
    'it may have an RSA key of under 2,048 bits, which Node 24 refuses; "openssl verify -auth_level 2" names the cause',
  INVALID_CA:
    'its CA needs CA:TRUE in its basic constraints, and keyCertSign in its key usage; issue the CA again so',
};

/** OpenSSL's trust settings in DER: a list of one purpose, serverAuth or clientAuth. */
const TRUST_SETTINGS = {
  server: Buffer.from('300c300a06082b06010505070301', 'hex'),
  client: Buffer.from('300c300a06082b06010505070302', 'hex'),
};

/**
 * The CAs in a form for the `ca` option. Kubernetes trusts any certificate in a CA file, and many
 * clusters' CAs are intermediates; OpenSSL ends a chain at one only if it is marked as trusted.
 */
export function trustAnchors(
  authorities: readonly X509Certificate[],
  usage: 'server' | 'client',
): string[] {
  return toldApart(authorities).map((der) => {
    const base64 = Buffer.concat([der, TRUST_SETTINGS[usage]]).toString('base64');
    const lines = base64.replace(/.{1,64}/g, '$&\n');
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----\n`;
  });
}

/**
 * Of CAs with one name, Go tries each, but OpenSSL only the first whose key identifier does not rule
 * it out. So a CA that has none gets one, which rules it out for the others' certificates, and goes
 * first, as its own certificates name no key. Nothing checks the signature of a trust anchor.
 */
function toldApart(authorities: readonly X509Certificate[]): Buffer[] {
  const ders: Buffer[] = [];
  for (const { subject, raw, ca } of authorities) {
    const hasNamesake = authorities.some(
      (other) => other.subject === subject && !other.raw.equals(raw),
    );
    const identified = hasNamesake && ca ? withKeyIdentifier(raw) : undefined;
    if (identified) ders.unshift(identified);
    else ders.push(raw);
  }
  return ders;
}

/** Undefined if it has one already. */
function withKeyIdentifier(der: Buffer): Buffer | undefined {
  const { AsnConvert, Certificate, Extension, OctetString, id_ce_subjectKeyIdentifier } = asn1();
  const certificate = AsnConvert.parse(der, Certificate);
  const { extensions, subjectPublicKeyInfo } = certificate.tbsCertificate;
  if (!extensions || extensions.some(({ extnID }) => extnID === id_ce_subjectKeyIdentifier))
    return undefined;
  const identifier = hash('sha1', Buffer.from(subjectPublicKeyInfo.subjectPublicKey), 'buffer');
  const extnValue = new OctetString(AsnConvert.serialize(new OctetString(identifier)));
  extensions.push(new Extension({ extnID: id_ce_subjectKeyIdentifier, extnValue }));
  return Buffer.from(AsnConvert.serialize(certificate));
}

const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';
const ANY_USAGE = '2.5.29.37.0';
const GO_CURVES = ['secp224r1', 'prime256v1', 'secp384r1', 'secp521r1'];
/** SHA-256, SHA-384 and SHA-512 with RSA and with ECDSA, and Ed25519. */
const GO_SIGNATURES = /^1\.(2\.840\.113549\.1\.1\.1[123]|2\.840\.10045\.4\.3\.[234]|3\.101\.112)$/;
/** Key usages, names, constraints, revocation lists and policies. */
const GO_CRITICAL_EXTENSIONS = /^2\.5\.29\.(15|17|19|3[0-3]|36|37|54)$/;
const RSA_PSS = '1.2.840.113549.1.1.10';
/** Its parameters name SHA-256, SHA-384 or SHA-512 twice, and then a salt as long as that hash. */
const GO_PSS_PARAMETERS = /(60864801650304020[1-3]).*\1.*a2030201(20|30|40)$/;

function isKnownToGo({ extnID, extnValue }: Extension): boolean {
  const {
    AsnConvert,
    NameConstraints,
    SubjectAlternativeName,
    id_ce_nameConstraints,
    id_ce_subjectAltName,
  } = asn1();
  const isKnownName = (name: GeneralName): boolean =>
    (name.dNSName ?? name.rfc822Name ?? name.iPAddress ?? name.uniformResourceIdentifier) !==
    undefined;
  if (extnID === id_ce_subjectAltName)
    return AsnConvert.parse(extnValue, SubjectAlternativeName).some(isKnownName);
  if (extnID !== id_ce_nameConstraints) return GO_CRITICAL_EXTENSIONS.test(extnID);
  const { permittedSubtrees, excludedSubtrees } = AsnConvert.parse(extnValue, NameConstraints);
  return [permittedSubtrees, excludedSubtrees].every(
    (subtrees) => subtrees?.every(({ base }) => isKnownName(base)) ?? true,
  );
}

/** Why Go would refuse this link of a client's chain, though OpenSSL has accepted it. */
export function faultForGo(certificate: X509Certificate, isAnchor: boolean): string | undefined {
  const usages = certificate.keyUsage as string[] | undefined;
  if (usages && !usages.includes(CLIENT_AUTH) && !usages.includes(ANY_USAGE))
    return 'has an extended key usage without clientAuth';
  const { asymmetricKeyType: type, asymmetricKeyDetails: key } = certificate.publicKey;
  const isKnownKey =
    type === 'rsa' || type === 'ed25519' || GO_CURVES.includes(key?.namedCurve ?? '');
  if (!isKnownKey) return 'has a kind of key that Kubernetes does not know';
  if (certificate.serialNumber.startsWith('-')) return 'has a negative serial number';
  const { AsnConvert, Certificate } = asn1();
  const { tbsCertificate, signatureAlgorithm } = AsnConvert.parse(certificate.raw, Certificate);
  const extensions = Array.from<Extension>(
    tbsCertificate.extensions ?? ([] as Iterable<Extension>),
  );
  if (new Set(extensions.map(({ extnID }) => extnID)).size < extensions.length)
    return 'has an extension twice';
  if (extensions.some((extension) => extension.critical && !isKnownToGo(extension)))
    return 'has a critical extension that Kubernetes does not know';
  if (isAnchor) return undefined;
  const { algorithm, parameters } = signatureAlgorithm;
  const isKnownPss =
    algorithm === RSA_PSS &&
    GO_PSS_PARAMETERS.test(Buffer.from(parameters ?? new ArrayBuffer(0)).toString('hex'));
  if (GO_SIGNATURES.test(algorithm) || isKnownPss) return undefined;
  return 'is signed with SHA-1 or another algorithm that Kubernetes refuses';
}
