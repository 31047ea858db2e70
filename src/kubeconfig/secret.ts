import { UserError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { parseKeyPair, type KeyPair } from '../util/pem.ts';
import { readPem, type UserEntry } from './kubeconfig.ts';

/** What the proxy shows the API server at one moment. */
export interface Secret {
  readonly authorization: string | undefined;
  readonly certificate: KeyPair | undefined;
  /** `Infinity` unless a plug-in has to be run again by then. */
  readonly expiresAtMs: number;
}

/** The token and certificate that the entry holds or points at, if any. */
export function readSecret(user: UserEntry): Secret | undefined {
  const { username, password, impersonateUser: as, impersonateUid } = user;
  const provider = user.authProvider as AuthProvider | undefined;
  const others = {
    'auth-provider': provider?.name === 'oidc' ? undefined : provider,
    username,
    password,
    as,
    'as-uid': impersonateUid,
  };
  const [unsupported] = Object.entries(others).find(([, value]) => value) ?? [];
  if (unsupported) {
    throw new UserError(
      `the kubeconfig's user sets "${unsupported}", which the proxy does not support; ` +
        'give it a token, a tokenFile, a client certificate or an exec plug-in',
    );
  }
  const token = user.token ?? (provider && idTokenOf(provider));
  const authorization = user.tokenFile
    ? bearer(readText(user.tokenFile, 'the token file'), user.tokenFile)
    : token && bearer(token, "the kubeconfig's token");
  const certificate = readCertificate(user);
  if (!authorization && !certificate) return undefined;
  return { authorization, certificate, expiresAtMs: Infinity };
}

interface AuthProvider {
  readonly name?: string;
  readonly config?: { readonly 'id-token'?: unknown };
}

/** kubectl renews it, and writes it back to the kubeconfig. */
function idTokenOf({ config }: AuthProvider): string {
  const token = config?.['id-token'];
  if (typeof token === 'string' && token !== '') return token;
  throw new UserError(
    "the kubeconfig's oidc auth-provider has no id-token; run any kubectl command to get one",
  );
}

export function filesOf(user: UserEntry): string[] {
  const paths = [user.tokenFile, user.certFile, user.keyFile];
  return paths.filter((path) => path !== undefined);
}

export function bearer(text: string, source: string): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return `Bearer ${token}`;
  throw new UserError(`${source} must hold one token, with no spaces or line breaks in it`);
}

function readCertificate(user: UserEntry): KeyPair | undefined {
  const cert = readPem('client-certificate', user.certData, user.certFile);
  if (!cert) return undefined;
  const key = readPem('client-key', user.keyData, user.keyFile);
  if (!key) {
    throw new UserError("the kubeconfig's user has a client certificate; add its client-key");
  }
  return parseKeyPair({ cert: cert.pem, key: key.pem }, cert.source, key.source);
}
