import { validateHeaderName, validateHeaderValue } from 'node:http';

import { errors } from 'undici';
import type { BufferedRequest } from './buffered-request.ts';
import type { Dialer } from './dialer.ts';
import { UpstreamConnection, type EncodedRequest } from './upstream-connection.ts';

/** A handshake takes ten requests' CPU, so hundreds in one turn would stall the event loop. */
const DIALS_PER_TURN = 2;
const METHODS_WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

/**
 * The connections for short requests, for which undici takes too much CPU: see
 * docs/contributing.md. The connection freed last is used first, so that spare ones time out.
 * A request that finds none idle has one opened, and takes whichever is ready first.
 */
export class KeepAlivePool {
  private idle: UpstreamConnection[] = [];

  private readonly host: string;
  /** The newest goes first, so that a burst holds up nobody who comes after it. */
  private readonly waiting: EncodedRequest[] = [];
  private readonly dialling = new Set<UpstreamConnection>();
  private dialsInTurn = 0;
  private isClosed = false;

  constructor(private readonly dialer: Dialer) {
    this.host = new URL(dialer.origin).host;
  }

  dispatch(request: BufferedRequest): void {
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
    this.waiting.push({ head, body, silenceMs, handler });
    if (connection) this.use(connection);
    else this.dial();
  }

  /** Lets the requests under way finish. */
  close(): void {
    this.isClosed = true;
    for (const connection of this.idle) connection.destroy();
  }

  failWaiting(cause: Error): void {
    for (const { handler } of this.waiting.splice(0)) handler.onError(cause);
  }

  /** Throws on any text that could pass for more than one line. */
  private headOf({ method, path, headers, body }: BufferedRequest): string {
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

  private readonly use = (connection: UpstreamConnection): void => {
    this.dialling.delete(connection);
    for (let request = this.waiting.pop(); request; request = this.waiting.pop())
      if (connection.send(request)) return;
    if (this.isClosed) connection.destroy();
    else this.idle.push(connection);
  };

  private dial(): void {
    while (this.dialling.size < this.waiting.length && this.dialsInTurn < DIALS_PER_TURN) {
      if (this.dialsInTurn++ === 0)
        setImmediate(() => {
          this.dialsInTurn = 0;
          this.dial();
        });
      const connection = new UpstreamConnection(this.dialer, this.use);
      this.dialling.add(connection);
      let failure = new Error('the connection closed');
      connection.socket.on('error', (error: Error) => (failure = error));
      connection.socket.on('close', () => {
        this.idle = this.idle.filter((each) => each !== connection);
        if (this.dialling.delete(connection) && this.dialling.size < this.waiting.length)
          this.waiting.shift()?.handler.onError(failure);
      });
    }
  }
}
