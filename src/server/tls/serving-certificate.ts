import { constants } from 'node:crypto';
import { createSecureContext, type TlsOptions } from 'node:tls';
import type { ClientAuthorities } from '../../auth/certificate.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { Rejection } from '../../kube/status.ts';
import type { Log } from '../../telemetry/log.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { followFiles, readText } from '../../util/files.ts';
import { isLoopback } from '../../util/host.ts';
import { expiryMs, parseCertificates, parseKeyPair, type KeyPair } from '../../util/pem.ts';
import { trustAnchors } from '../../util/x509.ts';
import {
  followAuthorityFile,
  followClusterAuthorities,
  NOT_ON_LOOPBACK,
} from './client-authorities.ts';
import { certificateFolder, selfSignedPair } from './self-signed.ts';

export interface ServingTlsFlags {
  readonly tlsCertFile?: string;
  readonly tlsPrivateKeyFile?: string;
  readonly clientCaFile?: string;
  /** Where the self-signed pair is kept. */
  readonly certDir?: string;
  readonly listen: { readonly host: string };
}

/** The listener's side of TLS, kept up to date. Open connections are never touched by a change. */
export interface ServingTls {
  readonly options: TlsOptions;
  readonly clientAuthorities: ClientAuthorities;
  onChange(listener: (options: TlsOptions) => void): void;
  stop(): void;
}

const RENEWAL_CHECK_MS = 3_600_000;

export async function loadServingTls(
  flags: ServingTlsFlags,
  api: Pick<ApiClient, 'request'>,
  log: Log,
): Promise<ServingTls> {
  const clientAuthorities: { current: ClientAuthorities['current'] } = { current: NOT_ON_LOOPBACK };
  const listeners: ((options: TlsOptions) => void)[] = [];
  let pair: KeyPair | undefined;
  const announce = (what: string): void => {
    for (const listener of listeners) listener(tlsOptions(pair, clientAuthorities.current));
    if (listeners.length > 0) log.info(`reloaded the ${what}`);
  };
  const usePair = (latest: KeyPair): void => {
    if (latest.cert === pair?.cert) return;
    pair = latest;
    announce('serving certificate');
  };
  const useAuthorities = (latest: ClientAuthorities['current']): void => {
    if (String(latest) === String(clientAuthorities.current)) return;
    clientAuthorities.current = latest;
    announce('client CA');
  };

  const stops = [await followPair(flags, usePair, log)];
  if (flags.clientCaFile) stops.push(followAuthorityFile(flags.clientCaFile, useAuthorities, log));
  else if (isLoopback(flags.listen.host)) {
    stops.push(await followClusterAuthorities(api, useAuthorities));
  }
  const { current } = clientAuthorities;
  if (current instanceof Rejection) {
    log.info({ answer: current.message }, 'callers with client certificates are refused');
  }
  return {
    get options() {
      return tlsOptions(pair, clientAuthorities.current);
    },
    clientAuthorities,
    onChange: (listener) => listeners.push(listener),
    stop: () => stops.forEach((stop) => stop()),
  };
}

function tlsOptions(
  pair: KeyPair | undefined,
  authorities: ClientAuthorities['current'],
): TlsOptions {
  return {
    ...pair,
    // Asked for even with no CA: the caller then hears why, instead of turning anonymous.
    requestCert: true,
    rejectUnauthorized: false,
    ca: authorities instanceof Rejection ? [] : trustAnchors(authorities, 'client'),
    // A resumed session has lost its intermediates, and keeps the verdict of its first handshake.
    secureOptions: constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION,
  };
}

async function followPair(
  { tlsCertFile: certFile, tlsPrivateKeyFile: keyFile, certDir, listen }: ServingTlsFlags,
  report: (pair: KeyPair) => void,
  log: Log,
): Promise<() => void> {
  if (certFile && keyFile) {
    const load = (): void => report(readServingPair(certFile, keyFile, log));
    load();
    return followFiles(() => [certFile, keyFile], load, log);
  }
  if (certFile || keyFile) {
    throw new UserError('pass both --tls-cert-file and --tls-private-key-file, or neither');
  }
  const folder = certificateFolder(certDir);
  const renew = async (): Promise<void> => report(await selfSignedPair(folder, listen.host));
  await renew();
  log.info({ folder }, 'serving a self-signed certificate; run "evenkeel kubeconfig" to connect');
  const timer = setInterval(() => {
    renew().catch((error: unknown) => log.error(messageOf(error)));
  }, RENEWAL_CHECK_MS).unref();
  return () => clearInterval(timer);
}

function readServingPair(certFile: string, keyFile: string, log: Log): KeyPair {
  const cert = readText(certFile, '--tls-cert-file');
  const key = readText(keyFile, '--tls-private-key-file');
  const pair = parseKeyPair({ cert, key }, certFile, keyFile);
  try {
    createSecureContext(pair);
  } catch (error) {
    throw new UserError(`TLS cannot use ${certFile} (${messageOf(error)}); issue a new pair`);
  }
  if (expiryMs(parseCertificates(cert, certFile)[0]) < Date.now()) {
    log.warn(`the certificate in ${certFile} has expired, so clients will refuse it; renew it`);
  }
  return pair;
}
