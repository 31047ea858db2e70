interface ServerTimes {
  readonly slowdown: number;
  readonly transitMs: number;
  readonly serviceMs: number;
  readonly jitterMs: number;
}

/**
 * Runs as fast as a request advances inside the server: with real time while that has workers to
 * spare, and slower by its slowdown. What passes on it is work, and the rest is waiting.
 */
export class WorkClock implements ServerTimes {
  /** These are medians over the servers, so that one sick server does not count. */
  slowdown = 1;
  transitMs = 0;
  serviceMs = 1;
  jitterMs = 0;
  private workMs = 0;
  private updatedMs = 0;

  at(nowMs: number): number {
    return this.workMs + (nowMs - this.updatedMs) / this.slowdown;
  }

  follow(servers: readonly ServerTimes[], nowMs: number): void {
    this.workMs = this.at(nowMs);
    this.updatedMs = nowMs;
    if (servers.length === 0) return;
    for (const field of ['slowdown', 'transitMs', 'serviceMs', 'jitterMs'] as const)
      this[field] =
        servers.map((server) => server[field]).sort((a, b) => a - b)[(servers.length - 1) >> 1] ??
        0;
  }
}
