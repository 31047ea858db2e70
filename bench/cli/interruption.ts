import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm passes Ctrl-C on to its script, which has had it from the terminal already. */
const SAME_KEYPRESS_MS = 1000;

/**
 * Runs `work` with a signal that Ctrl-C aborts, so that it can clean up. A second Ctrl-C exits at
 * once, which still ends every local process.
 */
export async function interruptibly(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  for (const name of SIGNALS) {
    process.on(name, () => {
      process.exitCode = 128 + constants.signals[name];
      firstAtMs ??= performance.now();
      if (performance.now() - firstAtMs > SAME_KEYPRESS_MS) process.exit();
      controller.abort();
    });
  }
  // A closed terminal or pipe must not stop the clean-up.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  try {
    await work(controller.signal);
  } catch (error) {
    if ((error as Error).name !== 'AbortError' || !controller.signal.aborted) throw error;
    process.stderr.write('Interrupted, and cleaned up.\n');
  }
}
