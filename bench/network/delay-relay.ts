import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** The most that one direction of a connection has under way: about Linux's largest TCP window. */
const WINDOW_BYTES = 4 * 2 ** 20;
/** Timers count whole milliseconds, so waiting out less than half of one would overshoot. */
const TIMER_SLACK_MS = 0.5;

/**
 * A TCP relay on loopback that holds back bytes, as distance would. Its times may be changed at any
 * moment, and bytes keep their order. It accepts a connection even while its upstream is down.
 */
export interface DelayRelay {
  readonly port: number;
  /** Added to each round trip, half each way. */
  delayMs: number;
  /**
   * Up to this much more is added to each round trip, drawn evenly. On a busy connection the mean is
   * above half of it, as bytes also wait for those ahead of them.
   */
  jitterMs: number;
  close(): void;
}

export async function startDelayRelay(
  upstreamPort: number,
  { delayMs = 0, jitterMs = 0 }: { delayMs?: number; jitterMs?: number } = {},
): Promise<DelayRelay> {
  const sockets = new Set<Socket>();
  const options = { noDelay: true, allowHalfOpen: true };
  const server = createServer(options, (client) => {
    const upstream = connect({ ...options, host: '127.0.0.1', port: upstreamPort });
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on('error', () => undefined); // Its closing is passed on.
      socket.on('close', () => sockets.delete(socket));
    }
    // The kernel has answered TCP's handshake at once, so the first bytes pay for that round trip.
    const connectedMs = performance.now() + relay.delayMs;
    carry(client, upstream, (nowMs) => Math.max(nowMs, connectedMs) + relay.delayMs / 2);
    // Drawn one way only, since the sum of two draws would not be even.
    carry(upstream, client, (nowMs) => nowMs + relay.delayMs / 2 + Math.random() * relay.jitterMs);
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const relay: DelayRelay = {
    port: (server.address() as AddressInfo).port,
    delayMs,
    jitterMs,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return relay;
}

/** The end of a connection travels behind its bytes, or it would cut off the last response. */
type DelayedChunk = Buffer | 'end' | 'close';

/** Carries one direction, with one timer, and one write for all that is due. */
function carry(from: Socket, to: Socket, dueMsOf: (nowMs: number) => number): void {
  const underWay: { readonly chunk: DelayedChunk; readonly dueMs: number }[] = [];
  let bytesUnderWay = 0;
  let timer: NodeJS.Timeout | undefined;

  function take(chunk: DelayedChunk): void {
    underWay.push({ chunk, dueMs: dueMsOf(performance.now()) });
    if (typeof chunk !== 'string') bytesUnderWay += chunk.length;
    if (timer) regulate();
    else deliver();
  }

  function deliver(): void {
    const nowMs = performance.now();
    const notDueAt = underWay.findIndex(({ dueMs }) => dueMs > nowMs + TIMER_SLACK_MS);
    to.cork();
    for (const { chunk } of underWay.splice(0, notDueAt < 0 ? underWay.length : notDueAt)) {
      if (chunk === 'end') to.end();
      else if (chunk === 'close') to.destroySoon();
      else {
        bytesUnderWay -= chunk.length;
        if (to.writable) to.write(chunk);
      }
    }
    to.uncork();
    const [next] = underWay;
    timer = next && setTimeout(deliver, Math.round(next.dueMs - nowMs)).unref();
    regulate();
  }

  function regulate(): void {
    if (bytesUnderWay >= WINDOW_BYTES || to.writableNeedDrain) from.pause();
    else from.resume();
  }

  from.on('data', take);
  from.on('end', () => take('end'));
  from.on('close', () => take('close'));
  to.on('drain', regulate);
}
