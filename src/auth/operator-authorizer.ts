import { firstHeader } from '../http/headers.ts';
import { Rejection } from '../kube/status.ts';
import type { UserInfo } from '../kube/user-info.ts';
import type { AuthenticatorOptions } from './authenticator.ts';
import { judgeCertificate } from './certificate.ts';
import type { AuthRequest } from './client-state.ts';
import { bearerToken } from './credential-headers.ts';
import {
  impersonationTargets,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation/headers.ts';
import { PendingRequests } from './pending-requests.ts';
import { BAD_TOKEN, tooManyReviews, unauthorized } from './rejections.ts';
import { ReviewQueue, type Reviewed } from './review/review-queue.ts';
import { Reviewer } from './review/reviewer.ts';

const PENDING_MIB = 16;
const MAX_IMPERSONATED_VALUES = 32;

const NO_CREDENTIAL = unauthorized(
  "Evenkeel's routes for operators need a token or a client certificate",
);
/** Has no `Retry-After`: whoever asks is a person in a hurry. */
const UNCHECKED = new Rejection(
  503,
  'unavailable',
  'Evenkeel could not ask the API server whether you may do this; its log says why. The token of --operator-token-file needs no API server.',
);

interface Access {
  readonly verb: string;
  readonly path: string;
}

/** `caller` is absent for the break-glass token, and for a credential that proved nothing. */
interface Decision extends Reviewed {
  readonly caller?: UserInfo;
  /** What to call the operator in logs and brakes, or why there is none. */
  readonly operatorName: string | Rejection;
}

/**
 * The one place where the proxy judges. It remembers no answer and fails closed. Its queue is its
 * own, so that a flood of unknown tokens on other paths keeps no operator waiting.
 */
export class OperatorAuthorizer {
  private readonly reviewer: Reviewer;
  private readonly queue = new ReviewQueue();
  private readonly pending = new PendingRequests(PENDING_MIB);

  constructor(private readonly options: Omit<AuthenticatorOptions, 'credential'>) {
    this.reviewer = new Reviewer(options.api, options.log);
  }

  async authorize(request: AuthRequest, access: Access): Promise<Decision> {
    const { client, rawHeaders } = request;
    const token = bearerToken(firstHeader(rawHeaders, 'authorization') ?? '');
    if (token !== undefined && this.options.breakGlass?.is(token)) {
      return { kind: 'granted', operatorName: `operator token from ${client.address}` };
    }
    const authorities = this.options.clientAuthorities.current;
    const holder = client.certificate && judgeCertificate(client.certificate, authorities);
    let review: () => Promise<Decision>;
    if (holder && 'user' in holder) review = () => this.reviewUser(holder.user, rawHeaders, access);
    else if (token !== undefined) review = () => this.reviewToken(token, request, access);
    else throw holder ?? NO_CREDENTIAL;
    const decision = await this.pending.hold(request, () => this.queue.run(client, review));
    if (decision === undefined) throw tooManyReviews();
    return decision;
  }

  private async reviewToken(
    token: string,
    { client, rawHeaders }: AuthRequest,
    access: Access,
  ): Promise<Decision> {
    const answer = await this.reviewer.whoHolds(token, client);
    if (answer.kind === 'granted') return this.reviewUser(answer.user, rawHeaders, access);
    return { kind: answer.kind, operatorName: answer.kind === 'denied' ? BAD_TOKEN : UNCHECKED };
  }

  private async reviewUser(
    caller: UserInfo,
    lines: readonly string[],
    access: Access,
  ): Promise<Decision> {
    const refused = (kind: Reviewed['kind'], message: string): Decision => {
      const forbidden = new Rejection(403, 'forbidden', `forbidden: ${message}`);
      return { kind, caller, operatorName: kind === 'denied' ? forbidden : UNCHECKED };
    };
    const asked = parseImpersonation(lines);
    if (asked instanceof Rejection) return { kind: 'denied', caller, operatorName: asked };
    const targets = asked ? impersonationTargets(asked) : [];
    if (targets.length > MAX_IMPERSONATED_VALUES) {
      return refused('denied', `send at most ${MAX_IMPERSONATED_VALUES} Impersonate-* values`);
    }
    const quote = JSON.stringify;
    for (const target of targets) {
      const { kind } = await this.reviewer.mayImpersonate(caller, target);
      const denial = `cannot impersonate ${target.resource} ${quote(target.name)}`;
      if (kind !== 'granted') return refused(kind, `User ${quote(caller.username)} ${denial}`);
    }

    const user = asked ? withImpliedGroups(asked) : caller;
    const { kind } = await this.reviewer.mayCall(user, access.verb, access.path);
    const operatorName = asked ? `${caller.username} as ${user.username}` : caller.username;
    if (kind === 'granted') return { kind, caller, operatorName };
    const message = `User ${quote(user.username)} cannot ${access.verb} path ${quote(access.path)}. Ask for a ClusterRole with that among its nonResourceURLs. Anyone may get /evenkeel/v1/self.`;
    return refused(kind, message);
  }
}
