import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 50;

/** Polls until `check` gives something truthy, and gives that. An error from `check` ends the wait. */
export async function waitUntil<T>(
  what: string,
  check: () => T | false | undefined | Promise<T | false | undefined>,
  timeoutMs = 60_000,
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    const found = await check();
    if (found) return found;
    if (performance.now() > deadlineMs) {
      throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${what}.`);
    }
    await sleep(POLL_MS);
  }
}
