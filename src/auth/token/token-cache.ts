import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import type { ReviewQueue, ReviewSource } from '../review/review-queue.ts';
import type { Reviewer, TokenAnswer } from '../review/reviewer.ts';

/** Until `freshUntilMs` on the clock of `performance.now()`, there is no need to ask again. */
export type TokenVerdict = TokenAnswer & { readonly freshUntilMs: number };

export const REFRESH_AFTER_MS = 30_000;
export const REFRESH_RETRY_MS = 5000;
export const REMEMBER_REFUSED_MS = 1000;
/** Longer than the 10 s for which a webhook that hangs holds a request by default. */
const LOOKUP_TIMEOUT_MS = 15_000;
const MAX_KNOWN_BYTES = 32 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 600;
const MAX_REFUSED_TOKENS = 4096;

const keyOf = (token: string): string => hash('sha256', token, 'base64');

/**
 * Who holds each token, under a hash of it. The API server checks the token again on every request,
 * so a stale entry grants nothing: it only decides who pays.
 */
export class TokenCache {
  private readonly known = new LRUCache<string, TokenVerdict>({
    maxSize: MAX_KNOWN_BYTES,
    sizeCalculation: (verdict) => ENTRY_OVERHEAD_BYTES + JSON.stringify(verdict).length,
  });
  /** Kept apart, so that made-up tokens push no known one out. */
  private readonly refused = new LRUCache<string, TokenVerdict>({ max: MAX_REFUSED_TOKENS });
  /** All refreshes together take the turns of one address. */
  private readonly refresher: ReviewSource = { address: 'refresh', isSuspect: false };

  constructor(
    private readonly reviewer: Pick<Reviewer, 'whoHolds'>,
    private readonly queue: ReviewQueue,
  ) {}

  /** Undefined if the token must be reviewed first. */
  recall(token: string, client: ReviewSource): TokenVerdict | undefined {
    const key = keyOf(token);
    const known = this.known.get(key);
    if (known) {
      if (performance.now() >= known.freshUntilMs) void this.review(token, this.refresher, client);
      return known;
    }
    const refused = this.refused.get(key);
    return refused && performance.now() < refused.freshUntilMs ? refused : undefined;
  }

  /** Gives undefined if the queue was full. */
  async review(
    token: string,
    source: ReviewSource,
    client = source,
  ): Promise<TokenVerdict | undefined> {
    const key = keyOf(token);
    const answer = await this.queue.runOnce(key, source, () =>
      this.reviewer.whoHolds(token, client, LOOKUP_TIMEOUT_MS),
    );
    const keep = (cache: typeof this.known, kept: TokenAnswer, freshMs: number): TokenVerdict => {
      const verdict = { ...kept, freshUntilMs: performance.now() + freshMs };
      cache.set(key, verdict);
      return verdict;
    };
    if (answer?.kind === 'granted') return keep(this.known, answer, REFRESH_AFTER_MS);
    if (answer?.kind === 'denied') this.known.delete(key);
    const last = this.known.get(key);
    if (last) return keep(this.known, last, REFRESH_RETRY_MS);
    return answer && keep(this.refused, answer, REMEMBER_REFUSED_MS);
  }
}
