import * as rejections from './rejections.ts';
import { firstHeader } from '../http/headers.ts';
import type { ApiClient } from '../kube-client/api-client.ts';
import { orThrow, Rejection } from '../kube/status.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import type { Credential } from '../kubeconfig/credential.ts';
import type { Log } from '../telemetry/log.ts';
import { judgeCertificate, type ClientAuthorities, type ClientCertificate } from './certificate.ts';
import type { AuthRequest, ClientState, Identity, KnownIdentity } from './client-state.ts';
import { bearerToken, subprotocolToken } from './credential-headers.ts';
import { ImpersonationAuthorizer } from './impersonation/authorizer.ts';
import { headersAsProxy } from './impersonation/headers-as-proxy.ts';
import {
  impersonationLines,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation/headers.ts';
import { PendingRequests } from './pending-requests.ts';
import { warnOfMissingPermissions } from './review/permissions.ts';
import { ReviewQueue } from './review/review-queue.ts';
import { Reviewer } from './review/reviewer.ts';
import type { BreakGlassToken } from './token/break-glass-token.ts';
import { TokenCache, type TokenVerdict } from './token/token-cache.ts';

export interface AuthenticatorOptions {
  readonly api: Pick<ApiClient, 'request'>;
  readonly credential: Pick<Credential, 'authorization'>;
  readonly clientAuthorities: ClientAuthorities;
  readonly breakGlass?: Pick<BreakGlassToken, 'is'>;
  readonly log: Log;
}

const PENDING_MIB = 96;
const REPEATED_REJECTION_WITHIN_MS = 1000;

/**
 * Learns who calls. As at the API server, the first good credential wins: certificate, bearer
 * token, WebSocket token. With only bad ones the answer is 401, and with none the caller is anonymous.
 */
export class Authenticator {
  private readonly reviewer: Reviewer;
  private readonly tokens: TokenCache;
  private readonly impersonation: ImpersonationAuthorizer;
  private readonly pending = new PendingRequests(PENDING_MIB);

  constructor(private readonly options: AuthenticatorOptions) {
    const queue = new ReviewQueue();
    this.reviewer = new Reviewer(options.api, options.log);
    this.tokens = new TokenCache(this.reviewer, queue);
    this.impersonation = new ImpersonationAuthorizer(this.reviewer, queue);
  }

  async authenticate(request: AuthRequest): Promise<Identity> {
    const { client, rawHeaders } = request;
    const holder = client.certificate && this.byCertificate(client, client.certificate);
    const asked = parseImpersonation(rawHeaders);
    try {
      if (holder !== undefined && !(holder instanceof Rejection)) {
        return asked ? await this.impersonate(request, holder.caller, orThrow(asked)) : holder;
      }
      const identity = await this.byToken(request, holder);
      // Faults in the headers are the API server's to answer: it gets them as they are.
      if (asked === undefined || asked instanceof Rejection) return identity;
      return { ...identity, impersonated: withImpliedGroups(asked) };
    } catch (error) {
      const isRepeated = performance.now() - client.lastRejectedMs < REPEATED_REJECTION_WITHIN_MS;
      client.lastRejectedMs = performance.now();
      if (isRepeated) await this.pending.pause(request);
      // Only a new handshake can bring a better certificate.
      if (holder instanceof Rejection) client.askToReconnect();
      throw error;
    }
  }

  /** Logs a line for each permission that the proxy lacks. Never rejects. */
  checkPermissions(): Promise<void> {
    const { clientAuthorities, log } = this.options;
    const servesCertificates = !(clientAuthorities.current instanceof Rejection);
    return warnOfMissingPermissions(this.reviewer, servesCertificates, log);
  }

  private async byToken(request: AuthRequest, earlier: Rejection | undefined): Promise<Identity> {
    const { client, rawHeaders } = request;
    const authorization = firstHeader(rawHeaders, 'authorization') ?? '';
    const last = client.lastToken;
    if (last?.authorization === authorization && performance.now() < last.untilMs)
      return last.identity;
    const token = bearerToken(authorization);
    const verdict = token === undefined ? undefined : await this.lookUp(request, token);
    if (verdict && verdict.kind !== 'denied') {
      const identity = identityOf(verdict);
      client.lastToken = { authorization, identity, untilMs: verdict.freshUntilMs };
      return identity;
    }
    const offer = subprotocolToken(rawHeaders);
    if (offer === 'malformed') throw rejections.MALFORMED_SUBPROTOCOL;
    if (offer) return identityOf(await this.lookUp(request, offer.token));
    if (earlier ?? verdict) throw earlier ?? rejections.BAD_TOKEN;
    return ANONYMOUS_IDENTITY;
  }

  private async lookUp(request: AuthRequest, token: string): Promise<TokenVerdict> {
    if (this.options.breakGlass?.is(token)) throw rejections.BREAK_GLASS_ELSEWHERE;
    const verdict =
      this.tokens.recall(token) ??
      (await this.pending.hold(request, () => this.tokens.review(token, request.client)));
    if (verdict === undefined) throw rejections.tooManyReviews();
    return verdict;
  }

  private byCertificate(client: ClientState, shown: ClientCertificate): KnownIdentity | Rejection {
    const authorities = this.options.clientAuthorities.current;
    const last = client.certificateVerdict;
    if (last?.authorities === authorities && Date.now() <= last.untilEpochMs) return last.result;
    const verdict = judgeCertificate(shown, authorities);
    const result = verdict instanceof Rejection ? verdict : this.forwardedAs(verdict.user);
    const untilEpochMs = verdict instanceof Rejection ? Infinity : verdict.untilEpochMs;
    client.certificateVerdict = { authorities, result, untilEpochMs };
    return result;
  }

  private async impersonate(
    request: AuthRequest,
    caller: UserInfo,
    asked: UserInfo,
  ): Promise<Identity> {
    const identity = orThrow(this.forwardedAs(caller, asked));
    await this.pending.hold(request, () =>
      this.impersonation.authorize(caller, asked, request.client),
    );
    return identity;
  }

  private forwardedAs(caller: UserInfo, asked?: UserInfo): KnownIdentity | Rejection {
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

const ANONYMOUS_IDENTITY: Identity = { caller: ANONYMOUS };

function identityOf(verdict: TokenVerdict): Identity {
  if (verdict.kind === 'denied') throw rejections.BAD_TOKEN;
  return { caller: verdict.kind === 'granted' ? verdict.user : undefined };
}
