import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import { isIP } from 'node:net';
import { UserError } from './errors.ts';

/** A certificate, followed by any intermediates, and its private key, in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

const BEGIN = '-----BEGIN CERTIFICATE-----';
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** Every certificate in the text. One that is cut short fails the whole, as it may be half-written. */
export function parseCertificates(
  pem: string,
  source: string,
): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.match(CERTIFICATE) ?? [];
  const damaged = new UserError(
    `${source} holds a certificate that is cut short or damaged; write it again, whole`,
  );
  const lastLine = pem.slice(pem.lastIndexOf('\n') + 1);
  const isCutInBeginLine = lastLine !== '' && BEGIN.startsWith(lastLine);
  if (isCutInBeginLine || blocks.length !== pem.split(BEGIN).length - 1) throw damaged;
  let certificates: X509Certificate[];
  try {
    certificates = blocks.map((block) => new X509Certificate(block.replace(/^[ \t]+/gm, '')));
  } catch {
    throw damaged;
  }
  const [first, ...rest] = certificates;
  if (!first) {
    throw new UserError(`${source} holds no certificate; it must be PEM, with a line "${BEGIN}"`);
  }
  return [first, ...rest];
}

/** The pair in clean PEM, once both halves are whole and belong together. */
export function parseKeyPair(pair: KeyPair, certSource: string, keySource: string): KeyPair {
  const chain = parseCertificates(pair.cert, certSource);
  const key = parsePrivateKey(pair.key, keySource);
  if (!chain[0].checkPrivateKey(key)) {
    throw new UserError(
      `${keySource} is not the key of the first certificate in ${certSource}; give a matching pair`,
    );
  }
  return { cert: chain.join(''), key: key.export({ type: 'pkcs8', format: 'pem' }).toString() };
}

function parsePrivateKey(pem: string, source: string): KeyObject {
  try {
    // An empty passphrase keeps OpenSSL from asking for one on the terminal.
    return createPrivateKey({ key: pem, passphrase: '' });
  } catch {
    throw new UserError(
      pem.includes('ENCRYPTED')
        ? `${source} is encrypted; remove its passphrase with "openssl pkey"`
        : `${source} holds no whole private key; it must be PEM`,
    );
  }
}

export function expiryMs(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

export function covers(certificate: X509Certificate, host: string): boolean {
  // Go's clients never fall back on the common name.
  const found = isIP(host)
    ? certificate.checkIP(host)
    : certificate.checkHost(host, { subject: 'never' });
  return found !== undefined;
}

/** Its DNS names and IP addresses. */
export function hostsIn({ subjectAltName = '' }: X509Certificate): string[] {
  return Array.from(
    subjectAltName.matchAll(/(?:^|, )(?:DNS|IP Address):([\w.:*-]+)/g),
    ([, host = '']) =>
      isIP(host) === 6 ? new URL(`https://[${host}]`).hostname.slice(1, -1) : host,
  );
}
