import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 4;

/** Takes every step of a long job, and lets requests pass between slices of it. */
export async function inSlices(steps: Iterator<void>): Promise<void> {
  let untilMs = performance.now() + SLICE_MS;
  while (!steps.next().done) {
    if (performance.now() < untilMs) continue;
    await nextTurn();
    untilMs = performance.now() + SLICE_MS;
  }
}

export function atOnce(steps: Iterator<void>): void {
  while (!steps.next().done);
}
