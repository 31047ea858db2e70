/** Tells when the latest caller last had to share the server. */
export class ContentionTracker {
  /** When someone other than the latest caller last asked. */
  sharedMs = -Infinity;
  private lastCaller = '';
  private lastDemandMs = -Infinity;

  /** `caller` is the tenant, or the flow if the tenant's flows are strangers to each other. */
  noteDemand(caller: string, doOthersWait: boolean, nowMs: number): void {
    // Someone whose requests all wait sends no more, and is there all the same.
    if (doOthersWait) this.sharedMs = nowMs;
    if (caller !== this.lastCaller) this.sharedMs = Math.max(this.sharedMs, this.lastDemandMs);
    this.lastCaller = caller;
    this.lastDemandMs = nowMs;
  }
}
