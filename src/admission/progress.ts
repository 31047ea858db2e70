import type { RequestClass } from './request-class.ts';

/** What the server does for a compressed reply goes by its plain size, about this much larger. */
const COMPRESSION_RATIO = 10;
const PARK_BLOCKED_AFTER_MS = 50;
const PARK_AFTER_MS = 200;
/** A collection is silent while the server works on it, so it gets much longer. */
const PARK_COLLECTION_AFTER_MS = 1000;
/** The silence that ends a watch's replay: short once about all that was expected has come. */
const REPLAY_SILENCE_MS = 15;
const EARLY_REPLAY_SILENCE_MS = 150;
const MAX_REPLAY_MS_PER_SEAT = 600;

/** What has been heard of a request since it was sent, and what its silences mean. */
export class Progress {
  /** 0 until the reply's headers have come. */
  status = 0;
  /** Of the reply, as if it were not compressed. */
  bytes = 0;
  private firstByteMs: number | undefined;
  private lastHeardMs: number;
  private byteWeight = 1;
  private blockedSinceMs = Infinity;

  constructor(
    private readonly requestClass: RequestClass,
    readonly sentMs: number,
    readonly wasSentNearIdle: boolean,
  ) {
    this.lastHeardMs = sentMs;
  }

  replyStarted(status: number, isCompressed: boolean, nowMs: number): void {
    this.status = status;
    this.byteWeight = isCompressed ? COMPRESSION_RATIO : 1;
    this.lastHeardMs = nowMs;
    this.firstByteMs = nowMs - this.sentMs;
  }

  carried(bytes: number, nowMs: number): void {
    this.bytes += bytes * this.byteWeight;
    this.lastHeardMs = nowMs;
  }

  readerBlocked(isBlocked: boolean, nowMs: number): void {
    this.blockedSinceMs = isBlocked ? Math.min(this.blockedSinceMs, nowMs) : Infinity;
    this.lastHeardMs = nowMs;
  }

  /** The time to the first byte, or so far. */
  silentMs(nowMs: number): number {
    return this.firstByteMs ?? nowMs - this.sentMs;
  }

  hasReplayed(seats: number, probeMs: number, nowMs: number): boolean {
    if (this.status === 0) return false;
    if (nowMs - this.sentMs > seats * MAX_REPLAY_MS_PER_SEAT) return true;
    if (this.blockedSinceMs !== Infinity) return false;
    const { isKnown, bytes } = this.requestClass;
    const hasAll = isKnown && this.bytes >= 0.9 * bytes;
    const silenceMs = hasAll ? REPLAY_SILENCE_MS : EARLY_REPLAY_SILENCE_MS;
    return nowMs - this.lastHeardMs >= silenceMs + 2 * probeMs;
  }

  /** Silence counts only if the server has meanwhile answered a probe quickly. */
  hasStalled(server: { readonly healthyProbeSentMs: number }, nowMs: number): boolean {
    if (nowMs - this.blockedSinceMs >= PARK_BLOCKED_AFTER_MS) return true;
    const { isCollection, tendsToStall, heldMs } = this.requestClass;
    const patienceMs = isCollection
      ? PARK_COLLECTION_AFTER_MS + 2 * (tendsToStall ? 0 : heldMs)
      : PARK_AFTER_MS;
    return (
      nowMs - this.lastHeardMs >= patienceMs &&
      server.healthyProbeSentMs >= this.lastHeardMs + patienceMs / 2
    );
  }
}
