import type { Duplex } from 'node:stream';

/** How long one side may take to read what the other left behind. */
const FLUSH_MS = 30_000;

export interface Tunnel {
  readonly closed: Promise<unknown>;
  end(): void;
}

/**
 * Joins two upgraded connections. As at the API server, the end of either direction ends the
 * tunnel, once what was already sent has been delivered.
 */
export function openTunnel(
  client: Duplex,
  server: Duplex,
  carried: (bytes: number) => void,
): Tunnel {
  let deadline: NodeJS.Timeout | undefined;

  // Closing with input unread would send a reset, which can overtake the last bytes.
  const finish = (side: Duplex, other: Duplex): void => {
    other.unpipe(side);
    side.unpipe(other);
    side.end();
    side.resume();
    deadline ??= setTimeout(() => [client, server].map((each) => each.destroy()), FLUSH_MS);
  };

  const join = async (side: Duplex, other: Duplex): Promise<void> => {
    side.on('data', (bytes: Buffer) => carried(bytes.length)).pipe(other);
    await new Promise((resolve) => side.on('close', resolve));
    if (!other.destroyed) finish(other, side);
  };
  return {
    closed: Promise.all([join(client, server), join(server, client)]).then(() =>
      clearTimeout(deadline),
    ),
    end() {
      finish(client, server);
      finish(server, client);
    },
  };
}
