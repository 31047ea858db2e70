import { once } from 'node:events';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';
import { endProcess, hasEnded } from '../../../bench/sandbox/workspace.ts';

/** A client program that a test talks to while it runs. It ends with the test, at the latest. */
export function startProgram(
  t: TestContext,
  { workspace }: Sandbox,
  [program, ...args]: string[],
  env: NodeJS.ProcessEnv = {},
) {
  const child = workspace.spawn(program, args, {
    env: { ...process.env, KUBECACHEDIR: join(workspace.directory, 'kubectl-cache'), ...env },
  });
  t.after(() => endProcess(child));
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => (printed[name] += text));
  }
  let isClosed = false;
  const ended = once(child, 'close').then(([status]) => {
    isClosed = true;
    return { status, ...printed };
  });

  /** As `waitUntil`, but fails at once, with the program's last words, if the program ends. */
  const until = <T>(what: string, check: () => T | Promise<T>) =>
    waitUntil(what, async () => {
      const wasClosed = isClosed;
      const found = await check();
      if (found || !wasClosed) return found;
      throw new Error(`${program} ended before ${what}: ${printed.stderr.slice(-2000)}`);
    });

  return {
    stdin: child.stdin.on('error', () => {}),
    ended,
    until,
    untilPrinted: (pattern: RegExp) => until(String(pattern), () => pattern.exec(printed.stdout)),
    isRunning: () => !hasEnded(child),
    kill: () => endProcess(child),
  };
}
