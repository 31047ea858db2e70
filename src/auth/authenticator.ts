import type { ApiClient } from '../kube-client/api-client.ts';
import type { Credential } from '../kubeconfig/cluster.ts';
import type { Rejection } from '../kube/status.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import type { Log } from '../telemetry/log.ts';
import type { BreakGlassToken } from './token/break-glass-token.ts';
import { judgeCertificate, type ClientAuthorities, type ClientCertificate } from './certificate.ts';
import { bearerToken, firstHeader, subprotocolToken } from './credential-headers.ts';
import { headersAsProxy, type HeadersAsProxy } from './impersonation/headers-as-proxy.ts';
import { ImpersonationCheck } from './impersonation/authorizer.ts';
import {
  hasImpersonationHeader,
  impersonationLines,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation/headers.ts';
import type { ClientState } from './client-state.ts';
import { warnOfMissingPermissions } from './review/permissions.ts';
import * as rejections from './rejections.ts';
import { queueIsFull, ReviewQueue } from './review/review-queue.ts';
import { Reviewer } from './review/reviewer.ts';
import { TokenCache, type TokenVerdict } from './token/token-cache.ts';
import { WaitingRoom, type Waiter } from './waiting-room.ts';

export interface Identity {
  /** Undefined if the API server could not be asked. It still judges the request itself. */
  readonly caller: UserInfo | undefined;
  /** Whom the caller asks to act as. For a token, the API server has yet to allow that. */
  readonly impersonated: UserInfo | undefined;
  /**
   * Undefined: forward the request as it is, on a connection with no client certificate. Otherwise
   * apply this after every other change to the headers, and use the proxy's own connections.
   */
  readonly headersAsProxy: HeadersAsProxy | undefined;
}

export type KnownIdentity = Identity & { readonly caller: UserInfo };

export interface AuthenticatorOptions {
  readonly api: Pick<ApiClient, 'request'>;
  readonly credential: Pick<Credential, 'authorization'>;
  readonly clientAuthorities: ClientAuthorities;
  readonly breakGlass?: Pick<BreakGlassToken, 'is'>;
  readonly log: Log;
}

type Result = Identity | Rejection;

export interface AuthRequest extends Waiter {
  readonly client: ClientState;
  readonly rawHeaders: readonly string[];
}

const REPEATED_REJECTION_WITHIN_MS = 1000;
export const REPEATED_REJECTION_DELAY_MS = 250;

const asItself = (caller: UserInfo | undefined): Identity => ({
  caller,
  impersonated: undefined,
  headersAsProxy: undefined,
});
const ANONYMOUS_CALLER = asItself(ANONYMOUS);
const UNKNOWN_CALLER = asItself(undefined);

/**
 * Learns who calls. As at the API server, the first good credential wins: certificate, bearer
 * token, WebSocket token. With only bad ones the answer is 401, and with none the caller is anonymous.
 */
export class Authenticator {
  private readonly reviewer: Reviewer;
  private readonly tokens: TokenCache;
  private readonly impersonation: ImpersonationCheck;
  private readonly room = new WaitingRoom();

  constructor(private readonly options: AuthenticatorOptions) {
    const queue = new ReviewQueue();
    this.reviewer = new Reviewer(options.api, options.log);
    this.tokens = new TokenCache(this.reviewer, queue);
    this.impersonation = new ImpersonationCheck(this.reviewer, queue);
  }

  /** Calls `done` exactly once: before it returns, unless it waits for a review or is slowed. */
  authenticate(authRequest: AuthRequest, done: (result: Result) => void): void {
    const { client, rawHeaders } = authRequest;
    const byCertificate = client.certificate && this.byCertificate(client, client.certificate);
    if (byCertificate && !('code' in byCertificate)) {
      if (!hasImpersonationHeader(rawHeaders)) done(byCertificate);
      else this.impersonateByCertificate(authRequest, byCertificate, done);
    } else if (hasImpersonationHeader(rawHeaders)) {
      this.byToken(authRequest, byCertificate, (result) => {
        done('code' in result ? result : withImpersonated(result, rawHeaders));
      });
    } else {
      this.byToken(authRequest, byCertificate, done);
    }
  }

  /** Logs a line for each permission that the proxy lacks. Never rejects. */
  checkPermissions(): Promise<void> {
    const { clientAuthorities, log } = this.options;
    return warnOfMissingPermissions(this.reviewer, !('code' in clientAuthorities.current), log);
  }

  private byToken(
    authRequest: AuthRequest,
    earlierRejection: Rejection | undefined,
    done: (result: Result) => void,
  ): void {
    const { client, rawHeaders } = authRequest;
    const authorization = firstHeader(rawHeaders, 'authorization') ?? '';
    const last = client.lastToken;
    if (last?.authorization === authorization && performance.now() < last.untilMs) {
      done(last.identity);
      return;
    }
    const token = bearerToken(authorization);
    if (token === undefined) {
      this.bySubprotocol(authRequest, earlierRejection, done);
      return;
    }
    this.lookUp(authRequest, token, done, (verdict) => {
      if (verdict.kind === 'denied') {
        this.bySubprotocol(authRequest, earlierRejection ?? rejections.BAD_TOKEN, done);
        return;
      }
      const identity = identityOf(verdict);
      client.lastToken = { authorization, identity, untilMs: verdict.freshUntilMs };
      done(identity);
    });
  }

  private bySubprotocol(
    authRequest: AuthRequest,
    earlierRejection: Rejection | undefined,
    done: (result: Result) => void,
  ): void {
    const offer = subprotocolToken(authRequest.rawHeaders);
    if (offer === undefined) {
      if (earlierRejection) this.refuse(authRequest, earlierRejection, done);
      else done(ANONYMOUS_CALLER);
    } else if (offer === 'malformed') {
      this.refuse(authRequest, rejections.MALFORMED_SUBPROTOCOL, done);
    } else {
      this.lookUp(authRequest, offer.token, done, (verdict) => {
        if (verdict.kind === 'denied') this.refuse(authRequest, rejections.BAD_TOKEN, done);
        else done(identityOf(verdict));
      });
    }
  }

  private lookUp(
    authRequest: AuthRequest,
    token: string,
    refuse: (rejection: Rejection) => void,
    use: (verdict: TokenVerdict) => void,
  ): void {
    if (this.options.breakGlass?.is(token)) {
      this.refuse(authRequest, rejections.BREAK_GLASS_ELSEWHERE, refuse);
      return;
    }
    const recalled = this.tokens.recall(token);
    if (recalled) {
      use(recalled);
      return;
    }
    const hasRoom = this.room.waitFor(
      authRequest,
      () => this.tokens.review(token, authRequest.client),
      (verdict) => (verdict ? use(verdict) : this.refuse(authRequest, queueIsFull(), refuse)),
    );
    if (!hasRoom) refuse(queueIsFull());
  }

  /** Rejections pass no queue, so a client that loops on them is slowed here, or it would take the CPU. */
  private refuse(
    authRequest: AuthRequest,
    rejection: Rejection,
    done: (rejection: Rejection) => void,
  ): void {
    const { client } = authRequest;
    const nowMs = performance.now();
    const isRepeated = nowMs - client.lastRefusedMs < REPEATED_REJECTION_WITHIN_MS;
    client.lastRefusedMs = nowMs;
    const delay = (): Promise<void> =>
      new Promise((resolve) => setTimeout(resolve, REPEATED_REJECTION_DELAY_MS));
    const isHeld = isRepeated && this.room.waitFor(authRequest, delay, () => done(rejection));
    if (!isHeld) done(rejection);
  }

  private byCertificate(
    client: ClientState,
    certificate: ClientCertificate,
  ): KnownIdentity | Rejection {
    const authorities = this.options.clientAuthorities.current;
    const last = client.certificateVerdict;
    if (last?.authorities === authorities && Date.now() <= last.untilEpochMs) return last.result;
    const verdict = judgeCertificate(certificate, authorities);
    const isRefused = 'code' in verdict;
    const result = isRefused ? verdict : this.forwardedAs(verdict.user, undefined);
    const untilEpochMs = isRefused ? Infinity : verdict.untilEpochMs;
    client.certificateVerdict = { authorities, result, untilEpochMs };
    client.shouldReconnect = isRefused;
    return result;
  }

  private impersonateByCertificate(
    authRequest: AuthRequest,
    holder: KnownIdentity,
    done: (result: Result) => void,
  ): void {
    const asked = parseImpersonation(authRequest.rawHeaders);
    if (!asked || 'code' in asked) {
      done(asked ?? holder);
      return;
    }
    const result = this.forwardedAs(holder.caller, asked);
    if ('code' in result) {
      done(result);
      return;
    }
    const hasRoom = this.room.waitFor(
      authRequest,
      () => this.impersonation.rejectionOf(holder.caller, asked, authRequest.client),
      (rejection) => (rejection ? this.refuse(authRequest, rejection, done) : done(result)),
    );
    if (!hasRoom) done(queueIsFull());
  }

  private forwardedAs(caller: UserInfo, asked: UserInfo | undefined): KnownIdentity | Rejection {
    const lines = impersonationLines(asked ?? caller);
    if (!lines) return asked ? rejections.AWKWARD_IMPERSONATION : rejections.AWKWARD_SUBJECT;
    const holder = { name: caller.username, isImpersonating: asked !== undefined };
    return {
      caller,
      impersonated: asked && withImpliedGroups(asked),
      headersAsProxy: headersAsProxy(this.options.credential, lines, holder),
    };
  }
}

function identityOf(verdict: TokenVerdict): Identity {
  return verdict.kind === 'granted' ? asItself(verdict.user) : UNKNOWN_CALLER;
}

/** Faults in the headers are the API server's to answer: it gets them as they are. */
function withImpersonated(identity: Identity, rawHeaders: readonly string[]): Identity {
  const asked = parseImpersonation(rawHeaders);
  if (!asked || 'code' in asked) return identity;
  return { ...identity, impersonated: withImpliedGroups(asked) };
}
