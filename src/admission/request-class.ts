import type { RequestInfo } from '../kube/request-info.ts';
import { HEAVY_WIDTH } from '../scheduler/adaptive-limit.ts';

const BYTES_PER_SEAT = 128 * 1024;
/** A collection that keeps the server busy is wide even if a selector leaves its reply small. */
const WORK_MS_PER_SEAT = 20;
/** How far one reply moves an estimate. */
const LEARNING_RATE = 0.2;

export function widthOfBytes(bytes: number): number {
  return Math.min(HEAVY_WIDTH, 1 + Math.floor(bytes / BYTES_PER_SEAT));
}

/** What one good reply shows. */
export interface Lesson {
  readonly heldMs: number;
  readonly firstByteMs: number;
  readonly bytes: number;
  /** The part of `firstByteMs` that the server's general slowness does not explain. */
  readonly workMs: number;
  readonly startedNearIdle: boolean;
}

/** What has been learnt about requests of one shape. */
export class RequestClass {
  isKnown = false;
  width: number;
  heldMs: number;
  bytes = 0;
  /** The time to the first byte when nothing is in the way. */
  calmFirstByteMs = Infinity;
  /** How many of its requests are parked now. */
  parked = 0;
  lastOneStalled = false;
  private workMs = 0;

  /** An unknown collection is heavy. */
  constructor(readonly isCollection: boolean) {
    this.width = isCollection ? HEAVY_WIDTH : 1;
    this.heldMs = isCollection ? 100 : 5;
  }

  get tendsToStall(): boolean {
    return this.parked > 0 || this.lastOneStalled;
  }

  learn({ heldMs, firstByteMs, bytes, workMs, startedNearIdle }: Lesson): void {
    const rate = this.isKnown ? LEARNING_RATE : 1;
    this.isKnown = true;
    this.heldMs += (heldMs - this.heldMs) * rate;
    this.workMs += (workMs - this.workMs) * rate;
    // Growth counts at once, so that small replies cannot pave the way for a flood of huge ones.
    this.bytes = Math.max(bytes, this.bytes + (bytes - this.bytes) * rate);
    // Only an idle server may raise it, or it would drift up under a long overload.
    if (firstByteMs < this.calmFirstByteMs) this.calmFirstByteMs = firstByteMs;
    else if (startedNearIdle) this.calmFirstByteMs += (firstByteMs - this.calmFirstByteMs) * rate;
    this.updateWidth();
  }

  /** A request that was given up or timed out shows only that its like take at least so much. */
  learnAtLeast(bytes: number, workMs: number): void {
    this.bytes = Math.max(this.bytes, bytes);
    this.workMs = Math.max(this.workMs, workMs);
    if (this.isKnown) this.updateWidth();
  }

  private updateWidth(): void {
    const workWidth = this.isCollection ? Math.floor(this.workMs / WORK_MS_PER_SEAT) + 1 : 1;
    this.width = Math.min(HEAVY_WIDTH, Math.max(widthOfBytes(this.bytes), workWidth));
  }
}

/** Whether the request reads or removes many objects at once. */
export function isCollection({ listOptions, lifetime, name, namespace }: RequestInfo): boolean {
  if (listOptions === undefined) return false;
  if (lifetime === 'watch') return listOptions.sendsInitialEvents && name === '';
  // A name without a namespace is looked for in all of them.
  return name === '' || namespace === '';
}
