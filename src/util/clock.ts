/** Time is passed in, so that the simulator runs the production scheduler. */
export interface Clock {
  nowMs(): number;
  /** Returns the function that cancels the call. */
  after(delayMs: number, run: () => void): () => void;
}
