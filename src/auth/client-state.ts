import type { TLSSocket } from 'node:tls';
import type { Rejection } from '../kube/status.ts';
import {
  clientCertificateOf,
  type ClientAuthorities,
  type ClientCertificate,
} from './certificate.ts';
import type { Identity, KnownIdentity } from './authenticator.ts';
import type { ReviewSource } from './review/review-queue.ts';

/** One client connection, and what has been learnt on it. Only this folder changes it. */
export class ClientState implements ReviewSource {
  readonly address: string;
  readonly certificate: ClientCertificate | undefined;
  /** Its certificate was refused, and only a new handshake can bring a better verdict. */
  shouldReconnect = false;
  isSuspect = false;
  /** Nearly every request repeats the last one's token: comparing it is cheaper than hashing it. */
  lastToken:
    | { readonly authorization: string; readonly identity: Identity; readonly untilMs: number }
    | undefined;
  certificateVerdict:
    | {
        readonly authorities: ClientAuthorities['current'];
        readonly result: KnownIdentity | Rejection;
        readonly untilEpochMs: number;
      }
    | undefined;
  lastRefusedMs = -Infinity;
  /** How many answers of the proxy's own it has had since `sinceMs`. */
  readonly pace = { answers: 0, sinceMs: -Infinity };

  constructor(socket: TLSSocket) {
    this.address = socket.remoteAddress ?? '';
    this.certificate = clientCertificateOf(socket);
  }
}
