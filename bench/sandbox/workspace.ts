import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

// Each line on its input lists the live processes. The input ends when its owner does, whatever the
// cause, so this also covers SIGKILL, where no handler of ours could run.
const JANITOR_SCRIPT = `
while read -r line; do pids=$line; done
[ -z "$pids" ] || kill -9 $pids
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
`;

/** A temporary folder and a set of processes, none of which outlives this process. */
export class Workspace {
  readonly directory = mkdtempSync(join(tmpdir(), 'evenkeel-'));
  private readonly children = new Set<ChildProcess>();
  private readonly janitor = spawn('/bin/sh', ['-c', JANITOR_SCRIPT, 'janitor', this.directory], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });

  /** Writes a file that only this user can read, and gives its path. */
  write(name: string, content: string): string {
    const path = join(this.directory, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  /** Children get their own process group, so Ctrl-C reaches only their owner, who ends them in order. */
  spawn(program: string, args: readonly string[], options: SpawnOptions): ChildProcess {
    const child = spawn(program, args, { ...options, detached: true });
    if (child.pid === undefined) return child;
    this.children.add(child);
    this.tellJanitor();
    child.once('exit', () => {
      this.children.delete(child);
      this.tellJanitor();
    });
    return child;
  }

  async close(): Promise<void> {
    await Promise.all([...this.children].map((child) => endProcess(child)));
    if (hasEnded(this.janitor)) return;
    this.janitor.stdin.end();
    await once(this.janitor, 'exit');
  }

  private tellJanitor(): void {
    if (!this.janitor.stdin.writable) return;
    this.janitor.stdin.write(`${[...this.children].map(({ pid }) => pid).join(' ')}\n`);
  }
}

export function hasEnded(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

export async function endProcess(
  child: ChildProcess,
  signal: NodeJS.Signals = 'SIGKILL',
): Promise<void> {
  if (hasEnded(child)) return;
  child.kill(signal);
  await once(child, 'exit');
}
