import type { Rejection } from '../kube/status.ts';
import type { UserInfo } from '../kube/user-info.ts';
import { judgeCertificate } from './certificate.ts';
import { bearerToken, firstHeader } from './credential-headers.ts';
import type { AuthenticatorOptions, AuthRequest } from './authenticator.ts';
import {
  impersonationTargets,
  parseImpersonation,
  withImpliedGroups,
} from './impersonation/headers.ts';
import * as rejections from './rejections.ts';
import { queueIsFull, ReviewQueue, type Reviewed } from './review/review-queue.ts';
import { Reviewer, type AccessAnswer } from './review/reviewer.ts';
import { WaitingRoom } from './waiting-room.ts';

/** `caller` is absent for the break-glass token, and for a credential that proved nothing. */
export type Decision = { readonly caller?: UserInfo } & (
  { readonly operatorName: string } | { readonly rejection: Rejection }
);

export interface Attempt {
  readonly verb: string;
  readonly path: string;
}

type Review = Reviewed & Decision;

const ROOM_BYTES = 16 * 1024 * 1024;
const MAX_IMPERSONATED_VALUES = 32;

const NO_CREDENTIAL = rejections.unauthorized(
  "Evenkeel's routes for operators need a token or a client certificate",
);
/** Has no `Retry-After`: whoever asks is a person in a hurry. */
const UNCHECKED: Rejection = {
  code: 503,
  message:
    'Evenkeel could not ask the API server whether you may do this; its log says why. ' +
    'The token of --operator-token-file needs no API server.',
};

/**
 * The one place where the proxy judges. It remembers no answer and fails closed. Its queue is its
 * own, so that a flood of unknown tokens on other paths keeps no operator waiting.
 */
export class OperatorAuthorizer {
  private readonly reviewer: Reviewer;
  private readonly queue = new ReviewQueue();
  private readonly room = new WaitingRoom(ROOM_BYTES);

  constructor(private readonly options: Omit<AuthenticatorOptions, 'credential'>) {
    this.reviewer = new Reviewer(options.api, options.log);
  }

  authorize(authRequest: AuthRequest, attempt: Attempt, done: (verdict: Decision) => void): void {
    const { client, rawHeaders } = authRequest;
    const token = bearerToken(firstHeader(rawHeaders, 'authorization') ?? '');
    if (token !== undefined && this.options.breakGlass?.is(token)) {
      done({ operatorName: `operator token from ${client.address}` });
      return;
    }
    const authorities = this.options.clientAuthorities.current;
    const byCertificate = client.certificate && judgeCertificate(client.certificate, authorities);
    let review: () => Promise<Review>;
    if (byCertificate && 'user' in byCertificate) {
      review = () => this.reviewUser(byCertificate.user, rawHeaders, attempt);
    } else if (token !== undefined) {
      review = () => this.reviewToken(token, rawHeaders, attempt);
    } else {
      done({ rejection: byCertificate ?? NO_CREDENTIAL });
      return;
    }
    const hasRoom = this.room.waitFor(
      authRequest,
      () => this.queue.run(client, review),
      (verdict) => done(verdict ?? { rejection: queueIsFull() }),
    );
    if (!hasRoom) done({ rejection: queueIsFull() });
  }

  private async reviewToken(
    token: string,
    rawHeaders: readonly string[],
    attempt: Attempt,
  ): Promise<Review> {
    const answer = await this.reviewer.whoHolds(token);
    if (answer.kind === 'granted') return this.reviewUser(answer.user, rawHeaders, attempt);
    return {
      kind: answer.kind,
      rejection: answer.kind === 'denied' ? rejections.BAD_TOKEN : UNCHECKED,
    };
  }

  private async reviewUser(
    caller: UserInfo,
    rawHeaders: readonly string[],
    { verb, path }: Attempt,
  ): Promise<Review> {
    const refused = ({ kind }: AccessAnswer, message: string): Review => ({
      kind,
      caller,
      rejection: kind === 'denied' ? { code: 403, message: `forbidden: ${message}` } : UNCHECKED,
    });
    const asked = parseImpersonation(rawHeaders);
    if (asked && 'code' in asked) return { kind: 'denied', caller, rejection: asked };
    const targets = asked ? impersonationTargets(asked) : [];
    if (targets.length > MAX_IMPERSONATED_VALUES) {
      return refused(
        { kind: 'denied' },
        `send at most ${MAX_IMPERSONATED_VALUES} Impersonate-* values`,
      );
    }
    const quote = JSON.stringify;
    for (const target of targets) {
      const answer = await this.reviewer.mayImpersonate(caller, target);
      if (answer.kind === 'granted') continue;
      return refused(
        answer,
        `User ${quote(caller.username)} cannot impersonate ${target.resource} ${quote(target.name)}`,
      );
    }

    const user = asked ? withImpliedGroups(asked) : caller;
    const answer = await this.reviewer.mayCall(user, verb, path);
    if (answer.kind !== 'granted') {
      return refused(
        answer,
        `User ${quote(user.username)} cannot ${verb} path ${quote(path)}. Ask for a ClusterRole ` +
          'with that among its nonResourceURLs. Anyone may get /evenkeel/v1/self.',
      );
    }
    const operatorName = asked ? `${caller.username} as ${user.username}` : caller.username;
    return { kind: 'granted', caller, operatorName };
  }
}
