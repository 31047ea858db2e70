/** The connection that asks for a review. */
export interface ReviewSource {
  readonly address: string;
  /** Its last review said no. */
  isSuspect: boolean;
}

/** A review's answer. One that is `denied` costs its source. */
export interface Reviewed {
  readonly kind: 'granted' | 'denied' | 'failed';
}

/** Thousands of reviews a second from 80 ms away. */
export const MAX_RUNNING_REVIEWS = 256;
export const MAX_WAITING_REVIEWS = 8192;
export const MAX_REVIEW_WAIT_MS = 10_000;
const MAX_DENIALS_PER_SECOND = 200;
/** A denied review keeps its slot this long, which bounds the reviews that made-up tokens cause. */
export const DENIAL_PAUSE_MS = (1000 * MAX_RUNNING_REVIEWS) / MAX_DENIALS_PER_SECOND;

interface Waiter {
  readonly source: ReviewSource;
  readonly timer: NodeJS.Timeout;
  readonly resume: (hasSlot: boolean) => void;
}

/** The waiters of one address. Maps and sets keep their order, which is the order of turns. */
interface AddressQueue {
  count: number;
  readonly bySource: Map<ReviewSource, Set<Waiter>>;
}

/**
 * Bounds the reviews that callers can cause before anyone knows who pays for them. Addresses take
 * turns, and so do the connections of one address, where those under no suspicion go first.
 */
export class ReviewQueue {
  private readonly byAddress = new Map<string, AddressQueue>();
  private readonly runningByKey = new Map<string, Promise<Reviewed | undefined>>();
  private readonly slotsBySource = new Map<ReviewSource, number>();
  private waitingCount = 0;
  private runningCount = 0;

  /** Gives undefined if the review was shed without being run. */
  async run<T extends Reviewed>(
    source: ReviewSource,
    review: () => Promise<T>,
  ): Promise<T | undefined> {
    if (this.hasRoomFor(source)) this.countSlot(source, 1);
    else if (!(await this.waitForSlot(source))) return undefined;
    let isDenied = false;
    try {
      const answer = await review();
      isDenied = answer.kind === 'denied';
      source.isSuspect = isDenied;
      return answer;
    } finally {
      if (isDenied) setTimeout(() => this.passSlotOn(source), DENIAL_PAUSE_MS);
      else this.passSlotOn(source);
    }
  }

  /** Those who ask for the same key meanwhile share one review. */
  runOnce<T extends Reviewed>(
    key: string,
    source: ReviewSource,
    review: () => Promise<T>,
  ): Promise<T | undefined> {
    const { runningByKey } = this;
    if (!runningByKey.has(key))
      runningByKey.set(
        key,
        this.run(source, review).finally(() => runningByKey.delete(key)),
      );
    return runningByKey.get(key) as Promise<T | undefined>;
  }

  private waitForSlot(source: ReviewSource): Promise<boolean> {
    return new Promise((resume) => {
      const timer = setTimeout(() => this.dismiss(waiter, false), MAX_REVIEW_WAIT_MS);
      const waiter: Waiter = { source, timer, resume };
      const queue = this.byAddress.get(source.address) ?? {
        count: 0,
        bySource: new Map<ReviewSource, Set<Waiter>>(),
      };
      this.byAddress.set(source.address, queue);
      queue.bySource.set(source, (queue.bySource.get(source) ?? new Set<Waiter>()).add(waiter));
      queue.count++;
      if (++this.waitingCount > MAX_WAITING_REVIEWS) this.shedFromGreediest();
    });
  }

  /** A connection may hold no more slots than are free, so that a newcomer finds one. */
  private hasRoomFor(source: ReviewSource): boolean {
    return (this.slotsBySource.get(source) ?? 0) < MAX_RUNNING_REVIEWS - this.runningCount;
  }

  private countSlot(source: ReviewSource, change: 1 | -1): void {
    const slots = (this.slotsBySource.get(source) ?? 0) + change;
    this.runningCount += change;
    if (slots === 0) this.slotsBySource.delete(source);
    else this.slotsBySource.set(source, slots);
  }

  private passSlotOn(from: ReviewSource): void {
    this.countSlot(from, -1);
    const claimOf = (source: ReviewSource): number =>
      this.hasRoomFor(source) ? Number(!source.isSuspect) : -Infinity;
    for (const queue of this.byAddress.values()) {
      const [waiter] = maxBy(queue.bySource, ([source]) => claimOf(source), 1)?.[1] ?? [];
      if (!waiter) continue;
      this.countSlot(waiter.source, 1);
      this.dismiss(waiter, true);
      moveToBack(queue.bySource, waiter.source);
      moveToBack(this.byAddress, waiter.source.address);
      return;
    }
  }

  private shedFromGreediest(): void {
    const queue = maxBy(this.byAddress.values(), ({ count }) => count);
    const greediest = maxBy(
      queue?.bySource ?? [],
      ([source, waiters]) => waiters.size + (source.isSuspect ? MAX_WAITING_REVIEWS : 0),
    );
    const [oldest] = greediest?.[1] ?? [];
    if (oldest) this.dismiss(oldest, false);
  }

  private dismiss(waiter: Waiter, hasSlot: boolean): void {
    const { source } = waiter;
    const queue = this.byAddress.get(source.address);
    const waiters = queue?.bySource.get(source);
    if (!queue || !waiters?.delete(waiter)) return;
    if (waiters.size === 0) queue.bySource.delete(source);
    if (--queue.count === 0) this.byAddress.delete(source.address);
    this.waitingCount--;
    clearTimeout(waiter.timer);
    waiter.resume(hasSlot);
  }
}

/** The first item with the highest score. Stops early at `bestPossible`. */
function maxBy<T>(
  items: Iterable<T>,
  scoreOf: (item: T) => number,
  bestPossible = Infinity,
): T | undefined {
  let best: T | undefined;
  let bestScore = -Infinity;
  for (const item of items) {
    const score = scoreOf(item);
    if (score > bestScore) [best, bestScore] = [item, score];
    if (score >= bestPossible) break;
  }
  return best;
}

function moveToBack<K, V>(map: Map<K, V>, key: K): void {
  const value = map.get(key);
  if (value === undefined) return;
  map.delete(key);
  map.set(key, value);
}
