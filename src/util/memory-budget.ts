import type { Payer } from '../policy/tenant.ts';

/** Names whoever a payer's limits apply to: its tenant, or its flow in a tenant of strangers. */
export function accountOf({ limitedBy, flow }: Payer): string {
  return limitedBy.limitsPerFlow ? `${limitedBy.name} ${flow}` : limitedBy.name;
}

/** More sub-tenants or flows buy a tenant no more memory. */
function ownerOf({ limitedBy }: Payer): string {
  return (limitedBy.parent ?? limitedBy).name;
}

function isPart({ limitedBy }: Payer): boolean {
  return limitedBy.limitsPerFlow || limitedBy.parent !== undefined;
}

/**
 * Memory that tenants share. A tenant may hold no more than is still free, so one alone gets half,
 * n greedy ones get 1/(n+1) each, and a newcomer always finds room. Sub-tenants, and flows where
 * limits apply to each, divide their tenant's part by the same rule.
 */
export class MemoryBudget {
  private freeBytes: number;
  private readonly heldByAccount = new Map<string, number>();

  constructor(totalBytes: number) {
    this.freeBytes = totalBytes;
  }

  hasRoom(payer: Payer, bytes: number): boolean {
    let roomBytes = this.freeBytes - (this.heldByAccount.get(ownerOf(payer)) ?? 0);
    if (isPart(payer)) roomBytes -= this.heldByAccount.get(accountOf(payer)) ?? 0;
    return bytes <= roomBytes;
  }

  /** Counts bytes whether or not there is room: they may be in memory already. */
  take(payer: Payer, bytes: number): void {
    this.freeBytes -= bytes;
    this.add(ownerOf(payer), bytes);
    if (isPart(payer)) this.add(accountOf(payer), bytes);
  }

  giveBack(payer: Payer, bytes: number): void {
    this.take(payer, -bytes);
  }

  private add(account: string, bytes: number): void {
    const heldBytes = (this.heldByAccount.get(account) ?? 0) + bytes;
    if (heldBytes === 0) this.heldByAccount.delete(account);
    else this.heldByAccount.set(account, heldBytes);
  }
}
