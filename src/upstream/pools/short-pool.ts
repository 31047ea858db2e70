import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { HeaderLines } from '../../http/exchange.ts';
import { formatLines, Http1Error, isToken } from '../../http/http1-head.ts';
import type { Limits } from '../../http/limits.ts';
import type { ResponseHandler } from '../reply-handler.ts';
import { ShortLine, type LineOwner } from './short-line.ts';

const SWEEPS_PER_SILENCE = 128;
const PATH = /^\/[!-\xff]*$/;
const METHODS_WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

export interface ShortRequest {
  readonly method: string;
  readonly path: string;
  /** With no line about the host, the connection or the body's length. */
  readonly headers: HeaderLines;
  readonly body: Buffer | undefined;
}

/**
 * The connections for short requests. These are nearly all requests, and a general HTTP client
 * would cost more CPU for each than all the rest of the proxy. The connection freed last is used
 * first, so those not needed sink to the bottom and time out.
 */
export class ShortPool implements LineOwner {
  private readonly all = new Set<ShortLine>();
  private readonly free: ShortLine[] = [];
  private readonly options: ConnectionOptions;
  private readonly host: string;
  private sweeper: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    origin: string,
    tls: ConnectionOptions,
    private readonly limits: Limits,
  ) {
    const { host, hostname, port } = new URL(origin);
    const address = hostname.replace(/^\[|\]$/g, '');
    this.host = host;
    this.options = {
      ...tls,
      host: address,
      port: Number(port || 443),
      servername: tls.servername ?? (isIP(address) ? undefined : address),
      ALPNProtocols: ['http/1.1'],
    };
  }

  dispatch(request: ShortRequest, handler: ResponseHandler): void {
    let head: string;
    let line: ShortLine;
    try {
      head = this.headOf(request);
      line = this.free.pop() ?? this.open();
    } catch (error) {
      // The code by which undici says that a request cannot be sent as it is.
      if (error instanceof Http1Error) Object.assign(error, { code: 'UND_ERR_INVALID_ARG' });
      handler.onError(error as Error);
      return;
    }
    line.send({ method: request.method, head, body: request.body, handler });
  }

  /** Takes no more requests, and lets those under way finish. */
  close(): void {
    this.isClosed = true;
    for (const line of this.free.splice(0)) line.destroy();
  }

  destroy(cause: Error): void {
    this.close();
    for (const line of this.all) line.destroy(cause);
  }

  freed(line: ShortLine): void {
    if (this.isClosed) line.destroy();
    else this.free.push(line);
  }

  lost(line: ShortLine): void {
    if (!this.all.delete(line)) return;
    const at = this.free.indexOf(line);
    if (at >= 0) this.free.splice(at, 1);
    if (this.all.size === 0) clearInterval(this.sweeper);
  }

  private headOf({ method, path, headers, body }: ShortRequest): string {
    if (!isToken(method) || !PATH.test(path)) throw new Http1Error('its first line is malformed');
    const bodyBytes = body?.length ?? 0;
    const hasLength = bodyBytes > 0 || METHODS_WITH_BODY.has(method);
    const length = hasLength ? `content-length: ${bodyBytes}\r\n` : '';
    return `${method} ${path} HTTP/1.1\r\nhost: ${this.host}\r\n${formatLines(headers)}${length}\r\n`;
  }

  private open(): ShortLine {
    if (this.isClosed) throw new Error('shutting down');
    const line = new ShortLine(this.options, this.limits, this);
    line.socket.on('session', (session: Buffer) => (this.options.session = session));
    if (this.all.add(line).size === 1) {
      const intervalMs = Math.ceil(this.limits.serverSilenceMs / SWEEPS_PER_SILENCE);
      this.sweeper = setInterval(() => {
        for (const each of this.all) each.age(intervalMs);
      }, intervalMs).unref();
    }
    return line;
  }
}
