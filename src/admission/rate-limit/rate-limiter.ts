import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { RateLimit, Tenant } from '../../policy/tenant.ts';
import { TokenBucket, type Rate } from '../../util/token-bucket.ts';
import type { AdmissionRequest } from '../admission-request.ts';
import { FLOWS_AT_THEIR_LIMIT } from '../open-count.ts';
import type { ExceededLimit } from '../rejections.ts';
import { matcherOf, type RequestMatcher } from './request-match.ts';

/** A bucket that is forgotten starts full again. One that refuses requests stays among the recent. */
const MAX_BUCKETS = 50_000;
const MAX_KEY_LENGTH = 200;

interface Rule {
  /** The same for equal limits, so that a new policy does not refill their buckets. */
  readonly id: string;
  readonly matches: RequestMatcher;
}

/** One token that a request needs. */
export interface Reservation {
  readonly limit: RateLimit;
  /** The tenant whose limit it is; none for a limit over all tenants. */
  readonly owner: Tenant | undefined;
  readonly bucket: TokenBucket;
  /** Set if callers who do not trust each other draw on the bucket: see `noteAnswer`. */
  readonly strangerKey?: string;
  /** The token is taken only once the server has allowed the request. */
  readonly isDeferred?: boolean;
}

/** Keeps the token buckets of the policy's `rateLimits`. */
export class RateLimiter {
  overallLimits: readonly RateLimit[] = [];
  private readonly rules = new WeakMap<RateLimit, Rule>();
  /** Made on first use, as it reserves all its slots at once. */
  private buckets: LRUCache<string, TokenBucket> | undefined;

  /** `tenant` has the present settings of whoever limits the caller, and `parent` those of its parent. */
  reservationsOf(
    attributes: AdmissionRequest,
    tenant: Tenant,
    parent: Tenant | undefined,
    nowMs: number,
  ): Reservation[] | undefined {
    const limitCount = tenant.rateLimits.length + (parent?.rateLimits.length ?? 0);
    if (limitCount + this.overallLimits.length === 0) return undefined;
    const reservations: Reservation[] = [];
    for (const limit of tenant.rateLimits)
      this.addReservations(reservations, limit, tenant, attributes, nowMs);
    for (const limit of parent?.rateLimits ?? [])
      this.addReservations(reservations, limit, parent, attributes, nowMs);
    if (tenant.exempt || tenant.skipsOverallRateLimits) return reservations;
    for (const limit of this.overallLimits)
      this.addReservations(reservations, limit, undefined, attributes, nowMs);
    return reservations;
  }

  /** Takes all the tokens or none: a refused request spends nothing. */
  take(reservations: readonly Reservation[], nowMs: number): ExceededLimit | undefined {
    let exceeded: (ExceededLimit & { reason: 'rate-limit' }) | undefined;
    for (const { limit, owner, bucket } of reservations) {
      const waitMs = bucket.waitMs(nowMs);
      if (waitMs > (exceeded?.waitMs ?? 0))
        exceeded = { reason: 'rate-limit', owner, limit, waitMs };
    }
    if (exceeded !== undefined) return exceeded;
    for (const { bucket, isDeferred } of reservations) if (!isDeferred) bucket.take(nowMs);
    return undefined;
  }

  /**
   * Anyone can name a neighbour's namespace, so a request that the server forbids gives its token back.
   * From then on its caller draws on a bucket of its own, and on the common one only when allowed.
   * `status` is 0 if the request has ended without an answer.
   */
  noteAnswer(reservations: readonly Reservation[], status: number, nowMs: number): void {
    for (const { limit, bucket, strangerKey, isDeferred } of reservations) {
      const isForbidden =
        status === 401 || status === 403 || (limit.per === 'namespace' && isUnchecked(status));
      if (isDeferred) {
        if (!isForbidden) bucket.take(nowMs);
      } else if (isForbidden && strangerKey !== undefined) {
        bucket.giveBack(nowMs);
        this.bucketAt(strangerKey, limit, nowMs).take(nowMs);
      }
    }
  }

  private addReservations(
    reservations: Reservation[],
    limit: RateLimit,
    owner: Tenant | undefined,
    { payer, request, userAgent = '' }: AdmissionRequest,
    nowMs: number,
  ): void {
    const { id, matches } = this.ruleOf(limit);
    if (!matches(request, userAgent)) return;
    const scope = `${id} ${owner?.name ?? ''}`;
    const add = (
      bucket: TokenBucket,
      more?: Pick<Reservation, 'strangerKey' | 'isDeferred'>,
    ): void => {
      // A limit that is written twice is one limit.
      if (!reservations.some((reservation) => reservation.bucket === bucket))
        reservations.push({ limit, owner, bucket, ...more });
    };
    const { name, limitsPerFlow } = owner ?? payer.limitedBy.parent ?? payer.limitedBy;
    const party = limitsPerFlow ? `${name} ${payer.flow}` : name;
    const addCommon = (key: string, rate: Rate): void => {
      const strangerKey = bounded(`${key} refused ${party}`);
      const own = this.buckets?.get(strangerKey);
      add(this.bucketAt(key, rate, nowMs), { strangerKey, isDeferred: own !== undefined });
      if (own !== undefined) add(own);
    };

    if (limit.per === 'user') add(this.bucketAt(`${scope} ${payer.user}`, limit, nowMs));
    else if (limit.per === 'server') addCommon(scope, limit);
    else if (limit.per === 'namespace' && request.namespace !== '')
      addCommon(`${scope} in ${request.namespace}`, limit);
    else {
      add(this.bucketAt(`${scope} of ${party}`, limit, nowMs));
      if (limitsPerFlow) addCommon(`${scope} flows`, forAllFlows(limit));
    }
  }

  private bucketAt(anyKey: string, rate: Rate, nowMs: number): TokenBucket {
    const buckets = (this.buckets ??= new LRUCache<string, TokenBucket>({ max: MAX_BUCKETS }));
    const key = bounded(anyKey);
    let bucket = buckets.get(key);
    if (bucket === undefined) {
      // A slice of the request target would keep the whole of it alive.
      buckets.set(Buffer.from(key).toString(), (bucket = new TokenBucket(rate, nowMs)));
    }
    return bucket;
  }

  private ruleOf(limit: RateLimit): Rule {
    let rule = this.rules.get(limit);
    if (rule === undefined) {
      const { verbs, apiGroups, resources, userAgents, per, qps, burst } = limit;
      const id = digest(JSON.stringify([verbs, apiGroups, resources, userAgents, per, qps, burst]));
      this.rules.set(limit, (rule = { id, matches: matcherOf(limit) }));
    }
    return rule;
  }
}

/**
 * Whether the request may have ended before its rights were checked, as any caller can bring about.
 * A limit for the whole server counts these, or it would lapse just when the server is in trouble.
 */
function isUnchecked(status: number): boolean {
  return status === 0 || status === 400 || status === 429 || status >= 500;
}

function forAllFlows({ qps, burst }: Rate): Rate {
  return { qps: qps * FLOWS_AT_THEIR_LIMIT, burst: burst * FLOWS_AT_THEIR_LIMIT };
}

function bounded(key: string): string {
  return key.length > MAX_KEY_LENGTH ? digest(key) : key;
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('base64').slice(0, 22);
}
