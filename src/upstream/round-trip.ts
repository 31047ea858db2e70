import { Readable } from 'node:stream';
import { Attempt, type ResponseSink } from './attempt.ts';
import type { UpstreamRequest } from './pools/connection-pool.ts';
import { isMalformed, isTimeout, serverForResend } from './resend.ts';
import type { ApiServer } from './servers/api-server.ts';
import type { ServerSet } from './servers/server-set.ts';

export interface Failure {
  readonly error: Error;
  readonly wasSent: boolean;
}

/**
 * Takes one request to the API servers, in as many attempts as the resend policy allows.
 *
 * A server that has restarted remembers no earlier events, and having the fewest watches it draws
 * them all. So a watch that is told at once that it is too old also moves, which spares its client a list.
 */
export class RoundTrip {
  private attempt: Attempt | undefined;
  private isAborted = false;

  constructor(
    private readonly servers: ServerSet,
    private readonly request: UpstreamRequest,
    private readonly sink: ResponseSink,
  ) {}

  /** Gives nothing if the response was whole, or was aborted. */
  async run(): Promise<Failure | undefined> {
    const { servers, sink } = this;
    let { request } = this;
    const isWatch = request.lifetime === 'watch';
    const tried: ApiServer[] = [];
    const hasAlternative = (): boolean => servers.hasInUseBesides(tried);
    let expiry: Buffer | undefined;
    for (let server = servers.choose(isWatch); ;) {
      tried.push(server);
      const attempt = new Attempt(server, request, sink, expiry !== undefined, hasAlternative);
      const error = await (this.attempt = attempt).run();
      if (error === undefined || this.isAborted || sink.hasClientLeft) return undefined;
      const { stage } = attempt;
      const wasSent = stage !== 'unsent';
      if (isMalformed(error)) return { error, wasSent };
      if (stage === 'unsent' || stage === 'sent') {
        server.noteOutcome(true);
        // The fault may lie in HTTP/2, which not every load balancer speaks and not every header suits.
        request = { ...request, mayShareConnection: false };
      }
      servers.suspect(server);
      if (stage === 'responding' || request.body instanceof Readable) return { error, wasSent };
      expiry ??= attempt.expiry;
      const mayRepeat = request.isRepeatable && !isTimeout(error);
      const next = serverForResend(servers, tried, { wasSent, isRepeatable: mayRepeat, isWatch });
      if (next === undefined) return expiry ? void sink.data(expiry) : { error, wasSent };
      server = next;
    }
  }

  resume(): void {
    this.attempt?.resume?.();
  }

  abort(): void {
    this.isAborted = true;
    this.attempt?.abort();
  }
}
