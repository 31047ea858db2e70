import { once } from 'node:events';
import { builtPath } from '../sandbox/package-paths.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Testbed } from '../testbed/testbed.ts';
import type { RelaySettings } from './relay-process.ts';

/**
 * The testbed as clients and proxies see it from a round trip away. Only `admin` stays near. The
 * relay ends with the testbed.
 */
export async function atDistance(testbed: Testbed, distanceMs: number): Promise<Testbed> {
  if (distanceMs === 0) return testbed;
  const { sandbox, server } = testbed;
  if (!sandbox) throw new Error('Only the sandbox can be put at a distance.');
  const origin = await startRelayProcess(sandbox, distanceMs);
  return {
    ...testbed,
    server: { ...server, origin },
    adminKubeconfig: sandbox.kubeconfigFor('admin', origin),
  };
}

/** Gives the origin at which the sandbox's server is so far away. The relay ends with the sandbox. */
export async function startRelayProcess(sandbox: Sandbox, distanceMs: number): Promise<string> {
  const child = sandbox.workspace.spawn(
    process.execPath,
    [builtPath('bench/network/relay-process.js')],
    {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    },
  );
  const upstreamPort = Number(new URL(sandbox.url).port);
  child.send({ upstreamPort, delayMs: distanceMs } satisfies RelaySettings);
  const [port] = (await once(child, 'message', { signal: AbortSignal.timeout(60_000) })) as [
    number,
  ];
  return `https://127.0.0.1:${port}`;
}
