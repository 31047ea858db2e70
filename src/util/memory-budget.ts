/** Whose memory it is, from the whole to the part: a tenant and its sub-tenant, or an address and its connection. */
export type Holders = readonly unknown[];

/**
 * Memory that strangers share. A holder may have no more than is still free, so one alone gets half,
 * n greedy ones get 1/(n+1) each, and a newcomer always finds room. Its parts divide that by the same rule.
 */
export class MemoryBudget {
  private readonly bytesByHolder = new Map<unknown, number>();

  constructor(private freeBytes: number) {}

  heldBy(holder: unknown): number {
    return this.bytesByHolder.get(holder) ?? 0;
  }

  hasRoom(holders: Holders, bytes: number): boolean {
    return (
      bytes <= holders.reduce<number>((room, each) => room - this.heldBy(each), this.freeBytes)
    );
  }

  /** Counts bytes whether or not there is room: they may be in memory already. */
  take(holders: Holders, bytes: number): void {
    this.freeBytes -= bytes;
    for (const holder of holders) {
      const heldBytes = this.heldBy(holder) + bytes;
      if (heldBytes === 0) this.bytesByHolder.delete(holder);
      else this.bytesByHolder.set(holder, heldBytes);
    }
  }

  giveBack(holders: Holders, bytes: number): void {
    this.take(holders, -bytes);
  }
}
