/** About 15 ms of work. */
export const REQUESTS_PER_TURN = 64;
/** So many requests that wait on one connection are a storm. */
export const STORM_REQUESTS = 2 * REQUESTS_PER_TURN;

/** An HTTP/2 connection, on which one read can bring a thousand requests. */
export interface IntakeSource {
  /** Who paid for its last request. Undefined before the first. */
  readonly payer: string | undefined;
  setReading(isReading: boolean): void;
}

/**
 * Keeps the event loop fair. A request needs a few turns of the loop, so while a storm makes each turn
 * take seconds, every tenant waits. Here a turn starts a bounded number of requests, from each
 * connection in turn, and reads about one of the connections that may belong to the storm.
 */
export class Intake {
  readonly sources = new Set<IntakeSource>();
  /** In the order of turns. Those that have just begun to wait go first, as they are mostly quiet. */
  private readonly newBacklogs = new Map<IntakeSource, (() => void)[]>();
  private readonly oldBacklogs = new Map<IntakeSource, (() => void)[]>();
  private readonly paused = new Set<IntakeSource>();
  private arrivals = 0;
  private resumesPerTurn = 1;
  private isTurnOpen = false;

  submit(source: IntakeSource, start: () => void): void {
    this.openTurn();
    const backlog = this.newBacklogs.get(source) ?? this.oldBacklogs.get(source);
    if (++this.arrivals <= REQUESTS_PER_TURN && backlog === undefined) start();
    else if (backlog === undefined) this.newBacklogs.set(source, [start]);
    else if (backlog.push(start) % STORM_REQUESTS === 0) this.pauseLike(source);
  }

  private pauseLike({ payer }: IntakeSource): void {
    for (const source of this.sources) {
      if (source.payer !== undefined && source.payer !== payer) continue;
      source.setReading(false);
      this.paused.add(source);
    }
  }

  private openTurn(): void {
    if (!this.isTurnOpen) setImmediate(this.closeTurn);
    this.isTurnOpen = true;
  }

  private readonly closeTurn = (): void => {
    const { newBacklogs, oldBacklogs, paused } = this;
    // Idle connections are soon all read again.
    const wasCalm = this.arrivals <= REQUESTS_PER_TURN && paused.size > 0;
    this.resumesPerTurn = wasCalm ? 2 * this.resumesPerTurn : 1;
    this.arrivals = 0;
    this.isTurnOpen = false;
    for (let count = 0; count < REQUESTS_PER_TURN && this.startNext(); count++);
    let resumes = this.resumesPerTurn;
    for (const source of paused) {
      if (resumes-- === 0) break;
      paused.delete(source);
      source.setReading(true);
    }
    if (newBacklogs.size + oldBacklogs.size + paused.size > 0) this.openTurn();
  };

  private startNext(): boolean {
    const backlogs = this.newBacklogs.size > 0 ? this.newBacklogs : this.oldBacklogs;
    for (const [source, backlog] of backlogs) {
      backlogs.delete(source);
      if (backlog.length > 1) this.oldBacklogs.set(source, backlog);
      backlog.shift()?.();
      return true;
    }
    return false;
  }
}
