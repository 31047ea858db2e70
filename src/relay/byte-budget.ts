import type { Payer } from '../policy/tenant.ts';

/** Names whoever a payer's limits apply to: its tenant, or its flow in a tenant of strangers. */
export function accountOf({ tenant, flow }: Payer): string {
  return tenant.limitsPerFlow ? `${tenant.name}/${flow}` : tenant.name;
}

/**
 * Memory that tenants share. A tenant may hold no more than is still free, so one alone gets half,
 * n greedy ones get 1/(n+1) each, and a newcomer always finds room. Where limits apply to each
 * flow, the flows divide their tenant's part by the same rule.
 */
export class ByteBudget {
  private freeBytes: number;
  private readonly heldByAccount = new Map<string, number>();

  constructor(totalBytes: number) {
    this.freeBytes = totalBytes;
  }

  hasRoom(payer: Payer, bytes: number): boolean {
    let roomBytes = this.freeBytes - (this.heldByAccount.get(payer.tenant.name) ?? 0);
    if (payer.tenant.limitsPerFlow) roomBytes -= this.heldByAccount.get(accountOf(payer)) ?? 0;
    return bytes <= roomBytes;
  }

  /** Counts bytes whether or not there is room: they may be in memory already. */
  take(payer: Payer, bytes: number): void {
    this.freeBytes -= bytes;
    this.add(payer.tenant.name, bytes);
    if (payer.tenant.limitsPerFlow) this.add(accountOf(payer), bytes);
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
