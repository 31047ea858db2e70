import { ResponseSlowdown } from '../sampling/response-slowdown.ts';
import { initialState, nextState, type Goal } from './law.ts';

/** Finds by the same law how many writes etcd bears, which the probe cannot tell as it never writes. */
export class WriteLimit {
  readonly responses = new ResponseSlowdown();
  private state = initialState(Infinity);

  /** While storage is the bottleneck a write is wider, so that fewer fit and reads still do. */
  widthUnder(seatLimit: number): number {
    const { isSlowStart, limit } = this.state;
    return isSlowStart ? 1 : Math.max(1, Math.round(seatLimit / limit));
  }

  update(
    seen: { atMs: number; writes: number; probeSlowdown: number; seatLimit: number },
    goal: Omit<Goal, 'initialSeats'>,
  ): void {
    const { atMs, writes, probeSlowdown, seatLimit } = seen;
    const slowdown = Math.max(
      1,
      this.responses.take(goal.targetSlowdown).ofResponses / probeSlowdown,
    );
    const isBinding = this.widthUnder(seatLimit) > 1 && 2 * writes >= this.state.limit;
    const load = { seats: writes, allSeats: writes, width: 1, latencyMs: 0, isBinding };
    this.state = nextState(
      this.state,
      {
        atMs,
        slowdown,
        doubt: 0,
        ownLag: 0,
        scatter: 0,
        ofResponses: 1,
        unexplained: 0,
        unlimitedSeats: 0,
        unseenSeats: 0,
        ...load,
      },
      { ...goal, minSeats: 1, initialSeats: seatLimit, mayDrain: false },
    );
  }
}
