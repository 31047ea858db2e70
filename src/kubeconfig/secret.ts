import { UserError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { readPem, type UserEntry } from './kubeconfig.ts';
import { parseKeyPair, type KeyPair } from '../util/pem.ts';

/** What the proxy shows the API server at one moment. */
export interface Secret {
  readonly authorization: string | undefined;
  readonly certificate: KeyPair | undefined;
  /** `Infinity` unless a plug-in has to be run again by then. */
  readonly expiresAtMs: number;
}

const UNSUPPORTED_KEYS = ['auth-provider', 'username', 'password', 'as', 'as-uid'];

/** The token and certificate that the entry holds or points at, if any. */
export function readSecret(user: UserEntry): Secret | undefined {
  const unsupported = UNSUPPORTED_KEYS.find((key) => user[key]);
  if (unsupported) {
    throw new UserError(
      `the kubeconfig's user sets "${unsupported}", which the proxy does not support; ` +
        'give it a token, a tokenFile, a client certificate or an exec plug-in',
    );
  }
  const authorization = user.tokenFile
    ? bearer(readText(user.tokenFile, 'the token file'), user.tokenFile)
    : user.token && bearer(user.token, "the kubeconfig's token");
  const certificate = readCertificate(user);
  if (!authorization && !certificate) return undefined;
  return { authorization, certificate, expiresAtMs: Infinity };
}

export function filesOf(user: UserEntry): string[] {
  const paths = [user.tokenFile, user['client-certificate'], user['client-key']];
  return paths.filter((path) => path !== undefined);
}

export function bearer(text: string, source: string): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return `Bearer ${token}`;
  throw new UserError(`${source} must hold one token, with no spaces or line breaks in it`);
}

function readCertificate(user: UserEntry): KeyPair | undefined {
  const cert = readPem(user, 'client-certificate');
  if (!cert) return undefined;
  const key = readPem(user, 'client-key');
  if (!key) {
    throw new UserError("the kubeconfig's user has a client certificate; add its client-key");
  }
  return parseKeyPair({ cert: cert.pem, key: key.pem }, cert.source, key.source);
}
