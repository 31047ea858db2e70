import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import { Rejection } from '../../kube/status.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { tooManyReviews } from '../rejections.ts';
import type { ReviewQueue, ReviewSource } from '../review/review-queue.ts';
import type { AccessAnswer, Reviewer } from '../review/reviewer.ts';
import { impersonationTargets, type ImpersonationTarget } from './headers.ts';

/** Unlike a token's, these answers do grant something, so they are kept only for a burst. */
const REMEMBER_MS = 2000;
const MAX_ANSWERS = 8192;
const MAX_TARGETS = 512;

const TOO_MANY_TARGETS = new Rejection(
  431,
  'headers-too-large',
  `a caller with a client certificate may send at most ${MAX_TARGETS} Impersonate-* values; send fewer, or use a token`,
);
const UNCHECKED = new Rejection(
  503,
  'unavailable',
  'Evenkeel could not ask the API server whether you may impersonate; try again, or ask its operator to read its log',
  1,
);

/** The API server sees only the proxy's right to impersonate, so the caller's is checked here. */
export class ImpersonationAuthorizer {
  private readonly answers = new LRUCache<string, AccessAnswer>({
    max: MAX_ANSWERS,
    ttl: REMEMBER_MS,
  });

  constructor(
    private readonly reviewer: Reviewer,
    private readonly queue: ReviewQueue,
  ) {}

  /** Resolves only if the API server allows every value. */
  async authorize(caller: UserInfo, asked: UserInfo, source: ReviewSource): Promise<void> {
    const targets = impersonationTargets(asked);
    if (targets.length > MAX_TARGETS) throw TOO_MANY_TARGETS;
    for (const target of targets) {
      const key = hash('sha256', JSON.stringify([caller, target]), 'base64');
      const known = this.answers.get(key);
      const review = (): Promise<AccessAnswer> => this.reviewer.mayImpersonate(caller, target);
      const answer = known ?? (await this.queue.runOnce(key, source, review));
      if (!answer) throw tooManyReviews();
      if (answer.kind === 'failed') throw UNCHECKED;
      if (!known) this.answers.set(key, answer);
      if (answer.kind === 'denied') throw forbidden(caller, target, answer.reason);
    }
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
  const details = { name: name || undefined, group: group || undefined, kind: resource };
  return new Rejection(403, 'forbidden', `${subject} is forbidden: ${escaped}`, undefined, details);
}
