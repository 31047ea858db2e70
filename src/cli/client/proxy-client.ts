import { Agent, type buildConnector } from 'undici';
import { z } from 'zod';
import { messageOf } from '../../util/files.ts';
import { OperatorError } from '../../util/errors.ts';
import { printable } from '../../policy/fault.ts';
import { loadConnection, type Connection, type ConnectionFlags } from './connection.ts';
import { ROUTE_PREFIX } from '../../operator/route-prefix.ts';

const CONNECT_MS = 5000;
/** The proxy may wait 5 s for each of two reviews. */
const REPLY_MS = 15_000;
const MAX_REPLY_BYTES = 64 * 1024 * 1024;

const statusSchema = z.object({ message: z.string() });

type Method = 'GET' | 'POST' | 'DELETE';

interface Reply {
  readonly status: number;
  readonly body: unknown;
  readonly namesTenant: boolean;
}

/** The proxy answered, and said no. */
export class RefusedError extends OperatorError {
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

/** Calls the routes of one replica. Each failure is an `OperatorError`, safe to print. */
export class ProxyClient {
  #isKnownProxy = false;

  constructor(
    readonly url: URL,
    private readonly connection: Connection,
  ) {}

  /** Another replica, with the same credential and the same demands on its certificate. */
  at(url: URL): ProxyClient {
    return new ProxyClient(url, this.connection);
  }

  async call<T>(method: Method, route: string, body?: object): Promise<T> {
    const { isBreakGlass, credential } = this.connection;
    // The break-glass token must not reach an API server that was named by mistake.
    if (isBreakGlass && !this.#isKnownProxy) {
      this.#isKnownProxy = (await this.#send('GET', 'self', undefined)).namesTenant;
      if (!this.#isKnownProxy) throw this.#notEvenkeel();
    }
    const reply = await this.#send(method, route, credential.authorization, body);
    if (reply.status === 200 && reply.body !== undefined) return reply.body as T;
    const message = statusSchema.safeParse(reply.body).data?.message;
    const isForeign = [403, 404].includes(reply.status) && !reply.namesTenant && !isBreakGlass;
    if (message === undefined || isForeign) throw this.#notEvenkeel();
    const isBadToken = isBreakGlass && [401, 503].includes(reply.status);
    throw new RefusedError(
      reply.status,
      isBadToken
        ? "the token is not that of the proxy's --operator-token-file"
        : printable(message),
    );
  }

  async #send(
    method: Method,
    route: string,
    authorization: string | undefined,
    body?: object,
  ): Promise<Reply> {
    const { tls, credential } = this.connection;
    const connect: buildConnector.BuildOptions = {
      ...tls,
      ...credential.certificate,
      timeout: CONNECT_MS,
    };
    const agent = new Agent({ connect, maxResponseSize: MAX_REPLY_BYTES });
    try {
      const reply = await agent.request({
        origin: this.url.origin,
        path: this.url.pathname.replace(/\/+$/, '') + ROUTE_PREFIX + route,
        method,
        headers: {
          authorization,
          'content-type': body && 'application/json',
          'user-agent': 'evenkeel',
        },
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(REPLY_MS),
      });
      const namesTenant = reply.headers['x-evenkeel-tenant'] !== undefined;
      return { status: reply.statusCode, body: parseJson(await reply.body.text()), namesTenant };
    } catch (error) {
      const cause = printable(messageOf(error));
      const advice = /certificate|altnames/i.test(cause)
        ? 'pass --certificate-authority or --tls-server-name'
        : 'check that Evenkeel runs there, or pass --server';
      throw new OperatorError(`no answer from ${this.url.host} (${cause}); ${advice}`);
    } finally {
      await agent.destroy();
    }
  }

  #notEvenkeel(): OperatorError {
    return new OperatorError(
      `${this.url.host} is not Evenkeel; pass its address, as in --server 127.0.0.1:8443, or use the output of "evenkeel kubeconfig"`,
    );
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
