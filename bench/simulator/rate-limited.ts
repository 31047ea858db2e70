import type { Clock } from '../../src/util/clock.ts';

/** Each call of the result runs `send` once, at the next free instant of a Poisson process. */
export function rateLimited(
  clock: Clock,
  random: () => number,
  perSecond: number,
  send: () => void,
): () => void {
  let nextMs = 0;
  return () => {
    const nowMs = clock.nowMs();
    nextMs = Math.max(nextMs, nowMs) - (1000 / perSecond) * Math.log(random());
    clock.after(nextMs - nowMs, send);
  };
}
