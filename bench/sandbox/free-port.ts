import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

// Below the ports that the kernel hands out, so that no connection takes one during a restart.
const FIRST_PORT = 11_000;
const LAST_PORT = 32_000;

/** A loopback port for a program that cannot be given port 0. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    if (await isFree(port)) return port;
  }
  throw new Error('Found no free port on 127.0.0.1.');
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
