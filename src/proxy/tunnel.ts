import type { Duplex } from 'node:stream';

/** How long one side may take to read what the other left behind. */
const FLUSH_MS = 30_000;

export interface TunnelListener {
  carried(bytes: number): void;
  closed(): void;
}

/**
 * Joins two upgraded connections. As at the API server, the end of either direction ends the
 * tunnel, once what was already sent has been delivered. Returns a function that ends it so.
 */
export function openTunnel(client: Duplex, server: Duplex, listener: TunnelListener): () => void {
  let openSides = 2;
  let deadline: NodeJS.Timeout | undefined;

  const startDeadline = (): void => {
    deadline ??= setTimeout(() => {
      client.destroy();
      server.destroy();
    }, FLUSH_MS);
  };
  // Closing with input unread would send a reset, which can overtake the last bytes.
  const finish = (side: Duplex, other: Duplex): void => {
    other.unpipe(side);
    side.unpipe(other);
    side.end();
    side.resume();
    startDeadline();
  };

  for (const [side, other] of [
    [client, server],
    [server, client],
  ] as const) {
    side.on('data', (bytes: Buffer) => listener.carried(bytes.length));
    side.on('error', () => undefined); // 'close' follows.
    side.on('close', () => {
      if (--openSides > 0) {
        finish(other, side);
        return;
      }
      clearTimeout(deadline);
      listener.closed();
    });
    side.pipe(other);
  }

  return () => {
    finish(client, server);
    finish(server, client);
  };
}
