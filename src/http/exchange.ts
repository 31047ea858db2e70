import type { Duplex, Readable } from 'node:stream';
import { statusBody, type Rejection } from '../kube/status.ts';

/** Header lines in order, as name, value, name, value. Each character stands for one byte. */
export type HeaderLines = string[];

/** One request and its response on the client's side, whichever HTTP version carries them. */
export interface Exchange {
  readonly method: string;
  /** The path and query, byte for byte. */
  readonly target: string;
  readonly rawHeaders: readonly string[];
  /** 0 if there is no body; undefined if the client did not say how long it is. */
  readonly bodyLength: number | undefined;
  /** Present only for a watch or stream that asks to switch protocols. */
  readonly upgrade: Upgrade | undefined;
  readonly isClosed: boolean;
  /**
   * Set by the phase that has the exchange. Runs once: the response is out, or the client has left.
   * Assign no function literal: V8 would keep it, and so the request, until a full collection.
   */
  onClose: (() => void) | undefined;

  /** Starts the body flowing, with a 100 Continue if the client waits for one. */
  openBody(): Readable;
  /** `isUrgent`: the body may be long in coming, so the head must not wait for it. */
  writeHead(status: number, headers: HeaderLines, isUrgent: boolean): void;
  /** `onWritten` runs when the connection has taken the bytes, and maybe never if it closes. */
  write(bytes: Buffer, onWritten: () => void): void;
  end(lastBytes?: Buffer): void;
  /** Breaks the response off, so that the client cannot take it for whole. */
  cut(): void;
}

export interface Upgrade {
  readonly protocol: string;
  /** Sends the 101 and hands over the connection, with the client's early bytes still unread. */
  accept(headers: HeaderLines): Duplex;
}

export function refuse(
  exchange: Exchange,
  rejection: Rejection,
  ownHeaders: HeaderLines = [],
): void {
  if (exchange.isClosed) return;
  const body = Buffer.from(statusBody(rejection));
  const headers = ['Content-Type', 'application/json', 'Content-Length', String(body.length)];
  if (rejection.retryAfterSeconds !== undefined) {
    headers.push('Retry-After', String(rejection.retryAfterSeconds));
  }
  exchange.writeHead(rejection.code, headers.concat(ownHeaders), false);
  exchange.end(body);
}

/** 1 to 3, so that clients refused together do not come back together. */
export function jitteredRetrySeconds(random: () => number = Math.random): number {
  return 1 + Math.floor(random() * 3);
}
