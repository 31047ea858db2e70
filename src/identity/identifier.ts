import type { ApiClient } from '../cluster/api-client.ts';
import type { Credential } from '../cluster/credential.ts';
import type { Refusal } from '../kube/status.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import type { Log } from '../telemetry/log.ts';
import {
  judgeCertificate,
  type ClientAuthorities,
  type ClientCertificate,
} from './client-certificate.ts';
import { bearerToken, firstHeader, subprotocolToken } from './credential-headers.ts';
import { headersAsProxy, type HeadersAsProxy } from './headers-as-proxy.ts';
import { ImpersonationCheck } from './impersonation-check.ts';
import {
  hasImpersonationHeader,
  impersonationLines,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation.ts';
import type { Peer } from './peer.ts';
import { warnOfMissingPermissions } from './permissions.ts';
import * as refusals from './refusals.ts';
import { laneIsFull, ReviewLane } from './review-lane.ts';
import { Reviewer } from './reviewer.ts';
import { TokenCache, type TokenVerdict } from './token-cache.ts';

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

export interface IdentifierOptions {
  readonly api: Pick<ApiClient, 'request'>;
  readonly credential: Pick<Credential, 'authorization'>;
  readonly clientAuthorities: ClientAuthorities;
  readonly log: Log;
}

type Result = Identity | Refusal;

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
export class Identifier {
  readonly #options: IdentifierOptions;
  readonly #reviewer: Reviewer;
  readonly #tokens: TokenCache;
  readonly #impersonation: ImpersonationCheck;

  constructor(options: IdentifierOptions) {
    const lane = new ReviewLane();
    this.#options = options;
    this.#reviewer = new Reviewer(options.api, options.log);
    this.#tokens = new TokenCache(this.#reviewer, lane);
    this.#impersonation = new ImpersonationCheck(this.#reviewer, lane);
  }

  /** Calls `done` exactly once: before it returns, unless it waits for a review or is slowed. */
  identify(peer: Peer, rawHeaders: readonly string[], done: (result: Result) => void): void {
    const byCertificate = peer.certificate && this.#byCertificate(peer, peer.certificate);
    if (byCertificate && !('code' in byCertificate)) {
      if (!hasImpersonationHeader(rawHeaders)) done(byCertificate);
      else this.#impersonateByCertificate(peer, byCertificate, rawHeaders, done);
    } else if (hasImpersonationHeader(rawHeaders)) {
      this.#byToken(peer, rawHeaders, byCertificate, (result) => {
        done('code' in result ? result : withImpersonated(result, rawHeaders));
      });
    } else {
      this.#byToken(peer, rawHeaders, byCertificate, done);
    }
  }

  /** Logs a line for each permission that the proxy lacks. Never rejects. */
  checkPermissions(): Promise<void> {
    const { clientAuthorities, log } = this.#options;
    return warnOfMissingPermissions(this.#reviewer, !('code' in clientAuthorities.current), log);
  }

  #byToken(
    peer: Peer,
    rawHeaders: readonly string[],
    earlierRefusal: Refusal | undefined,
    done: (result: Result) => void,
  ): void {
    const authorization = firstHeader(rawHeaders, 'authorization') ?? '';
    const last = peer.lastToken;
    if (last?.authorization === authorization && performance.now() < last.untilMs) {
      done(last.identity);
      return;
    }
    const token = bearerToken(authorization);
    if (token === undefined) {
      this.#bySubprotocol(peer, rawHeaders, earlierRefusal, done);
      return;
    }
    this.#lookUp(peer, token, done, (verdict) => {
      if (verdict.kind === 'denied') {
        this.#bySubprotocol(peer, rawHeaders, earlierRefusal ?? refusals.BAD_TOKEN, done);
        return;
      }
      const identity = identityOf(verdict);
      peer.lastToken = { authorization, identity, untilMs: verdict.freshUntilMs };
      done(identity);
    });
  }

  #bySubprotocol(
    peer: Peer,
    rawHeaders: readonly string[],
    earlierRefusal: Refusal | undefined,
    done: (result: Result) => void,
  ): void {
    const offer = subprotocolToken(rawHeaders);
    if (offer === undefined) {
      if (earlierRefusal) peer.refuse(earlierRefusal, done);
      else done(ANONYMOUS_CALLER);
    } else if (offer === 'malformed') {
      peer.refuse(refusals.MALFORMED_SUBPROTOCOL, done);
    } else {
      this.#lookUp(peer, offer.token, done, (verdict) => {
        if (verdict.kind === 'denied') peer.refuse(refusals.BAD_TOKEN, done);
        else done(identityOf(verdict));
      });
    }
  }

  #lookUp(
    peer: Peer,
    token: string,
    refuse: (refusal: Refusal) => void,
    use: (verdict: TokenVerdict) => void,
  ): void {
    const found = this.#tokens.lookUp(token, peer);
    if (!(found instanceof Promise)) use(found);
    else if (peer.isCrowded) refuse(laneIsFull());
    else {
      peer.waitFor(found, (verdict) => {
        if (verdict) use(verdict);
        else peer.refuse(laneIsFull(), refuse);
      });
    }
  }

  #byCertificate(peer: Peer, certificate: ClientCertificate): KnownIdentity | Refusal {
    const authorities = this.#options.clientAuthorities.current;
    const last = peer.certificateVerdict;
    if (last?.authorities === authorities && Date.now() <= last.untilEpochMs) return last.result;
    const verdict = judgeCertificate(certificate, authorities);
    const isRefused = 'code' in verdict;
    const result = isRefused ? verdict : this.#forwardedAs(verdict.user, undefined);
    const untilEpochMs = isRefused ? Infinity : verdict.untilEpochMs;
    peer.certificateVerdict = { authorities, result, untilEpochMs };
    peer.shouldReconnect = isRefused;
    return result;
  }

  #impersonateByCertificate(
    peer: Peer,
    holder: KnownIdentity,
    rawHeaders: readonly string[],
    done: (result: Result) => void,
  ): void {
    const asked = parseImpersonation(rawHeaders);
    if (!asked || 'code' in asked) {
      done(asked ?? holder);
      return;
    }
    const result = this.#forwardedAs(holder.caller, asked);
    if ('code' in result) done(result);
    else if (peer.isCrowded) done(laneIsFull());
    else {
      const check = this.#impersonation.refusalOf(holder.caller, asked, peer);
      peer.waitFor(check, (refusal) => (refusal ? peer.refuse(refusal, done) : done(result)));
    }
  }

  #forwardedAs(caller: UserInfo, asked: UserInfo | undefined): KnownIdentity | Refusal {
    const lines = impersonationLines(asked ?? caller);
    if (!lines) return asked ? refusals.AWKWARD_IMPERSONATION : refusals.AWKWARD_SUBJECT;
    const holder = { name: caller.username, isImpersonating: asked !== undefined };
    return {
      caller,
      impersonated: asked && withImpliedGroups(asked),
      headersAsProxy: headersAsProxy(this.#options.credential, lines, holder),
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
