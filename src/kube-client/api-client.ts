import type { Readable } from 'node:stream';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import type { Cluster } from '../kubeconfig/cluster.ts';
import {
  isConnectionError,
  withDeadline,
  type ApiCall,
  type ApiResponse,
  type ApiRequest,
} from '../upstream/servers/server-client.ts';
import { ServerSet } from '../upstream/servers/server-set.ts';

export type { ApiRequest };

export interface ApiStreamRequest {
  readonly path: string;
  readonly accept?: string;
  readonly signal: AbortSignal;
}

/** These are POSTs, but they only ask. */
const REVIEW_PATH = /^\/apis\/(authentication|authorization)\.k8s\.io\//;

/** Calls the API as the proxy itself, at whichever server can answer. */
export class ApiClient {
  private readonly servers: ServerSet;
  private isClosed = false;

  constructor(target: Cluster | ServerSet) {
    this.servers = target instanceof ServerSet ? target : new ServerSet(target.credential, target);
  }

  /** Rejects if no whole response comes in time. A write goes to a second server only if it never left. */
  request(request: ApiRequest): Promise<ApiResponse> {
    return withDeadline(request.timeoutMs, (signal) =>
      this.atAnyServer(request, signal, async (server, hasAlternative) => {
        const response = await server.client.call(request, signal);
        if (response.status >= 500 && isRepeatable(request) && hasAlternative()) {
          throw new Error(`the API server answered ${response.status}`);
        }
        return response;
      }),
    );
  }

  /** A GET with no time limit. The caller reads the body to its end, or aborts. */
  stream({ path, accept, signal }: ApiStreamRequest): Promise<{ status: number; body: Readable }> {
    const call = { method: 'GET', path, accept } as const;
    return this.atAnyServer(call, signal, async ({ client }) => {
      const { statusCode, body } = await client.stream(call, signal);
      return { status: statusCode, body };
    });
  }

  /** Ends every call and stream at once. */
  close(): void {
    this.isClosed = true;
    this.servers.close();
  }

  private async atAnyServer<T>(
    call: ApiCall,
    signal: AbortSignal,
    attempt: (server: ApiServer, hasAlternative: () => boolean) => Promise<T>,
  ): Promise<T> {
    const servers = this.servers;
    const tried: ApiServer[] = [];
    let server = servers.choose(false);
    for (;;) {
      if (this.isClosed) throw new Error('the client is closed');
      tried.push(server);
      try {
        return await attempt(server, () => servers.hasInUseBesides(tried));
      } catch (error) {
        servers.suspect(server);
        const mayResend = !signal.aborted && (isRepeatable(call) || isConnectionError(error));
        const next = mayResend ? servers.chooseBesides(tried, false) : undefined;
        if (next === undefined) throw error;
        server = next;
      }
    }
  }
}

function isRepeatable({ method, path }: ApiCall): boolean {
  return method === 'GET' || REVIEW_PATH.test(path);
}
