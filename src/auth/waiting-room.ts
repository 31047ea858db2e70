import type { ReviewSource } from './review/review-queue.ts';

const KIB = 1024;
const TOTAL_BYTES = 96 * KIB * KIB;
/** What a request costs beside its head and body, even after its client has reset it. */
const OVERHEAD_BYTES = 16 * KIB;
/** Enough for a head with the largest of real tokens, and as much of a body as comes unasked. */
const ORDINARY_BYTES = 96 * KIB;

export interface Waiter {
  readonly client: ReviewSource;
  /** The memory that the request's head and unread body take up. */
  readonly heldBytes: number;
}

/**
 * Bounds the memory of the requests that wait to be identified, for which nobody pays yet. An address
 * may hold no more than is still free, and its connections divide its part by the same rule.
 */
export class WaitingRoom {
  private readonly heldBy = new Map<ReviewSource | string, number>();
  private freeBytes: number;

  constructor(totalBytes = TOTAL_BYTES) {
    this.freeBytes = totalBytes;
  }

  /** Returns false, and starts nothing, if there is no room for the request. */
  waitFor<T>(
    { client, heldBytes }: Waiter,
    start: () => Promise<T>,
    use: (answer: T) => void,
  ): boolean {
    const bytes = OVERHEAD_BYTES + heldBytes;
    const ofConnection = this.heldBy.get(client) ?? 0;
    const ofAddress = this.heldBy.get(client.address) ?? 0;
    // A whole company may share an address, so each connection can always ask one question.
    const isAssured = ofConnection === 0 && heldBytes <= ORDINARY_BYTES;
    if (!isAssured && bytes > this.freeBytes - ofAddress - ofConnection) return false;
    this.hold(client, bytes);
    void start().then((answer) => {
      this.hold(client, -bytes);
      use(answer);
    });
    return true;
  }

  private hold(client: ReviewSource, bytes: number): void {
    this.freeBytes -= bytes;
    for (const holder of [client, client.address]) {
      const heldBytes = (this.heldBy.get(holder) ?? 0) + bytes;
      if (heldBytes === 0) this.heldBy.delete(holder);
      else this.heldBy.set(holder, heldBytes);
    }
  }
}
