import type { RequestInfo } from '../../kube/request/request-info.ts';
import { HEAVY_WIDTH } from '../../scheduler/seats.ts';

export const BYTES_PER_SEAT = 128 * 1024;
/** A collection that keeps the server busy is wide even if a selector leaves its response small. */
const WORK_MS_PER_SEAT = 20;
/** The responses that may be under way at once, whatever the limit. */
const BYTES_AT_ONCE = 4 * 2 ** 30;
/** How far one response moves an estimate. */
const LEARNING_RATE = 0.2;
const BASELINE_SLOWDOWN = 2;
/** How far one tenant's requests can move the price of another's. */
const MAX_COMMON_RATIO = 2;
/** A few idle responses may be off by this much, which must not decide between two tenants. */
const OWN_RATIO_ERROR = 1.3;
/** One stall leaves a class below this, so the tail of a spread of costs does not count. */
const STALLING_RATE = 0.25;
/** Likewise for one large object among the small ones of its resource. */
const OFTEN_LARGE_RATE = 0.25;

export function widthOfBytes(bytes: number): number {
  return Math.min(HEAVY_WIDTH, 1 + Math.floor(bytes / BYTES_PER_SEAT));
}

/** What one good response shows. */
export interface CostSample {
  readonly workMs: number;
  /** The server's, meanwhile. */
  readonly slowdown: number;
  readonly bytes: number;
  /** Its time in the server until the first byte, with any waiting there. */
  readonly firstByteMs: number;
  /** At its start and at its end: the first request of a flood starts alone too. */
  readonly wasAlone: boolean;
}

/** Idle work over congested work, among the classes that have been seen both ways. */
export interface CommonCorrection {
  ratio: number;
}

/** What has been learnt about requests of one shape. */
export class CostEstimate {
  isKnown = false;
  hasEnded = false;
  width: number;
  workMs: number;
  bytes = 0;
  /** The time to the first byte when nothing is in the way. */
  private baselineFirstByteMs = Infinity;
  /** The mean work as measured without and with congestion. */
  private baseline = { workMs: 0, responses: 0 };
  private congestedWorkMs: number | undefined;
  private baselineBytes = BYTES_PER_SEAT;
  private lastFirstByteMs = 0;
  /** How far apart the times of consecutive responses are, as a logarithm. Load does not change it. */
  private logSpread = 0;
  private stallRate = 0;
  private largeRate = 0;

  /** An unknown LIST is heavy. A replay is streamed, so it can widen as it comes. */
  constructor(
    readonly isCollection: boolean,
    isWatch: boolean,
    /** Used unless its own clearly differs, so that like requests of rival tenants pay one price. */
    private readonly common: CommonCorrection,
  ) {
    const isList = isCollection && !isWatch;
    this.width = isList ? HEAVY_WIDTH : 1;
    this.workMs = isList ? 100 : 5;
  }

  get isStalling(): boolean {
    return this.stallRate > STALLING_RATE;
  }

  private get isCalibrated(): boolean {
    return this.baseline.responses >= 1 / LEARNING_RATE;
  }

  /** A huge response takes its part of the limit, so that the bytes being built at once stay bounded. */
  widthUnder(seatLimit: number): number {
    const part = Math.min(1 / 2, this.bytes / BYTES_AT_ONCE);
    return this.width < HEAVY_WIDTH
      ? this.width
      : Math.max(HEAVY_WIDTH, Math.ceil(seatLimit * part));
  }

  /** Neither a spread of costs nor a collection that has grown is a slowdown. */
  leastSlowdownOf(firstByteMs: number, bytes: number): number {
    const growth = Math.max(1, bytes / this.baselineBytes);
    return firstByteMs / (this.baselineFirstByteMs * growth * Math.exp(2 * this.logSpread));
  }

  /** A slowdown does not hit all requests as it hits the probe. This corrects it by what their like took without. */
  asIfIdle(congestedMs: number, slowdown: number): number {
    const { baseline, congestedWorkMs = congestedMs } = this;
    const own = this.isCalibrated ? baseline.workMs / congestedWorkMs : this.common.ratio;
    const ratio = Math.min(
      own * OWN_RATIO_ERROR,
      Math.max(own / OWN_RATIO_ERROR, this.common.ratio),
    );
    // A class may have grown since, which only a slow server can hide.
    const least = 1 / (slowdown * Math.max(1, slowdown / 4));
    return congestedMs * Math.min(slowdown, Math.max(least, ratio));
  }

  noteStall(hasStalled: boolean): void {
    this.stallRate += (Number(hasStalled) - this.stallRate) * LEARNING_RATE;
  }

  learn({ workMs, slowdown, bytes, firstByteMs, wasAlone }: CostSample): void {
    const rate = this.isKnown ? LEARNING_RATE : 1;
    if (bytes > 2 * Math.max(BYTES_PER_SEAT, this.bytes)) this.baseline.responses = 0;
    const { baseline } = this;
    const isBaseline = wasAlone && slowdown < BASELINE_SLOWDOWN;
    if (!isBaseline) this.learnCongested(workMs);
    else
      baseline.workMs +=
        (workMs - baseline.workMs) * Math.max(LEARNING_RATE / 4, 1 / ++baseline.responses);
    this.workMs += (this.asIfIdle(workMs, slowdown) - this.workMs) * rate;
    const logStep = Math.abs(Math.log(firstByteMs / (this.lastFirstByteMs || firstByteMs)));
    this.logSpread += (logStep - this.logSpread) * LEARNING_RATE;
    this.lastFirstByteMs = firstByteMs;
    this.isKnown = true;
    // Growth counts at once, so that small responses cannot pave the way for a flood of huge ones.
    this.bytes = Math.max(bytes, this.bytes + (bytes - this.bytes) * rate);
    this.noteSize(bytes);
    // Only an idle server may raise it, or it would drift up under a long overload.
    if (firstByteMs < this.baselineFirstByteMs) {
      this.baselineFirstByteMs = firstByteMs;
      this.baselineBytes = Math.max(BYTES_PER_SEAT, bytes);
    } else if (wasAlone)
      this.baselineFirstByteMs += (firstByteMs - this.baselineFirstByteMs) * rate;
    this.width = this.widthFor(this.workMs);
  }

  /** A request that was given up or timed out shows only that its like take at least so much. */
  learnAtLeast(bytes: number, workMs: number): void {
    this.bytes = Math.max(this.bytes, bytes);
    if (bytes >= BYTES_PER_SEAT) this.noteSize(bytes);
    if (this.isCollection) this.workMs = Math.max(this.workMs, workMs);
    this.width = Math.max(this.width, this.widthFor(workMs));
  }

  private learnCongested(workMs: number): void {
    const { baseline, common, congestedWorkMs = workMs } = this;
    this.congestedWorkMs = congestedWorkMs + (workMs - congestedWorkMs) * LEARNING_RATE;
    if (!this.isCalibrated) return;
    const ratio = baseline.workMs / this.congestedWorkMs;
    const bounded = Math.min(MAX_COMMON_RATIO, Math.max(1 / MAX_COMMON_RATIO, ratio));
    common.ratio += (bounded - common.ratio) * LEARNING_RATE;
  }

  private noteSize(bytes: number): void {
    this.largeRate += (Number(bytes >= BYTES_PER_SEAT) - this.largeRate) * LEARNING_RATE;
  }

  private widthFor(workMs: number): number {
    // Objects of all sizes share a class. A rare large one widens as its bytes come, and pays then.
    if (!this.isCollection) return this.largeRate > OFTEN_LARGE_RATE ? widthOfBytes(this.bytes) : 1;
    const workWidth = Math.floor(workMs / WORK_MS_PER_SEAT) + 1;
    return Math.min(HEAVY_WIDTH, Math.max(widthOfBytes(this.bytes), workWidth));
  }
}

/** Whether the request reads or removes many objects at once. */
export function isCollection({ listOptions, lifetime, name, namespace }: RequestInfo): boolean {
  if (listOptions === undefined) return false;
  if (lifetime === 'watch') return listOptions.sendsInitialEvents && name === '';
  // A name without a namespace is looked for in all of them.
  return name === '' || namespace === '';
}
