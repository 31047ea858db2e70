import { randomUUID, X509Certificate } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, hostname, networkInterfaces } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { messageOf, UserError } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';
import { isLoopback } from '../../util/host.ts';
import { covers, expiryMs, parseKeyPair, type KeyPair } from '../../util/pem.ts';

// A key and its certificate share a file, so that one rename replaces both.
const AUTHORITY_FILE = 'ca-pair.v1.pem';
const SERVING_FILE = 'serving-pair.v1.pem';
/** The CA's certificate alone, for clients. */
const PUBLIC_FILE = 'ca.crt';

const RENEW_BEFORE_MS = 30 * 24 * 3_600_000;

// The library takes 20 MB and is needed about once a year.
const certificateMaker = (): Promise<typeof import('./issue-certificate.ts')> =>
  import('./issue-certificate.ts');

export function certificateFolder(flag: string | undefined): string {
  if (flag) return resolve(flag);
  const stateHome = process.env.XDG_STATE_HOME ?? '';
  return join(isAbsolute(stateHome) ? stateHome : join(homedir(), '.local', 'state'), 'evenkeel');
}

/** The CA in the folder, made if there is none. It outlives the serving pairs, and so do kubeconfigs. */
export async function selfSignedAuthority(folder: string): Promise<KeyPair> {
  const path = join(folder, AUTHORITY_FILE);
  const isNew = !existsSync(path);
  if (isNew || isDue(readPair(path))) {
    const { cert, key } = await (await certificateMaker()).createAuthority('evenkeel-ca');
    // Two first runs at once must agree on one CA: a link fails where the other's is in place.
    writeWhole(folder, AUTHORITY_FILE, cert + key, isNew ? linkUnlessTaken : renameSync);
  }
  const authority = readPair(path);
  const publicPath = join(folder, PUBLIC_FILE);
  if (!existsSync(publicPath) || readText(publicPath, 'the CA') !== authority.cert) {
    writeWhole(folder, PUBLIC_FILE, authority.cert, renameSync);
  }
  return authority;
}

/** The kept serving pair, or a new one if that is near its end or lacks one of the names. */
export async function selfSignedPair(folder: string, listenHost: string): Promise<KeyPair> {
  const authority = await selfSignedAuthority(folder);
  const hosts = hostsOf(listenHost);
  const kept = keptServingPair(folder);
  if (kept && !isDue(kept) && hosts.every((host) => isValidFor(kept, host))) {
    const { publicKey } = new X509Certificate(authority.cert);
    if (new X509Certificate(kept.cert).verify(publicKey)) return kept;
  }
  const { issueCertificate } = await certificateMaker();
  const pair = await issueCertificate(authority, {
    commonName: 'evenkeel',
    usage: 'server',
    hosts,
  });
  writeWhole(folder, SERVING_FILE, pair.cert + pair.key, renameSync);
  return pair;
}

/** Whether a proxy that keeps its pair in this folder would answer to that name. */
export function isSelfSignedHost(folder: string, host: string): boolean {
  const kept = keptServingPair(folder);
  return isLoopback(host) || (kept !== undefined && isValidFor(kept, host));
}

function hostsOf(listenHost: string): string[] {
  const isEverywhere = ['', '0.0.0.0', '::'].includes(listenHost);
  const addresses = (): string[] =>
    Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
  const own = isEverywhere ? [hostname(), ...addresses()] : [listenHost];
  return [...new Set(['localhost', '127.0.0.1', '::1', ...own])];
}

function isValidFor({ cert }: KeyPair, host: string): boolean {
  return covers(new X509Certificate(cert), host);
}

function isDue({ cert }: KeyPair): boolean {
  return expiryMs(new X509Certificate(cert)) - Date.now() < RENEW_BEFORE_MS;
}

/** Nothing depends on this pair, so a damaged one is simply made again. */
function keptServingPair(folder: string): KeyPair | undefined {
  try {
    return readPair(join(folder, SERVING_FILE));
  } catch {
    return undefined;
  }
}

function readPair(path: string): KeyPair {
  const pem = readText(path, 'the self-signed pair');
  try {
    return parseKeyPair({ cert: pem, key: pem }, path, path);
  } catch {
    throw new UserError(
      `${path} is damaged; restore it, or delete it and run "evenkeel kubeconfig" again`,
    );
  }
}

function writeWhole(
  folder: string,
  name: string,
  text: string,
  place: (draft: string, path: string) => void,
): void {
  const draft = join(folder, `.${randomUUID()}`);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    try {
      writeFileSync(draft, text, { mode: name === PUBLIC_FILE ? 0o644 : 0o600, flush: true });
      place(draft, join(folder, name));
    } finally {
      rmSync(draft, { force: true });
    }
  } catch (error) {
    throw new UserError(
      `cannot keep the self-signed certificate in ${folder} (${messageOf(error)}); pass a writable --cert-dir`,
    );
  }
}

function linkUnlessTaken(draft: string, path: string): void {
  try {
    linkSync(draft, path);
  } catch {
    // Some file systems have no hard links.
    if (!existsSync(path)) renameSync(draft, path);
  }
}
