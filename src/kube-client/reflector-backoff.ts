import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../telemetry/log.ts';
import { messageOf } from '../util/errors.ts';

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 2000;
/** A retry lists everything again, so it waits longer for a large collection: 10 s for 50,000. */
const RETRY_MS_PER_OBJECT = 0.2;
const RETRY_MS_PER_PEER = 20;

export class StatusError extends Error {
  constructor(
    readonly code: number,
    message: string | undefined,
  ) {
    super(`the API server answered ${code}${message ? `: ${message}` : ''}`);
  }
}

/** Paces the attempts to follow a collection, and logs each kind of trouble once while it lasts. */
export class Backoff {
  private failures = 0;
  private lastAdvice: string | undefined;

  constructor(
    private readonly description: string,
    private readonly log: Log,
    private readonly peers = 0,
  ) {}

  noteSuccess(): void {
    this.failures = 0;
    if (this.lastAdvice === undefined) return;
    this.lastAdvice = undefined;
    this.log.info(`following ${this.description} again`);
  }

  /** Resolves when it is time to try again, or as soon as `signal` aborts. */
  async after(error: unknown, objectCount: number, signal: AbortSignal): Promise<void> {
    this.report(error);
    const longestMs = Math.max(
      LONGEST_RETRY_MS,
      objectCount * RETRY_MS_PER_OBJECT,
      this.peers * RETRY_MS_PER_PEER,
    );
    const maxDelayMs = Math.min(longestMs, FIRST_RETRY_MS * 2 ** this.failures++);
    const delayMs = (maxDelayMs * (1 + Math.random())) / 2;
    await sleep(delayMs, undefined, { signal }).catch(() => undefined);
  }

  private report(error: unknown): void {
    const code = error instanceof StatusError ? error.code : undefined;
    // One expired resource version is routine.
    if (code === 410 && this.failures === 0) return;
    const advice = this.adviceFor(code);
    if (advice === this.lastAdvice) return;
    this.lastAdvice = advice;
    const cause = messageOf(error);
    this.log.warn({ cause }, `cannot follow ${this.description}, and will keep trying; ${advice}`);
  }

  private adviceFor(code: number | undefined): string {
    if (code === 401) return "renew the proxy's credential";
    if (code === 403) return `allow the proxy's user to list and watch ${this.description}`;
    return 'check that the API server is up and that the kubeconfig points at it';
  }
}
