import type { ApiClient } from '../kube-client/api-client.ts';
import type { Credential } from '../kubeconfig/cluster.ts';
import type { Refusal } from '../kube/status.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import type { Log } from '../telemetry/log.ts';
import type { BreakGlassToken } from './token/break-glass-token.ts';
import {
  judgeCertificate,
  type ClientAuthorities,
  type ClientCertificate,
} from './certificate.ts';
import { bearerToken, firstHeader, subprotocolToken } from './credential-headers.ts';
import { headersAsProxy, type HeadersAsProxy } from './impersonation/headers-as-proxy.ts';
import { ImpersonationCheck } from './impersonation/authorizer.ts';
import {
  hasImpersonationHeader,
  impersonationLines,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation/headers.ts';
import type { Peer } from './client-state.ts';
import { warnOfMissingPermissions } from './review/permissions.ts';
import * as refusals from './rejections.ts';
import { laneIsFull, ReviewLane } from './review/review-queue.ts';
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

export interface IdentifierOptions {
  readonly api: Pick<ApiClient, 'request'>;
  readonly credential: Pick<Credential, 'authorization'>;
  readonly clientAuthorities: ClientAuthorities;
  readonly breakGlass?: Pick<BreakGlassToken, 'is'>;
  readonly log: Log;
}

type Result = Identity | Refusal;

export interface Question extends Waiter {
  readonly peer: Peer;
  readonly rawHeaders: readonly string[];
}

const REPEATED_REFUSAL_WITHIN_MS = 1000;
export const REPEATED_REFUSAL_DELAY_MS = 250;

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
  readonly #room = new WaitingRoom();

  constructor(options: IdentifierOptions) {
    const lane = new ReviewLane();
    this.#options = options;
    this.#reviewer = new Reviewer(options.api, options.log);
    this.#tokens = new TokenCache(this.#reviewer, lane);
    this.#impersonation = new ImpersonationCheck(this.#reviewer, lane);
  }

  /** Calls `done` exactly once: before it returns, unless it waits for a review or is slowed. */
  identify(question: Question, done: (result: Result) => void): void {
    const { peer, rawHeaders } = question;
    const byCertificate = peer.certificate && this.#byCertificate(peer, peer.certificate);
    if (byCertificate && !('code' in byCertificate)) {
      if (!hasImpersonationHeader(rawHeaders)) done(byCertificate);
      else this.#impersonateByCertificate(question, byCertificate, done);
    } else if (hasImpersonationHeader(rawHeaders)) {
      this.#byToken(question, byCertificate, (result) => {
        done('code' in result ? result : withImpersonated(result, rawHeaders));
      });
    } else {
      this.#byToken(question, byCertificate, done);
    }
  }

  /** Logs a line for each permission that the proxy lacks. Never rejects. */
  checkPermissions(): Promise<void> {
    const { clientAuthorities, log } = this.#options;
    return warnOfMissingPermissions(this.#reviewer, !('code' in clientAuthorities.current), log);
  }

  #byToken(
    question: Question,
    earlierRefusal: Refusal | undefined,
    done: (result: Result) => void,
  ): void {
    const { peer, rawHeaders } = question;
    const authorization = firstHeader(rawHeaders, 'authorization') ?? '';
    const last = peer.lastToken;
    if (last?.authorization === authorization && performance.now() < last.untilMs) {
      done(last.identity);
      return;
    }
    const token = bearerToken(authorization);
    if (token === undefined) {
      this.#bySubprotocol(question, earlierRefusal, done);
      return;
    }
    this.#lookUp(question, token, done, (verdict) => {
      if (verdict.kind === 'denied') {
        this.#bySubprotocol(question, earlierRefusal ?? refusals.BAD_TOKEN, done);
        return;
      }
      const identity = identityOf(verdict);
      peer.lastToken = { authorization, identity, untilMs: verdict.freshUntilMs };
      done(identity);
    });
  }

  #bySubprotocol(
    question: Question,
    earlierRefusal: Refusal | undefined,
    done: (result: Result) => void,
  ): void {
    const offer = subprotocolToken(question.rawHeaders);
    if (offer === undefined) {
      if (earlierRefusal) this.#refuse(question, earlierRefusal, done);
      else done(ANONYMOUS_CALLER);
    } else if (offer === 'malformed') {
      this.#refuse(question, refusals.MALFORMED_SUBPROTOCOL, done);
    } else {
      this.#lookUp(question, offer.token, done, (verdict) => {
        if (verdict.kind === 'denied') this.#refuse(question, refusals.BAD_TOKEN, done);
        else done(identityOf(verdict));
      });
    }
  }

  #lookUp(
    question: Question,
    token: string,
    refuse: (refusal: Refusal) => void,
    use: (verdict: TokenVerdict) => void,
  ): void {
    if (this.#options.breakGlass?.is(token)) {
      this.#refuse(question, refusals.BREAK_GLASS_ELSEWHERE, refuse);
      return;
    }
    const recalled = this.#tokens.recall(token);
    if (recalled) {
      use(recalled);
      return;
    }
    const hasRoom = this.#room.waitFor(
      question,
      () => this.#tokens.review(token, question.peer),
      (verdict) => (verdict ? use(verdict) : this.#refuse(question, laneIsFull(), refuse)),
    );
    if (!hasRoom) refuse(laneIsFull());
  }

  /** Refusals pass no queue, so a client that loops on them is slowed here, or it would take the CPU. */
  #refuse(question: Question, refusal: Refusal, done: (refusal: Refusal) => void): void {
    const { peer } = question;
    const nowMs = performance.now();
    const isRepeated = nowMs - peer.lastRefusedMs < REPEATED_REFUSAL_WITHIN_MS;
    peer.lastRefusedMs = nowMs;
    const delay = (): Promise<void> =>
      new Promise((resolve) => setTimeout(resolve, REPEATED_REFUSAL_DELAY_MS));
    const isHeld = isRepeated && this.#room.waitFor(question, delay, () => done(refusal));
    if (!isHeld) done(refusal);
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
    question: Question,
    holder: KnownIdentity,
    done: (result: Result) => void,
  ): void {
    const asked = parseImpersonation(question.rawHeaders);
    if (!asked || 'code' in asked) {
      done(asked ?? holder);
      return;
    }
    const result = this.#forwardedAs(holder.caller, asked);
    if ('code' in result) {
      done(result);
      return;
    }
    const hasRoom = this.#room.waitFor(
      question,
      () => this.#impersonation.refusalOf(holder.caller, asked, question.peer),
      (refusal) => (refusal ? this.#refuse(question, refusal, done) : done(result)),
    );
    if (!hasRoom) done(laneIsFull());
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
