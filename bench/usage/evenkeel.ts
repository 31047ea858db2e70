import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { EVENKEEL_PATH } from '../sandbox/proxy-process.ts';

const TELL_MEMORY =
  'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';

/** Runs the built command, with what `feed` writes as its input. */
export async function runEvenkeel(
  args: readonly string[],
  feed: (input: NodeJS.WritableStream) => unknown = (input) => input.end(),
): Promise<{ stdout: string; seconds: number; peakMiB: number }> {
  const startMs = performance.now();
  const running = promisify(execFile)(
    process.execPath,
    [`--import=${TELL_MEMORY}`, EVENKEEL_PATH, ...args],
    { maxBuffer: 2 ** 28 },
  );
  const [{ stdout, stderr }] = await Promise.all([
    running,
    running.child.stdin && feed(running.child.stdin),
  ]);
  const peakMiB = Number(stderr.trim().split('\n').at(-1)) / 1024;
  return { stdout, seconds: (performance.now() - startMs) / 1000, peakMiB };
}
