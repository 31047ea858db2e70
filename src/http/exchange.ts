import type { Duplex, Readable } from 'node:stream';
import { statusBody, type Rejection } from '../kube/status.ts';
import type { Signal } from '../util/signal.ts';
import type { HeaderLines } from './headers.ts';

/** One request and its response on the client's side, whichever HTTP version carries them. */
export interface Exchange {
  readonly isHttp2: boolean;
  readonly method: string;
  /** The path and query, byte for byte. */
  readonly target: string;
  readonly rawHeaders: readonly string[];
  /** 0 if there is no body; undefined if the client did not say how long it is. */
  readonly bodyLength: number | undefined;
  /** Present if it asks to switch protocols, on a path where the server may agree. */
  readonly upgrade?: Upgrade | undefined;
  /** Aborts with `CLOSED` once the response is out, or the client has left. */
  readonly signal: Signal;
  /** May be true a moment before the signal aborts. */
  readonly isClosed: boolean;
  readonly hasSentHead: boolean;

  /** Starts the body flowing, with a 100 Continue if the client waits for one. */
  openBody(): Readable;
  /** `isUrgent`: the body may be long in coming, so the head must not wait for it. */
  writeHead(status: number, headers: HeaderLines, isUrgent: boolean): void;
  /** `onWritten` runs when the connection has taken the bytes, and maybe never if it closes. */
  write(bytes: Buffer, onWritten: () => void): void;
  end(lastBytes?: Buffer): void;
  /** Breaks the response off, so that the client cannot take it for whole. */
  abort(): void;
}

export interface Upgrade {
  readonly protocol: string;
  /** Sends the 101 and hands over the connection, with the client's early bytes still unread. */
  accept(headers: HeaderLines): Duplex;
}

export const CLOSED = new Error('the exchange is closed');

export function sendJson(exchange: Exchange, code: number, json: string, more: HeaderLines): void {
  if (exchange.isClosed) return;
  const body = Buffer.from(json);
  const headers = ['Content-Type', 'application/json', 'Content-Length', String(body.length)];
  exchange.writeHead(code, headers.concat(more), false);
  exchange.end(body);
}

export function sendStatus(exchange: Exchange, rejection: Rejection, more: HeaderLines = []): void {
  const { code, retryAfterSeconds } = rejection;
  const retry = retryAfterSeconds === undefined ? [] : ['Retry-After', String(retryAfterSeconds)];
  sendJson(exchange, code, statusBody(rejection), [...retry, ...more]);
}
