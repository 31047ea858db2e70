import type { TLSSocket } from 'node:tls';
import type { Refusal } from '../kube/status.ts';
import {
  clientCertificateOf,
  type ClientAuthorities,
  type ClientCertificate,
} from './client-certificate.ts';
import type { Identity, KnownIdentity } from './identifier.ts';
import type { ReviewSource } from './review-lane.ts';

const MAX_WAITING_REQUESTS = 1024;
const REPEATED_REFUSAL_WITHIN_MS = 1000;
export const REPEATED_REFUSAL_DELAY_MS = 250;

/** One client connection, and what has been learnt on it. Only the Identifier changes it. */
export class Peer implements ReviewSource {
  readonly address: string;
  readonly certificate: ClientCertificate | undefined;
  /** Its certificate was refused, and only a new handshake can bring a better verdict. */
  shouldReconnect = false;
  isSuspect = false;
  /** Nearly every request repeats the last one's token: comparing it is cheaper than hashing it. */
  lastToken:
    | { readonly authorization: string; readonly identity: Identity; readonly untilMs: number }
    | undefined;
  certificateVerdict:
    | {
        readonly authorities: ClientAuthorities['current'];
        readonly result: KnownIdentity | Refusal;
        readonly untilEpochMs: number;
      }
    | undefined;
  #waitingCount = 0;
  #lastRefusedMs = -Infinity;

  constructor(socket: TLSSocket) {
    this.address = socket.remoteAddress ?? '';
    this.certificate = clientCertificateOf(socket);
  }

  /** A client that resets its requests would otherwise pile up waiters for a review without end. */
  get isCrowded(): boolean {
    return this.#waitingCount >= MAX_WAITING_REQUESTS;
  }

  /** Refusals pass no queue, so a client that loops on them is slowed here, or it would take the CPU. */
  refuse(refusal: Refusal, done: (refusal: Refusal) => void): void {
    const nowMs = performance.now();
    const isRepeated = nowMs - this.#lastRefusedMs < REPEATED_REFUSAL_WITHIN_MS;
    this.#lastRefusedMs = nowMs;
    if (!isRepeated || this.isCrowded) {
      done(refusal);
      return;
    }
    const delay = new Promise((resolve) => setTimeout(resolve, REPEATED_REFUSAL_DELAY_MS));
    this.waitFor(delay, () => done(refusal));
  }

  waitFor<T>(review: Promise<T>, use: (answer: T) => void): void {
    this.#waitingCount++;
    void review.then((answer) => {
      this.#waitingCount--;
      use(answer);
    });
  }
}
