import { validateHeaderName, validateHeaderValue } from 'node:http';

import { errors } from 'undici';
import type { HeaderLines } from '../../http/headers.ts';
import type { Dialer } from './dialer.ts';
import { UpstreamConnection, type EncodedRequest } from './upstream-connection.ts';

const METHODS_WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

export interface ShortRequest extends Omit<EncodedRequest, 'head'> {
  readonly method: string;
  readonly path: string;
  /** With no line about the host, the connection or the body's length. */
  readonly headers: HeaderLines;
}

/**
 * The connections for short requests, for which undici takes too much CPU: see
 * docs/contributing.md. The connection freed last is used first, so that spare ones time out.
 */
export class KeepAlivePool {
  private idle: UpstreamConnection[] = [];

  private readonly host: string;
  private isClosed = false;

  constructor(private readonly dialer: Dialer) {
    this.host = new URL(dialer.origin).host;
  }

  dispatch(request: ShortRequest): void {
    const { body, silenceMs, handler } = request;
    let head: string;
    try {
      head = this.headOf(request);
    } catch {
      handler.onError(new errors.InvalidArgumentError('its first line or a header is malformed'));
      return;
    }
    let connection = this.idle.pop();
    while (connection?.socket.destroyed) connection = this.idle.pop();
    (connection ?? this.open()).send({ head, body, silenceMs, handler });
  }

  /** Lets the requests under way finish. */
  close(): void {
    this.isClosed = true;
    for (const connection of this.idle) connection.destroy();
  }

  /** Throws on any text that could pass for more than one line. */
  private headOf({ method, path, headers, body }: ShortRequest): string {
    validateHeaderName(method);
    if (!/^\/[!-\xff]*$/.test(path)) throw new TypeError();
    let head = `${method} ${path} HTTP/1.1\r\nhost: ${this.host}\r\n`;
    for (let i = 0; i < headers.length; i += 2) {
      const [name, value] = [headers[i] ?? '', headers[i + 1] ?? ''];
      validateHeaderName(name);
      validateHeaderValue(name, value);
      head += `${name}: ${value}\r\n`;
    }
    const hasLength = Boolean(body?.length) || METHODS_WITH_BODY.has(method);
    return hasLength ? `${head}content-length: ${body?.length ?? 0}\r\n\r\n` : `${head}\r\n`;
  }

  private open(): UpstreamConnection {
    const connection = new UpstreamConnection(this.dialer, (freed) =>
      this.isClosed ? freed.destroy() : this.idle.push(freed),
    );

    connection.socket.on('close', () => {
      this.idle = this.idle.filter((each) => each !== connection);
    });
    return connection;
  }
}
