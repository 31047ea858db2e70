import { MemoryBudget } from '../util/memory-budget.ts';
import type { AuthRequest } from './client-state.ts';
import { tooManyReviews } from './rejections.ts';

const KIB = 1024;
/** What a request costs beside its head and body, even after its client has reset it. */
const OVERHEAD_BYTES = 16 * KIB;
/** Enough for a head with the largest of real tokens, and as much of a body as comes unasked. */
const ORDINARY_BYTES = 96 * KIB;
const PROMPT_ANSWERS_PER_SECOND = 100;
export const PAUSE_MS = 250;

/** Bounds the memory of the requests that wait in no tenant's queue, by address and by connection. */
export class PendingRequests {
  private readonly budget: MemoryBudget;

  constructor(totalMiB: number) {
    this.budget = new MemoryBudget(totalMiB * KIB * KIB);
  }

  /** Rejects, and starts nothing, if there is no room for the request. */
  async hold<T>(request: AuthRequest, wait: () => Promise<T>): Promise<T> {
    if (!this.hasRoom(request)) throw tooManyReviews();
    const { client, heldBytes } = request;
    this.budget.take([client.address, client], OVERHEAD_BYTES + heldBytes);
    try {
      return await wait();
    } finally {
      this.budget.giveBack([client.address, client], OVERHEAD_BYTES + heldBytes);
    }
  }

  /** An answer of the proxy's own passes no queue, so a client that loops on such would take the CPU. */
  async pause(request: AuthRequest): Promise<void> {
    if (!this.hasRoom(request)) return;
    await this.hold(request, () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS)));
  }

  /** Pauses only once the connection has had its fill for this second. */
  async pace(request: AuthRequest): Promise<void> {
    const { pace } = request.client;
    const nowMs = performance.now();
    if (nowMs - pace.sinceMs >= 1000) [pace.answers, pace.sinceMs] = [0, nowMs];
    if (++pace.answers > PROMPT_ANSWERS_PER_SECOND) await this.pause(request);
  }

  hasRoom({ client, heldBytes }: AuthRequest): boolean {
    // A whole company may share an address, so each connection can always have one request waiting.
    const isAssured = this.budget.heldBy(client) === 0 && heldBytes <= ORDINARY_BYTES;
    return isAssured || this.budget.hasRoom([client.address, client], OVERHEAD_BYTES + heldBytes);
  }
}
