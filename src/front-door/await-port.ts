import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ListenAddress } from '../server/listen.ts';
import type { Log } from '../telemetry/log.ts';
import { codeOf } from '../util/errors.ts';

const RETRY_MS = 100;

/** At the change-over the API server still has the address. Ending would earn the kubelet's back-off. */
export async function awaitPort({ host, port }: ListenAddress, log: Log): Promise<void> {
  for (let tries = 0; ; tries++) {
    const server = createServer((socket) => socket.destroy()).listen({
      host: host || undefined,
      port,
    });
    const fault = await once(server, 'listening').then(() => '', codeOf);
    await new Promise((resolve) => server.close(resolve));
    if (fault !== 'EADDRINUSE') return;
    if (tries === 0)
      log.warn({ host, port }, 'waiting for the address, which the API server may still hold');
    await sleep(RETRY_MS);
  }
}
