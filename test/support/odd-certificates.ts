import * as x509 from '@peculiar/x509';
import { KeyObject, webcrypto } from 'node:crypto';

const { keyCertSign, digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
const ECDSA = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const rsa = (name) => ({
  ...{ name, modulusLength: 2048, hash: 'SHA-256', saltLength: 32 },
  publicExponent: new Uint8Array([1, 0, 1]),
});
const inDays = (days) => new Date(Date.now() + days * 86_400_000);
const eku = (...usages) => new x509.ExtendedKeyUsageExtension(usages);
const der = (hex) => Buffer.from(hex, 'hex');

/** With no `issuer` it signs itself. It names its issuer's key only if that has an identifier. */
async function certificate(name, issuer, options = {}) {
  const { isCa = !issuer, pathLength, algorithm = ECDSA, hasKeyId = true, more = [] } = options;
  const { usage = isCa ? keyCertSign : digitalSignature, signing, fields } = options;
  const { publicKey, privateKey } = await webcrypto.subtle.generateKey(algorithm, true, [
    'sign',
    'verify',
  ]);
  const made = await x509.X509CertificateGenerator.create({
    ...{ subject: `CN=${name}`, issuer: `CN=${issuer?.name ?? name}`, publicKey },
    ...{ notBefore: inDays(-2), notAfter: inDays(1), ...fields },
    signingKey: issuer?.privateKey ?? privateKey,
    signingAlgorithm: { ...(issuer?.algorithm ?? algorithm), ...signing },
    extensions: [
      new x509.BasicConstraintsExtension(isCa, pathLength, true),
      new x509.KeyUsagesExtension(usage, true),
      ...(hasKeyId ? [await x509.SubjectKeyIdentifierExtension.create(publicKey)] : []),
      ...(issuer?.hasKeyId
        ? [await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey)]
        : []),
      ...more,
    ],
  });
  const cert = `${made.toString('pem')}\n${issuer?.issuer ? issuer.cert : ''}`;
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { name, issuer, algorithm, hasKeyId, publicKey, privateKey, cert, key };
}

export const serverCertificate = (issuer) =>
  certificate('server', issuer, {
    more: [
      eku(serverAuth),
      new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: `${issuer.hasKeyId}.test` }]),
    ],
  });

/** Two CAs of one name, of which the first has no key identifier. */
export const namesakes = (name) =>
  Promise.all([false, true].map((hasKeyId) => certificate(name, undefined, { hasKeyId })));

/** Client certificates by what is odd about them, and the bundle of all their CAs. */
export async function oddCertificates() {
  const roots = [];
  const root = async (options) => {
    roots.push(await certificate(`ca-${roots.length}`, undefined, options));
    return roots.at(-1);
  };
  const plain = await root();
  const leaf = async (options, issuer = plain) => certificate('odd', await issuer, options);
  const under = async (options, issuer = plain) =>
    leaf({}, certificate('intermediate', await issuer, { isCa: true, ...options }));
  const [oldFirst, newFirst] = [await namesakes('one'), await namesakes('other')];
  roots.push(...oldFirst, ...newFirst.toReversed());
  const dnsName = new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: 'b.test' }]);
  const onlyNameA = new x509.Extension('2.5.29.30', true, der('300ca00a30088206612e74657374'));

  const good = {
    'no extended key usage': await leaf(),
    'an intermediate': await under(),
    'RSA-PSS': await leaf({}, root({ algorithm: rsa('RSA-PSS') })),
    'P-384 and SHA-512': await leaf({
      algorithm: { ...ECDSA, namedCurve: 'P-384' },
      signing: { hash: 'SHA-512' },
    }),
    'a CA that signed itself with SHA-1': await leaf({}, root({ signing: { hash: 'SHA-1' } })),
    'a CA with no key identifier, before its namesake': await leaf({}, oldFirst[0]),
    'a CA after its namesake with no key identifier': await leaf({}, oldFirst[1]),
    'a CA with no key identifier, after its namesake': await leaf({}, newFirst[0]),
    'a CA before its namesake with no key identifier': await leaf({}, newFirst[1]),
  };
  const bad = {
    'for servers': await leaf({ more: [eku(serverAuth)] }),
    'a CA for servers': await leaf({ more: [eku(clientAuth)] }, root({ more: [eku(serverAuth)] })),
    'an intermediate for servers': await under({ more: [eku(serverAuth)] }),
    'SHA-1': await leaf({ signing: { hash: 'SHA-1' } }),
    'an intermediate with SHA-1': await under({ signing: { hash: 'SHA-1' } }),
    'RSA-PSS with a short salt': await leaf(
      { signing: { saltLength: 20 } },
      root({ algorithm: rsa('RSA-PSS') }),
    ),
    'a root that is no CA': await leaf({}, root({ isCa: false, usage: keyCertSign })),
    'an intermediate that is no CA': await under({ isCa: false, usage: keyCertSign }),
    'a CA that may not sign': await leaf({}, root({ usage: digitalSignature })),
    'too long a path': await under({}, root({ pathLength: 0 })),
    'a name outside the constraints': await leaf({ more: [dnsName] }, root({ more: [onlyNameA] })),
    'an unknown critical extension': await leaf({
      more: [new x509.Extension('1.2.3.4', true, der('0500'))],
    }),
    'an extension twice': await leaf({
      more: [1, 2].map(() => new x509.Extension('1.2.3.4', false, der('0500'))),
    }),
    'a critical extension that only OpenSSL knows': await leaf({
      more: [new x509.Extension('2.16.840.1.113730.1.1', true, der('03020780'))],
    }),
    'a critical name of a kind that Go does not know': await leaf({
      more: [new x509.Extension('2.5.29.17', true, der('300488022a03'))],
    }),
    'not yet valid': await leaf({ fields: { notBefore: inDays(0.5) } }),
    'an expired CA': await leaf({}, root({ fields: { notAfter: inDays(-1) } })),
    "a stranger with a CA's name": await leaf(
      {},
      certificate('one', undefined, { hasKeyId: false }),
    ),
  };
  const enciphering = await leaf({ usage: keyEncipherment });
  return { good, bad, enciphering, bundle: roots.map(({ cert }) => cert).join('') };
}
