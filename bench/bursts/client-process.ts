// Sends many requests at the same moment, from a process of its own.
import { once } from 'node:events';
import { connect, type ClientHttp2Session } from 'node:http2';
import { ignore } from '../../src/util/errors.ts';
import { takeOrders } from '../sandbox/helper-process.ts';

export interface Burst {
  readonly url: string;
  readonly ca: string;
  readonly path: string;
  /** One request is sent for each. */
  readonly tokens: readonly string[];
  /** A request is done once its response has brought this many bytes; with 0, at its head. */
  readonly bytes: number;
  readonly timeoutMs: number;
}

export interface BurstResult {
  /** From the first request until the last was done. */
  readonly durationMs: number;
  /** 0 stands for no response. */
  readonly countByStatus: Readonly<Record<number, number>>;
}

/** As client-go does, it opens a connection more for each that the server's limit on streams fills. */
async function send({ url, ca, path, tokens, bytes, timeoutMs }: Burst): Promise<BurstResult> {
  const open = async (): Promise<[ClientHttp2Session, number]> => {
    const settings = { initialWindowSize: 4 * 2 ** 20 };
    const session = connect(url, { ca, settings, maxSessionMemory: 256 }).on('error', ignore);
    await once(session, 'remoteSettings');
    session.setLocalWindowSize(2 ** 30);
    return [session, session.remoteSettings.maxConcurrentStreams ?? Infinity];
  };
  const startMs = performance.now();
  const [first, streams] = await open();
  const others = Array.from({ length: Math.ceil(tokens.length / streams) - 1 }, open);
  const sessions = [first, ...(await Promise.all(others)).map(([session]) => session)];
  const deadline = setTimeout(() => sessions.map((session) => session.destroy()), timeoutMs);

  const ask = (token: string, index: number): Promise<number> =>
    new Promise((resolve) => {
      const headers = { ':path': path, authorization: `Bearer ${token}` };
      const stream = (sessions[Math.floor(index / streams)] ?? first).request(headers);
      let [status, missingBytes] = [0, bytes];
      stream.on('response', (head) => {
        status = head[':status'] ?? 0;
        if (bytes === 0) resolve(status);
      });
      stream.on('data', ({ length }: Buffer) => (missingBytes -= length) > 0 || resolve(status));
      stream.on('error', ignore).on('close', () => resolve(0));
    });
  const countByStatus: Record<number, number> = {};
  for (const status of await Promise.all(tokens.map(ask)))
    countByStatus[status] = (countByStatus[status] ?? 0) + 1;
  clearTimeout(deadline);
  return { durationMs: performance.now() - startMs, countByStatus };
}

const orders = { send };
export type BurstOrders = typeof orders;
takeOrders(orders);
