import type { Report } from './lease/report.ts';

/** The longest pause between a replica's renewals. */
export const IDLE_RENEWAL_MS = 3000;
export const DEAD_AFTER_MS = 10_000;
/** Without its own renewal for this long, this replica cannot tell what the others do. */
const CUT_OFF_AFTER_MS = IDLE_RENEWAL_MS + 2000;
/** What such a gap counts for, so that a slow server delays a verdict but does not prevent it. */
const GAP_COUNTS_MS = 1000;

export interface Peer {
  readonly name: string;
  readonly report: Report;
  /** On this replica's clock. */
  readonly seenMs: number;
}

/**
 * Knows which replicas are alive, without comparing clocks. A replica's silence counts only while
 * this one's own renewals come back to it, which shows that the other's would have too.
 */
export class Membership {
  private readonly peersByName = new Map<string, Peer>();
  /** Of every Lease of the group, those whose report is unusable too. */
  private readonly seenAtConnectedMs = new Map<string, number>();
  private connectedMs = 0;
  private renewalMs = -Infinity;
  private hasRenewalFailed = false;

  get peers(): Peer[] {
    return [...this.peersByName.values()];
  }

  peerNamed(name: string): Peer | undefined {
    return this.peersByName.get(name);
  }

  isCutOff(nowMs: number): boolean {
    return this.hasRenewalFailed || this.isInOutage(nowMs);
  }

  /** Cut off for longer than one failed renewal explains. */
  isInOutage(nowMs: number): boolean {
    return nowMs - this.renewalMs > CUT_OFF_AFTER_MS;
  }

  onUpdate(name: string, report: Report | undefined, nowMs: number): void {
    this.seenAtConnectedMs.set(name, this.connectedMs);
    if (report === undefined) this.peersByName.delete(name);
    else this.peersByName.set(name, { name, report, seenMs: nowMs });
  }

  forget(name: string): void {
    this.seenAtConnectedMs.delete(name);
    this.peersByName.delete(name);
  }

  noteFailedRenewal(): void {
    this.hasRenewalFailed = true;
  }

  /** This replica's own renewal has come back. Gives the dead, until their Leases are gone. */
  onOwnRenewal(nowMs: number): string[] {
    this.connectedMs += this.isCutOff(nowMs) ? GAP_COUNTS_MS : nowMs - this.renewalMs;
    this.renewalMs = nowMs;
    this.hasRenewalFailed = false;
    const dead: string[] = [];
    for (const [name, seenAtMs] of this.seenAtConnectedMs) {
      if (this.connectedMs - seenAtMs < DEAD_AFTER_MS) continue;
      this.peersByName.delete(name);
      dead.push(name);
    }
    return dead;
  }
}
