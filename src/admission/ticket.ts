import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Payer } from '../policy/tenant.ts';
import type { ThrottleReason, Throttled } from './rejections.ts';

export interface AdmissionRequest {
  readonly payer: Payer;
  readonly request: RequestInfo;
  readonly bodyBytes: number;
  readonly userAgent?: string;
}

/** Hears the verdict on a demand exactly once, possibly before `admit` returns, unless it settles first. */
export interface AdmissionListener {
  seated(permit: Permit): void;
  refused(rejection: Throttled): void;
}

/** `failed`: the API server gave no whole response. `aborted`: the client left. */
export type Outcome = 'completed' | 'failed' | 'aborted';

/** One request's request on the API server, from the queue to the last byte of its response. */
export interface Permit {
  readonly waitedMs: number;
  /** The seats that it takes. */
  readonly width: number;
  /** The work that it has caused, once it has given up its seats, and that of bytes streamed since. */
  readonly costSeatMs: number;
  /** Like the cost, but with the time that its seats spent waiting. */
  readonly heldSeatMs: number;
  /** Why it would have been refused, had its tenant not been in observe mode. */
  readonly wouldRefuse: ThrottleReason | undefined;
  /** The server's response headers came. `isCompressed`: its body has a `Content-Encoding`. */
  responseStarted(status: number, isCompressed: boolean): void;
  /** Bytes of the response came from the server, or crossed a tunnel either way. */
  carried(bytes: number): void;
  /** The response stopped, or went on again, because of how slowly the client reads it. */
  readerBlocked(isBlocked: boolean): void;
  /** The one exit, in any phase. Settling twice is harmless. */
  release(outcome: Outcome): void;
}
