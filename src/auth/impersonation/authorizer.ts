import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import type { Rejection } from '../../kube/status.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { impersonationTargets, type ImpersonationTarget } from './headers.ts';
import { queueIsFull, type ReviewQueue, type ReviewSource } from '../review/review-queue.ts';
import type { AccessAnswer, Reviewer } from '../review/reviewer.ts';

/** Unlike a token's, these answers do grant something, so they are kept only for a burst. */
const REMEMBER_MS = 2000;
const MAX_ANSWERS = 8192;
const MAX_TARGETS = 512;

const TOO_MANY_TARGETS: Rejection = {
  code: 431,
  message: `a caller with a client certificate may send at most ${MAX_TARGETS} Impersonate-* values; send fewer, or use a token`,
};
const UNCHECKED: Rejection = {
  code: 503,
  message:
    'Evenkeel could not ask the API server whether you may impersonate; try again, or ask its operator to read its log',
  retryAfterSeconds: 1,
};

/** The API server sees only the proxy's right to impersonate, so the caller's is checked here. */
export class ImpersonationCheck {
  private readonly answers = new LRUCache<string, AccessAnswer>({
    max: MAX_ANSWERS,
    ttl: REMEMBER_MS,
  });
  private readonly reviews = new Map<string, Promise<AccessAnswer | undefined>>();

  constructor(
    private readonly reviewer: Reviewer,
    private readonly queue: ReviewQueue,
  ) {}

  /** Gives undefined only if the API server allows every value. */
  async rejectionOf(
    caller: UserInfo,
    asked: UserInfo,
    source: ReviewSource,
  ): Promise<Rejection | undefined> {
    const targets = impersonationTargets(asked);
    if (targets.length > MAX_TARGETS) return TOO_MANY_TARGETS;
    for (const target of targets) {
      const key = hash('sha256', JSON.stringify([caller, target]), 'base64');
      const answer = this.answers.get(key) ?? (await this.review(key, caller, target, source));
      if (!answer) return queueIsFull();
      if (answer.kind === 'failed') return UNCHECKED;
      if (answer.kind === 'denied') return forbidden(caller, target, answer.reason);
    }
    return undefined;
  }

  private review(
    key: string,
    caller: UserInfo,
    target: ImpersonationTarget,
    source: ReviewSource,
  ): Promise<AccessAnswer | undefined> {
    let review = this.reviews.get(key);
    if (!review) {
      review = this.queue
        .run(source, () => this.reviewer.mayImpersonate(caller, target))
        .then((answer) => {
          this.reviews.delete(key);
          if (answer && answer.kind !== 'failed') this.answers.set(key, answer);
          return answer;
        });
      this.reviews.set(key, review);
    }
    return review;
  }
}

/** Worded as the API server words it. */
function forbidden(caller: UserInfo, target: ImpersonationTarget, reason?: string): Rejection {
  const { group, resource, subresource, namespace, name } = target;
  const quote = JSON.stringify;
  const subject = (group ? `${resource}.${group}` : resource) + (name ? ` ${quote(name)}` : '');
  const path = subresource ? `${resource}/${subresource}` : resource;
  const scope = namespace ? `in the namespace ${quote(namespace)}` : 'at the cluster scope';
  const denial =
    `User ${quote(caller.username)} cannot impersonate resource ${quote(path)} ` +
    `in API group ${quote(group)} ${scope}${reason ? `: ${reason}` : ''}`;
  const escaped = denial.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return {
    code: 403,
    message: `${subject} is forbidden: ${escaped}`,
    details: { name: name || undefined, group: group || undefined, kind: resource },
  };
}
