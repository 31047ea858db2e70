import { Agent } from 'undici';
import { z } from 'zod';
import { ROUTE_PREFIX } from '../../operator/actions.ts';
import { Dialer } from '../../upstream/pools/dialer.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { parseJson } from '../../util/json.ts';
import { printable } from '../../util/printable.ts';
import { loadConnection, type ConnectionFlags, type ProxyConnection } from './connection.ts';

/** The proxy may wait 5 s for each of two reviews. */
const RESPONSE_MS = 15_000;
const MAX_RESPONSE_BYTES = 64 * 1024 * 1024;

const statusSchema = z.object({ message: z.string() });

type Method = 'GET' | 'POST' | 'DELETE';

interface Response {
  readonly status: number;
  readonly body: unknown;
  readonly namesTenant: boolean;
}

/** The proxy answered, and said no. */
export class RefusedError extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A client for each `--server`, or one for the kubeconfig's server. */
export async function connect(flags: ConnectionFlags): Promise<[ProxyClient, ...ProxyClient[]]> {
  const connection = await loadConnection(flags);
  const [first, ...rest] = connection.servers;
  const clientFor = (url: URL): ProxyClient => new ProxyClient(url, connection);
  return [clientFor(first), ...rest.map(clientFor)];
}

/** Calls the routes of one replica. Each failure is a `UserError`, safe to print. */
export class ProxyClient {
  private isKnownProxy = false;

  constructor(
    readonly url: URL,
    private readonly connection: ProxyConnection,
  ) {}

  /** Another replica, with the same credential and the same demands on its certificate. */
  at(url: URL): ProxyClient {
    return new ProxyClient(url, this.connection);
  }

  async call<T>(method: Method, route: string, body?: object, timeoutMs = RESPONSE_MS): Promise<T> {
    const { isBreakGlass, credential } = this.connection;
    // The break-glass token must not reach an API server that was named by mistake.
    if (isBreakGlass && !this.isKnownProxy) {
      this.isKnownProxy = (await this.send('GET', 'self', undefined)).namesTenant;
      if (!this.isKnownProxy) throw this.notEvenkeel();
    }
    const response = await this.send(method, route, credential.authorization, body, timeoutMs);
    if (response.status === 200 && response.body !== undefined) return response.body as T;
    const message = statusSchema.safeParse(response.body).data?.message;
    const isForeign =
      [403, 404].includes(response.status) && !response.namesTenant && !isBreakGlass;
    if (message === undefined || isForeign) throw this.notEvenkeel();
    const isBadToken = isBreakGlass && [401, 503].includes(response.status);
    throw new RefusedError(
      response.status,
      isBadToken
        ? "the token is not that of the proxy's --operator-token-file"
        : printable(message),
    );
  }

  private async send(
    method: Method,
    route: string,
    authorization: string | undefined,
    body?: object,
    timeoutMs = RESPONSE_MS,
  ): Promise<Response> {
    const address = this.connection.addressAt(this.url);
    const { connector } = new Dialer(address, this.connection.credential.certificate);
    const agent = new Agent({ connect: connector, maxResponseSize: MAX_RESPONSE_BYTES });
    try {
      const response = await agent.request({
        origin: address.origin,
        path: address.pathPrefix + ROUTE_PREFIX + route,
        method,
        headers: {
          authorization,
          'content-type': body && 'application/json',
          'user-agent': 'evenkeel',
        },
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(timeoutMs),
      });
      const namesTenant = response.headers['x-evenkeel-tenant'] !== undefined;
      return {
        status: response.statusCode,
        body: parseJson(await response.body.text()),
        namesTenant,
      };
    } catch (error) {
      const cause = printable(messageOf(error));
      const advice = /certificate|altnames/i.test(cause)
        ? 'pass --certificate-authority or --tls-server-name'
        : 'check that Evenkeel runs there, or pass --server';
      throw new UserError(`no answer from ${this.url.host} (${cause}); ${advice}`);
    } finally {
      await agent.destroy();
    }
  }

  private notEvenkeel(): UserError {
    return new UserError(
      `${this.url.host} is not Evenkeel; pass its address, as in --server 127.0.0.1:8443, or use the output of "evenkeel kubeconfig"`,
    );
  }
}
