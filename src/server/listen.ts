import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { codeOf, messageOf, UserError } from '../util/errors.ts';

export interface ListenAddress {
  /** Empty for every address. */
  readonly host: string;
  readonly port: number;
}

const ADVICE_BY_CODE: Readonly<Record<string, string>> = {
  EADDRINUSE: 'the port is taken; stop what holds it, or choose another',
  EACCES: 'this user may not use that port; choose one above 1023',
  EADDRNOTAVAIL: 'this machine has no such address; choose another',
  ENOTFOUND: 'that host name is unknown; choose another',
};

/** Gives the address bound, as HOST:PORT. `flag` is named in the error if binding fails. */
export async function listen(
  server: Server,
  address: ListenAddress,
  flag: string,
): Promise<string> {
  const { host, port } = address;
  try {
    server.listen({ host: host === '' ? undefined : host, port, backlog: 4096 });
    await once(server, 'listening');
  } catch (error) {
    const advice = ADVICE_BY_CODE[codeOf(error)] ?? `${messageOf(error)}; choose another address`;
    throw new UserError(`cannot listen on ${hostAndPort(host, port)}: ${advice} with ${flag}`);
  }
  const bound = server.address() as AddressInfo;
  return hostAndPort(bound.address, bound.port);
}

function hostAndPort(host: string, port: number): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
