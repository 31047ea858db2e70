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
import { asFrontProxy, claimedBy, type FrontProxies } from './front-proxy.ts';
import { ImpersonationAuthorizer } from './impersonation/authorizer.ts';
import { headersAsProxy } from './impersonation/headers-as-proxy.ts';
import { identityLines, parseImpersonation, withImpliedGroups } from './impersonation/headers.ts';
import { PendingRequests } from './pending-requests.ts';
import { warnOfMissingPermissions } from './review/permissions.ts';
import { ReviewQueue } from './review/review-queue.ts';
import { Reviewer } from './review/reviewer.ts';
import type { BreakGlassToken } from './token/break-glass-token.ts';
import { TokenCache } from './token/token-cache.ts';

export interface AuthenticatorOptions {
  readonly api: Pick<ApiClient, 'request'>;
  readonly credential: Pick<Credential, 'authorization'>;
  readonly clientAuthorities: ClientAuthorities;
  /** Certificate callers go on in front-proxy headers, and not by impersonation. */
  readonly isFrontProxy?: boolean;
  readonly frontProxies?: FrontProxies | undefined;
  readonly breakGlass?: Pick<BreakGlassToken, 'is'>;
  readonly log: Log;
}

const PENDING_MIB = 128;
const REPEATED_REJECTION_WITHIN_MS = 1000;
/** Enough for a new connection and a round trip to a distant server. */
export const LOOKUP_PATIENCE_MS = 400;

const ANONYMOUS_IDENTITY: Identity = { caller: ANONYMOUS };
const UNIDENTIFIED: Identity = { caller: undefined };
const DENIED: Identity = { caller: undefined, isDenied: true };

/**
 * Learns who calls. As at the API server, the first good credential wins: certificate, bearer
 * token, WebSocket token. With none the caller is anonymous. A bad token is the API server's to
 * refuse, so its caller goes on unidentified. A certificate cannot be passed on, and is judged here.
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
    const { frontProxies, isFrontProxy } = this.options;
    const holder =
      (frontProxies && claimedBy(client, rawHeaders, frontProxies)) ??
      (client.certificate && this.byCertificate(client, client.certificate));
    const asked = parseImpersonation(rawHeaders);
    try {
      const isHeld = holder !== undefined && !(holder instanceof Rejection);
      if (isHeld && !isFrontProxy)
        return asked ? await this.impersonate(request, holder.caller, orThrow(asked)) : holder;
      const identity = isHeld ? holder : await this.byToken(request, holder);
      // Faults in the headers are the API server's to answer: it gets them as they are.
      if (asked === undefined || asked instanceof Rejection) return identity;
      const impersonated = withImpliedGroups(asked);
      const lookup = identity.lookup?.then((known) => ({ ...known, impersonated }));
      return { ...identity, impersonated, lookup };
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
    const { clientAuthorities, isFrontProxy, log } = this.options;
    const impersonates = !isFrontProxy && !(clientAuthorities.current instanceof Rejection);
    return warnOfMissingPermissions(this.reviewer, impersonates, log);
  }

  private byToken(request: AuthRequest, badCertificate?: Rejection): Identity | Promise<Identity> {
    const { client, rawHeaders } = request;
    const authorization = firstHeader(rawHeaders, 'authorization') ?? '';
    const last = client.lastToken;
    if (last?.authorization === authorization && performance.now() < last.untilMs)
      return last.identity;

    const bearer = bearerToken(authorization);
    const offer = subprotocolToken(rawHeaders);
    const tokens = [bearer, offer === 'malformed' ? undefined : offer?.token].filter(
      (token) => token !== undefined,
    );
    if (tokens.some((token) => this.options.breakGlass?.is(token)))
      throw rejections.BREAK_GLASS_ELSEWHERE;
    if (tokens.length === 0) return offer ? DENIED : orThrow(badCertificate ?? ANONYMOUS_IDENTITY);

    const verdict = bearer === undefined ? undefined : this.tokens.recall(bearer, client);
    if (verdict?.kind !== 'granted') return this.lookUp(request, tokens);
    const identity = { caller: verdict.user };
    client.lastToken = { authorization, identity, untilMs: verdict.freshUntilMs };
    return identity;
  }

  /** The request stays in memory until the lookup ends, even if it has long been answered. */
  private lookUp(request: AuthRequest, tokens: readonly string[]): Identity | Promise<Identity> {
    // A second token that is known must not hide behind a first one that is made up.
    const second =
      tokens[1] === undefined ? undefined : this.tokens.recall(tokens[1], request.client);
    const soFar = second?.kind === 'granted' ? { caller: second.user } : UNIDENTIFIED;
    if (!this.pending.hasRoom(request)) return soFar;
    const lookup = this.pending.hold(
      request,
      async () => (await this.holderOf(tokens, request.client)) ?? soFar,
    );
    return new Promise((resolve, reject) => {
      const patience = setTimeout(() => resolve({ ...soFar, lookup }), LOOKUP_PATIENCE_MS);
      void lookup.then(resolve, reject).then(() => clearTimeout(patience));
    });
  }

  private async holderOf(
    tokens: readonly string[],
    client: ClientState,
  ): Promise<Identity | undefined> {
    for (const token of tokens) {
      const verdict =
        this.tokens.recall(token, client) ?? (await this.tokens.review(token, client));
      if (verdict?.kind === 'granted') return { caller: verdict.user };
      if (verdict?.kind !== 'denied') return undefined;
    }
    return DENIED;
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
    if (this.options.isFrontProxy) return asFrontProxy(caller);
    const lines = identityLines(asked ?? caller, 'Impersonate-');
    if (!lines) return asked ? rejections.AWKWARD_IMPERSONATION : rejections.AWKWARD_SUBJECT;
    const holder = { name: caller.username, isImpersonating: asked !== undefined };
    return {
      caller,
      impersonated: asked && withImpliedGroups(asked),
      headersAsProxy: headersAsProxy(this.options.credential, lines, holder),
    };
  }
}
