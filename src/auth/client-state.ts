import type { TLSSocket } from 'node:tls';
import type { Rejection } from '../kube/status.ts';
import type { UserInfo } from '../kube/user-info.ts';
import {
  clientCertificateOf,
  type ClientAuthorities,
  type ClientCertificate,
} from './certificate.ts';
import type { HeadersAsProxy } from './impersonation/headers-as-proxy.ts';
import type { ReviewSource } from './review/review-queue.ts';

export interface Identity {
  /** Undefined if the API server has not said who holds the token. It still judges the request itself. */
  readonly caller: UserInfo | undefined;
  /** The API server has refused the token. */
  readonly isDenied?: boolean;
  /** Set if the API server has yet to answer. */
  readonly lookup?: Promise<Identity> | undefined;
  /** Whom the caller asks to act as. For a token, the API server has yet to allow that. */
  readonly impersonated?: UserInfo | undefined;
  /**
   * Undefined: forward the request as it is, on a connection with no client certificate. Otherwise
   * apply this after every other change to the headers, and use the proxy's own connections.
   */
  readonly headersAsProxy?: HeadersAsProxy;
}

export type KnownIdentity = Identity & { readonly caller: UserInfo };

/** A request, before anyone knows who sends it. */
export interface AuthRequest {
  readonly client: ClientState;
  readonly rawHeaders: readonly string[];
  /** The memory that its head and unread body take up. */
  readonly heldBytes: number;
}

/** One client connection, and what has been learnt on it.  */
export class ClientState implements ReviewSource {
  readonly certificate: ClientCertificate | undefined;
  isSuspect = false;
  /** Who paid for its last request: the tenant, or within `default` the flow. */
  lastPayer: string | undefined;
  /** Nearly every request repeats the last one's token: comparing it is cheaper than hashing it. */
  lastToken?: { authorization: string; identity: Identity; untilMs: number };
  certificateVerdict?: {
    authorities: ClientAuthorities['current'];
    result: KnownIdentity | Rejection;
    untilEpochMs: number;
  };
  frontProxyVerdict?: {
    authorities: ClientAuthorities['current'];
    isAccepted: boolean;
    untilEpochMs: number;
  };
  lastRejectedMs = -Infinity;
  /** How many answers of the proxy's own it has had since `sinceMs`. */
  readonly pace = { answers: 0, sinceMs: -Infinity };

  constructor(
    socket: TLSSocket,
    readonly address: string,
    readonly askToReconnect: () => void,
  ) {
    this.certificate = clientCertificateOf(socket);
  }
}
