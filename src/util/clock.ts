/** Time is passed in, so that the simulator runs the production code. */
export interface Clock {
  nowMs(): number;
  /** Returns the function that cancels the call. */
  after(delayMs: number, run: () => void): () => void;
}

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  after(delayMs, run) {
    const timer = setTimeout(run, delayMs).unref();
    return () => clearTimeout(timer);
  },
};
