import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A TCP relay on loopback that holds back replies, as distance or a slow disk would. */
export interface DelayRelay {
  readonly port: number;
  /** May be changed at any time; bytes keep their order. */
  delayMs: number;
  close(): void;
}

export async function startDelayRelay(upstreamPort: number): Promise<DelayRelay> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: upstreamPort, noDelay: true });
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on('error', () => undefined);
      socket.on('close', () => {
        sockets.delete(socket);
        client.destroy();
        upstream.destroy();
      });
    }
    client.pipe(upstream);
    // etcd's own flow control bounds what is held here.
    const held: Buffer[] = [];
    const release = (): void => void client.write(held.shift() ?? '');
    upstream.on('data', (chunk: Buffer) => {
      held.push(chunk);
      if (relay.delayMs > 0) setTimeout(release, relay.delayMs);
      else release();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay: DelayRelay = {
    port: (server.address() as AddressInfo).port,
    delayMs: 0,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return relay;
}
