// A log has durations but no sizes, and under overload a duration is mostly waiting. So a request is charged what
// its like took in calm periods. For a class that has had none, each duration is divided by the slowdown of
// small requests at the time, or by the number of its like in flight if that is less.
import { LRUCache } from 'lru-cache';
import { isCollection } from '../../admission/cost/cost-estimate.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import { HEAVY_WIDTH } from '../../scheduler/seats.ts';
import type { LoggedRequest } from './events.ts';

const MAX_CLASSES = 20_000;
const CALM_BELOW_SLOWDOWN = 2;
const IDLE_BELOW_IN_FLIGHT = 1.05;
const LEAST_CALM_SAMPLES = 5;
const SMOOTHING = 0.05;
const QUICK_SMOOTHING = 0.3;
/** For logs with no durations. These are the proxy's own figures for a class that it has not met. */
const TYPICAL_MS = { single: 5, collection: 100 };

/** Geometric, so that a few stalls do not set the price. A new value counts for `leastWeight` or more. */
class Mean {
  count = 0;
  private log = 0;

  constructor(private readonly leastWeight: number) {}

  get value(): number {
    return Math.exp(this.log);
  }

  add(value: number): void {
    this.log += (Math.log(value) - this.log) * Math.max(this.leastWeight, 1 / ++this.count);
  }
}

class RequestClass {
  readonly calm = new Mean(SMOOTHING / 5);
  readonly all = new Mean(QUICK_SMOOTHING);
  lastEndMs = NaN;
  gapMs = NaN;

  get idleMs(): number | undefined {
    if (this.calm.count >= LEAST_CALM_SAMPLES) return this.calm.value;
    return this.all.count > 0 ? this.all.value : undefined;
  }
}

export class CostModel {
  private readonly classes = new LRUCache<string, RequestClass>({ max: MAX_CLASSES });
  /** The recent duration of a GET of one object, as a logarithm, and what that is when the server is idle. */
  private recentLogMs = Math.log(TYPICAL_MS.single);
  private idleLogMs = this.recentLogMs;
  /** Of all requests of late: their durations, and the gaps between their ends. */
  private readonly load = { lastEndMs: NaN, durationMs: 0, gapMs: 0 };

  get slowdown(): number {
    return Math.exp(this.recentLogMs - this.idleLogMs);
  }

  /** In seat-milliseconds. */
  workOf({ info, status, atMs, durationMs }: LoggedRequest): number {
    // Its duration is time in a queue.
    if (status === 429) return 0;
    const isMany = status < 400 && (isCollection(info) || info.verb === 'deletecollection');
    const key = status >= 400 && status < 500 ? 'refused' : classOf(info, isMany);
    let like = this.classes.get(key);
    if (!like) this.classes.set(structuredClone(key), (like = new RequestClass()));
    if (durationMs !== undefined) {
      this.noteLoad(atMs + durationMs, durationMs);
      if (info.verb === 'get' && info.isResourceRequest && status < 400) this.noteSmall(durationMs);
      this.learn(like, atMs + durationMs, durationMs);
    }
    const smallMs = Math.exp(this.idleLogMs);
    if (!isMany) return like.idleMs ?? smallMs;
    const idleMs = like.idleMs ?? TYPICAL_MS.collection;
    // The proxy widens a LIST by its bytes, of which a seat's worth takes about two small requests' time.
    return idleMs * Math.min(HEAVY_WIDTH, Math.max(1, idleMs / (2 * smallMs)));
  }

  private noteSmall(durationMs: number): void {
    this.recentLogMs += (Math.log(durationMs) - this.recentLogMs) * SMOOTHING;
    // Requests that seldom overlap cannot be slowing each other: the server is just that slow.
    const isIdle = this.load.durationMs <= this.load.gapMs * IDLE_BELOW_IN_FLIGHT;
    if (isIdle || this.recentLogMs < this.idleLogMs) this.idleLogMs = this.recentLogMs;
  }

  private noteLoad(endMs: number, durationMs: number): void {
    const { load } = this;
    const gapMs = Math.min(Math.abs(endMs - load.lastEndMs), durationMs);
    load.durationMs += (durationMs - load.durationMs) * QUICK_SMOOTHING;
    load.gapMs += ((Number.isNaN(gapMs) ? durationMs : gapMs) - load.gapMs) * QUICK_SMOOTHING;
    load.lastEndMs = endMs;
  }

  private learn(like: RequestClass, endMs: number, durationMs: number): void {
    // A log may run backwards, and a pause says only that a request was alone.
    const gapMs = Math.min(Math.abs(endMs - like.lastEndMs) || durationMs, durationMs);
    like.gapMs = Number.isNaN(like.gapMs)
      ? gapMs
      : like.gapMs + (gapMs - like.gapMs) * QUICK_SMOOTHING;
    like.lastEndMs = endMs;
    const { slowdown } = this;
    const inFlight = Math.max(1, durationMs / like.gapMs);
    // The first requests of a flood end before the slowdown shows.
    if (Math.max(slowdown, inFlight) < CALM_BELOW_SLOWDOWN) like.calm.add(durationMs);
    like.all.add(
      durationMs /
        (durationMs <= Math.exp(this.recentLogMs) * 2 ? slowdown : Math.min(slowdown, inFlight)),
    );
  }
}

/** A watch that starts with every object costs what the LIST from the cache does. */
function classOf(
  { verb, apiGroup, resource, subresource, namespace, listOptions }: RequestInfo,
  isMany: boolean,
): string {
  if (!isMany || !listOptions) return `${verb} ${apiGroup} ${resource} ${subresource}`;
  const { resourceVersion, labelSelector, fieldSelector, limit } = listOptions;
  const isCached = verb === 'watch' || resourceVersion !== '';
  const how = [
    verb === 'deletecollection',
    isCached,
    labelSelector !== '',
    fieldSelector !== '',
    limit > 0,
  ];
  return `${how.map(Number).join('')} ${apiGroup} ${resource} ${namespace}`;
}
