import type { Readable } from 'node:stream';
import type { Cluster } from '../kubeconfig/cluster.ts';
import { connectionErrors, type WholeResponse } from '../upstream/pools/buffered-request.ts';
import { serverForResend } from '../upstream/resend.ts';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import { withDeadline, type ApiCall, type ApiRequest } from '../upstream/servers/server-client.ts';
import { ServerSet } from '../upstream/servers/server-set.ts';

/** These are POSTs, but they only ask. */
const REVIEW_PATH = /^\/apis\/(authentication|authorization)\.k8s\.io\//;

/** Calls the API as the proxy itself, at whichever server can answer. */
export class ApiClient {
  private readonly servers: ServerSet;
  private isClosed = false;
  callsInFlight = 0;

  constructor(target: Cluster | ServerSet) {
    this.servers = target instanceof ServerSet ? target : new ServerSet(target.credential, target);
  }

  /** Rejects if no whole response comes in time. */
  request(request: ApiRequest): Promise<WholeResponse> {
    this.callsInFlight++;
    return withDeadline(request.timeoutMs, (signal) =>
      this.atAnyServer(request, signal, async ({ client }, mayMove, isResend) => {
        const response = await client.call(request, signal, isResend);
        if (response.status < 500 || !mayMove()) return response;
        throw new Error(`the API server answered ${response.status}`);
      }),
    ).finally(() => this.callsInFlight--);
  }

  /** A GET with no time limit. The caller reads the body to its end, or aborts. */
  stream(get: {
    path: string;
    accept?: string;
    signal: AbortSignal;
  }): Promise<{ status: number; body: Readable }> {
    const call = { ...get, method: 'GET' } as const;
    return this.atAnyServer(call, get.signal, async ({ client }) => {
      const { statusCode, body } = await client.stream(call, get.signal);
      return { status: statusCode, body };
    });
  }

  /** Ends every call and stream at once. */
  close(): void {
    this.isClosed = true;
    this.servers.close();
  }

  private async atAnyServer<T>(
    { method, path }: ApiCall,
    signal: AbortSignal,
    attempt: (server: ApiServer, mayMove: () => boolean, isResend: boolean) => Promise<T>,
  ): Promise<T> {
    const { servers } = this;
    const isRepeatable = method === 'GET' || REVIEW_PATH.test(path);
    const tried: ApiServer[] = [];
    for (let server = servers.choose(false); !this.isClosed;) {
      tried.push(server);
      try {
        return await attempt(
          server,
          () => isRepeatable && servers.hasInUseBesides(tried),
          tried.length > 1,
        );
      } catch (error) {
        servers.suspect(server);
        const failure = {
          wasSent: !connectionErrors.has(error as Error),
          isRepeatable,
          isWatch: false,
        };
        const next = signal.aborted ? undefined : serverForResend(servers, tried, failure);
        if (next === undefined) throw error;
        server = next;
      }
    }
    throw new Error('the client is closed');
  }
}
