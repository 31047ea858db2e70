import { constants, X509Certificate } from 'node:crypto';
import { createSecureContext, type TlsOptions } from 'node:tls';
import type { ClientAuthorities } from '../../auth/certificate.ts';
import type { FrontProxies } from '../../auth/front-proxy.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { Rejection } from '../../kube/status.ts';
import type { Log } from '../../telemetry/log.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { followChanges, followFiles, readText } from '../../util/files.ts';
import { isLoopback } from '../../util/host.ts';
import { expiryMs, parseKeyPair, type KeyPair } from '../../util/pem.ts';
import { trustAnchors } from '../../util/x509.ts';
import {
  followAuthorityFile,
  followClusterAuthorities,
  NOT_ON_LOOPBACK,
} from './client-authorities.ts';
import { NamesInUse } from './names-in-use.ts';
import { certificateFolder, selfSignedPair } from './self-signed.ts';

export interface ServingTlsFlags {
  readonly tlsCertFile?: string;
  readonly tlsPrivateKeyFile?: string;
  readonly clientCaFile?: string;
  readonly requestheaderClientCaFile?: string;
  readonly requestheaderAllowedNames?: readonly string[];
  /** Where the self-signed pair is kept. */
  readonly certDir?: string;
  readonly listen: { readonly host: string };
}

interface PairState {
  expiresAtMs: number;
  /** Why the newest certificate is not the one that is served. */
  problem: string | undefined;
  /** Set if it had expired when it was loaded, so that a rollout replaces no good replica with this one. */
  whyUnready: string | undefined;
}

/** The listener's side of TLS, kept up to date. Open connections are never touched by a change. */
export interface ServingTls {
  readonly options: TlsOptions;
  readonly clientAuthorities: ClientAuthorities;
  readonly frontProxies: FrontProxies | undefined;
  readonly namesInUse: NamesInUse;
  readonly state: Readonly<PairState>;

  onChange(listener: (options: TlsOptions) => void): void;
  stop(): void;
}

/** What an install in a cluster adds. */
export interface InCluster {
  /** The names that clients are told to use. */
  readonly hosts: readonly string[];
  readonly secret: { readonly version: string | undefined; readPair(): KeyPair } | undefined;
}

/** Takes the pair that `read` gives into use, or throws why not. */
type Offer = (read: () => KeyPair) => void;

const EXPIRED = 'the serving certificate has expired';
const SECRET_POLL_MS = 100;
const RENEWAL_CHECK_MS = 3_600_000;

export async function loadServingTls(
  flags: ServingTlsFlags,
  api: Pick<ApiClient, 'request'>,
  log: Log,
  inCluster?: InCluster,
): Promise<ServingTls> {
  const clientAuthorities: { current: ClientAuthorities['current'] } = { current: NOT_ON_LOOPBACK };
  const frontProxies = {
    current: [] as ClientAuthorities['current'],
    allowedNames: flags.requestheaderAllowedNames ?? [],
  };
  const listeners: ((options: TlsOptions) => void)[] = [];
  let pair: KeyPair | undefined;
  const announce = (what: string): void => {
    for (const listener of listeners) listener(tlsOptions(pair, [clientAuthorities, frontProxies]));
    if (listeners.length > 0) log.info(`reloaded the ${what}`);
  };
  const namesInUse = new NamesInUse(() => inCluster?.hosts ?? []);
  const state: PairState = { expiresAtMs: 0, problem: undefined, whyUnready: undefined };
  const offer: Offer = (read) => {
    let latest: KeyPair;
    try {
      latest = read();
      if (latest.cert !== pair?.cert) checkPair(latest, namesInUse);
    } catch (error) {
      state.problem = messageOf(error);
      throw error;
    }
    state.problem = undefined;
    if (latest.cert === pair?.cert) return;
    namesInUse.serve((pair = latest));
    state.expiresAtMs = expiryMs(new X509Certificate(latest.cert));
    state.whyUnready = state.expiresAtMs < Date.now() ? EXPIRED : undefined;
    if (state.whyUnready) log.warn(`${EXPIRED}, so clients will refuse it; renew it`);
    announce('serving certificate');
  };
  const updating =
    (held: typeof clientAuthorities, what: string) =>
    (latest: ClientAuthorities['current']): void => {
      if (String(latest) === String(held.current)) return;
      held.current = latest;
      announce(what);
    };
  const useAuthorities = updating(clientAuthorities, 'client CA');

  const stops = [
    await (inCluster?.secret
      ? followSecret(inCluster.secret, offer, log)
      : followPair(flags, offer, log)),
  ];
  if (flags.clientCaFile) stops.push(followAuthorityFile(flags.clientCaFile, useAuthorities, log));
  else if (isLoopback(flags.listen.host)) {
    stops.push(await followClusterAuthorities(api, useAuthorities));
  }
  const { requestheaderClientCaFile: frontProxyCaFile } = flags;
  if (frontProxyCaFile)
    stops.push(
      followAuthorityFile(
        frontProxyCaFile,
        updating(frontProxies, 'front-proxy CA'),
        log,
        '--requestheader-client-ca-file',
      ),
    );
  const { current } = clientAuthorities;
  if (current instanceof Rejection) {
    log.info({ answer: current.message }, 'callers with client certificates are refused');
  }
  return {
    get options() {
      return tlsOptions(pair, [clientAuthorities, frontProxies]);
    },
    clientAuthorities,
    frontProxies: frontProxyCaFile ? frontProxies : undefined,
    namesInUse,
    state,
    onChange: (listener) => listeners.push(listener),
    stop: () => stops.forEach((stop) => stop()),
  };
}

function tlsOptions(
  pair: KeyPair | undefined,
  authorities: readonly ClientAuthorities[],
): TlsOptions {
  return {
    ...pair,
    // Asked for even with no CA: the caller then hears why, instead of turning anonymous.
    requestCert: true,
    rejectUnauthorized: false,
    ca: authorities.flatMap(({ current }) =>
      current instanceof Rejection ? [] : trustAnchors(current, 'client'),
    ),
    // A resumed session has lost its intermediates, and keeps the verdict of its first handshake.
    secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
  };
}

async function followPair(
  { tlsCertFile: certFile, tlsPrivateKeyFile: keyFile, certDir, listen }: ServingTlsFlags,
  offer: Offer,
  log: Log,
): Promise<() => void> {
  if (certFile && keyFile) {
    const load = (): void => offer(() => readServingPair(certFile, keyFile));
    load();
    return followFiles(() => [certFile, keyFile], load, log);
  }
  if (certFile || keyFile) {
    throw new UserError('pass both --tls-cert-file and --tls-private-key-file, or neither');
  }
  const folder = certificateFolder(certDir);
  const renew = async (): Promise<void> => {
    const pair = await selfSignedPair(folder, listen.host);
    offer(() => pair);
  };
  await renew();
  log.info({ folder }, 'serving a self-signed certificate; run "evenkeel kubeconfig" to connect');
  const timer = setInterval(() => {
    renew().catch((error: unknown) => log.error(messageOf(error)));
  }, RENEWAL_CHECK_MS).unref();
  return () => clearInterval(timer);
}

/** Waits for the first good pair. */
function followSecret(
  secret: NonNullable<InCluster['secret']>,
  offer: Offer,
  log: Log,
): Promise<() => void> {
  return new Promise((resolve) => {
    const reload = (): void => {
      if (secret.version === undefined) return;
      offer(() => secret.readPair());
      resolve(stop);
    };
    const stop = followChanges(() => secret.version ?? '', reload, log, SECRET_POLL_MS);
  });
}

function readServingPair(certFile: string, keyFile: string): KeyPair {
  const cert = readText(certFile, '--tls-cert-file');
  const key = readText(keyFile, '--tls-private-key-file');
  return parseKeyPair({ cert, key }, certFile, keyFile);
}

function checkPair(pair: KeyPair, namesInUse: NamesInUse): void {
  try {
    createSecureContext(pair);
  } catch (error) {
    throw new UserError(
      `TLS cannot use the serving certificate (${messageOf(error)}); issue a new pair`,
    );
  }
  const fault = namesInUse.faultOf(pair);
  if (fault) throw new UserError(`the renewed serving certificate is refused, as it ${fault}`);
}
