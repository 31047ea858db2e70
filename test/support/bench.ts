import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtPath } from '../../bench/sandbox/package-paths.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import type { Workspace } from '../../bench/sandbox/workspace.ts';

/** Starts the built `evenkeel-bench` with an output folder and a temporary folder of its own. */
export function startBench(workspace: Workspace, args: string[], input = '') {
  const output = mkdtempSync(join(workspace.directory, 'output-'));
  const temporary = mkdtempSync(join(workspace.directory, 'tmp-'));
  const child = workspace.spawn(
    process.execPath,
    [builtPath('bench/cli/main.js'), ...args, `--output=${output}`],
    { env: { ...process.env, TMPDIR: temporary } },
  );
  child.stdin.end(input);
  let text = '';
  let isClosed = false;
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (text += chunk));
  const exitCode = once(child, 'close').then(([code]) => ((isClosed = true), code));
  const file = (name: string) => readFileSync(join(output, name), 'utf8');
  return {
    child,
    exitCode,
    temporary,
    file,
    text: () => text,
    results: () => JSON.parse(file('results.json')),
    printed: (pattern: RegExp) =>
      waitUntil(
        `the harness to print ${pattern}`,
        () => {
          if (isClosed) throw new Error(`The harness ended:\n${text}`);
          return pattern.exec(text) ?? undefined;
        },
        200_000,
      ),
  };
}

/** Runs a command line that the harness printed, as a user would paste it. */
export function paste(command: string, env: NodeJS.ProcessEnv): string {
  return execFileSync('/bin/sh', ['-c', command], {
    encoding: 'utf8',
    env: { ...process.env, ...env },
  });
}
