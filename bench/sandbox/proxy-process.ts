import type { ChildProcess } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { UserError } from '../../src/util/errors.ts';
import { builtPath } from './package-paths.ts';
import { waitUntil } from './wait-until.ts';
import { endProcess, type Workspace } from './workspace.ts';

export const EVENKEEL_PATH = builtPath('src/cli/main.js');

const KEPT_LOG_LINES = 5000;

/** What a proxy needs of its surroundings. A `Sandbox` is one. */
export interface ProxyHost {
  readonly workspace: Workspace;
  readonly adminKubeconfig: string;
  readonly serving: { readonly certPath: string; readonly keyPath: string };
}

export interface ProxyOptions {
  /** More flags for `evenkeel serve`. They come last, so they win. */
  readonly flags?: readonly string[];
  /** The proxy's own kubeconfig; the admin's by default. */
  readonly kubeconfig?: string;
  /** Leave the serving pair to the proxy, in place of the host's. */
  readonly selfSigned?: boolean;
  /** False to return as soon as it listens. */
  readonly waitForReady?: boolean;
  /** The `main.js` of another build. */
  readonly program?: string | undefined;
  readonly nodeFlags?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
}

export interface ProxyProcess {
  readonly url: string;
  readonly adminUrl: string;
  readonly child: ChildProcess;
  /** The latest lines of its standard error. */
  readonly logLines: readonly string[];
  /** Sends the signal (SIGKILL by default) and gives the exit code. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Starts the built `evenkeel serve` on free ports, and waits until it is ready. */
export async function startProxy(
  host: ProxyHost,
  options: ProxyOptions = {},
): Promise<ProxyProcess> {
  const { certPath, keyPath } = host.serving;
  const child = host.workspace.spawn(
    process.execPath,
    [
      ...(options.nodeFlags ?? []),
      options.program ?? EVENKEEL_PATH,
      'serve',
      `--kubeconfig=${options.kubeconfig ?? host.adminKubeconfig}`,
      '--listen=127.0.0.1:0',
      '--admin-listen=127.0.0.1:0',
      ...(options.selfSigned
        ? []
        : [`--tls-cert-file=${certPath}`, `--tls-private-key-file=${keyPath}`]),
      ...(options.flags ?? []),
    ],
    {
      stdio: ['ignore', 'ignore', 'pipe'],
      env: {
        ...process.env,
        XDG_STATE_HOME: mkdtempSync(join(host.workspace.directory, 'state-')),
        ...options.env,
      },
    },
  );
  const logLines: string[] = [];
  if (child.stderr) {
    createInterface(child.stderr).on('line', (line) => {
      if (logLines.push(line) > KEPT_LOG_LINES) logLines.shift();
    });
  }
  let closed = false;
  child.once('close', () => (closed = true));

  function whileRunning<T>(what: string, check: () => T): Promise<NonNullable<Awaited<T>>> {
    return waitUntil(`evenkeel serve to ${what}`, async () => {
      if (closed) throw new UserError(`evenkeel serve ended: ${logLines.slice(-8).join(' ')}`);
      return (await check()) ?? undefined;
    });
  }

  try {
    const line = await whileRunning('listen', () =>
      logLines.find((text) => text.includes('"msg":"listening"')),
    );
    const { address, adminAddress } = JSON.parse(line) as { address: string; adminAddress: string };
    const adminUrl = `http://${adminAddress}`;
    if (options.waitForReady ?? true) {
      await whileRunning('be ready', async () => (await fetch(`${adminUrl}/readyz`)).ok);
    }
    const stop = (signal?: NodeJS.Signals): Promise<number | null> =>
      endProcess(child, signal).then(() => child.exitCode);
    return { url: `https://${address}`, adminUrl, child, logLines, stop };
  } catch (error) {
    await endProcess(child);
    throw error;
  }
}
