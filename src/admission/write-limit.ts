import type { Account } from '../scheduler/account.ts';
import { AdaptiveLimit, type Bounds } from '../scheduler/adaptive-limit.ts';
import { CommonDelay } from './common-delay.ts';

const TARGET_MS = 35;
/** Several servers' windows close within one span, and all share one etcd. */
const MIN_SPAN_MS = 200;

/** Finds how many writes etcd bears, which the probe cannot tell as it never writes. */
export class WriteLimit {
  private readonly writes: AdaptiveLimit;
  private readonly delay = new CommonDelay();
  private peakWrites = 0;
  private updatedMs = -Infinity;
  private isStorageSlow = false;

  constructor(bounds: Bounds) {
    this.writes = new AdaptiveLimit(bounds);
  }

  setBounds(bounds: Bounds): void {
    this.writes.bounds = bounds;
  }

  /** While storage is the bottleneck a write is wider, so that fewer fit and reads still do. */
  widthUnder(seatLimit: number): number {
    return this.isStorageSlow ? Math.max(1, Math.round(seatLimit / this.writes.value)) : 1;
  }

  noteInFlight(writes: number): void {
    this.peakWrites = Math.max(this.peakWrites, writes);
  }

  noteWrite(account: Account, delayMs: number): void {
    this.delay.add(account, delayMs);
  }

  update(probeDelayMs: number, seatLimit: number, nowMs: number): void {
    if (nowMs - this.updatedMs < MIN_SPAN_MS) return;
    const { writes, peakWrites } = this;
    this.updatedMs = nowMs;
    this.peakWrites = 0;
    const commonMs = this.delay.take();
    if (commonMs === undefined) return;
    const delayMs = Math.max(0, commonMs - probeDelayMs);
    const reading = { delayMs, targetMs: TARGET_MS, peakInFlight: peakWrites, step: 1 };
    writes.update({ ...reading, wasBinding: true }, nowMs);
    if (writes.isStuck) writes.allowForOutsideLoad(delayMs, nowMs);
    this.isStorageSlow = delayMs > TARGET_MS || (this.isStorageSlow && writes.value < seatLimit);
  }
}
