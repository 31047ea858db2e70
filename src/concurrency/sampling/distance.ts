const PINGS_TO_AGREE = 5;

/**
 * The round trip to a server without any work there: the least PING since the way last changed. A
 * busy server or proxy delays PINGs too, but unevenly, while a longer way delays them all alike.
 */
export class Distance {
  ms = 0;
  private leastMs = Infinity;
  private pings = 0;
  private latestMs: number[] = [];

  get isKnown(): boolean {
    return this.pings > 0;
  }

  /** `noiseMs` is how far apart the PINGs of an idle server may be. */
  note(pingsMs: readonly number[], noiseMs: number): void {
    if (pingsMs.length === 0) return;
    const latestMs = [...this.latestMs, ...pingsMs].slice(
      -Math.max(PINGS_TO_AGREE, pingsMs.length),
    );
    const leastMs = Math.min(...latestMs);
    const hasMoved = leastMs > this.leastMs + noiseMs && Math.max(...latestMs) < leastMs + noiseMs;
    this.latestMs = latestMs;
    this.pings = hasMoved ? latestMs.length : this.pings + pingsMs.length;
    this.leastMs = hasMoved ? leastMs : Math.min(this.leastMs, leastMs);
    // The least of a few is too long by a part of the noise.
    this.ms = Math.max(0, this.leastMs - noiseMs / (this.pings + 1));
  }
}
