/** A few milliseconds of work. */
export const REQUESTS_PER_TURN = 16;
/** So many requests that wait on one connection are a storm. */
const STORM_REQUESTS = 256;
/** Reading those makes one turn long. The short ones after it let a neighbour's request through. */
export const SHORT_TURNS = 4;

/** An HTTP/2 connection, on which one read can bring a thousand requests. */
export interface IntakeSource {
  /** Who paid for its last request. Undefined before the first. */
  readonly payer: string | undefined;
  setReading(isReading: boolean): void;
}

/**
 * Keeps the event loop fair. A request needs a few turns of the loop, so while a storm makes each turn
 * take seconds, every tenant waits. Here a turn starts a bounded number of requests, from each
 * connection in turn, and the connections that may belong to the storm are read one at a time.
 */
export class Intake {
  readonly sources = new Set<IntakeSource>();
  /** In the order of turns. Those that have just begun to wait go first, as they are mostly quiet. */
  private readonly newBacklogs = new Map<IntakeSource, (() => void)[]>();
  private readonly oldBacklogs = new Map<IntakeSource, (() => void)[]>();
  private readonly paused = new Set<IntakeSource>();
  private arrivals = 0;
  /** Doubles in each turn with no storm, so that idle connections are soon all read again. */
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
    this.resumesPerTurn = 2 ** -SHORT_TURNS;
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
    this.arrivals = 0;
    this.isTurnOpen = false;
    for (let count = 0; count < REQUESTS_PER_TURN && this.startNext(); count++);
    let resumes = Math.floor(this.resumesPerTurn);
    if (paused.size > 0) this.resumesPerTurn *= 2;
    // A neighbour that connects during a storm is the newest of those that have sent nothing.
    const unknown = resumes > 0 ? [...paused].filter(({ payer }) => payer === undefined) : [];
    for (const source of resumes > 0 ? new Set([...unknown.reverse(), ...paused]) : []) {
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
