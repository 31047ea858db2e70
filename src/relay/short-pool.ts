import type { Duplex } from 'node:stream';
import { buildConnector, Client, type Dispatcher } from 'undici';
import { GatheredReads, GATHERING_ONREAD } from './gathered-reads.ts';
import type { ReplyHandler } from './reply-handler.ts';

interface Line {
  readonly client: Client;
  reads: GatheredReads | undefined;
}

/**
 * The connections for short requests. One request's end usually seats the next in the same tick,
 * when undici's own pool still counts the connection busy and would open another. Here the next
 * request takes that very connection, and those not needed sink to the bottom and time out.
 */
export class ShortPool {
  private readonly all: Line[] = [];
  private readonly free: Line[] = [];
  private readonly connect: buildConnector.connector;

  constructor(
    private readonly origin: string,
    tls: buildConnector.BuildOptions,
    private readonly options: Client.Options,
  ) {
    this.connect = buildConnector({ ...tls, onread: GATHERING_ONREAD });
  }

  dispatch(request: Dispatcher.DispatchOptions, handler: ReplyHandler): void {
    const line = this.free.pop() ?? this.open();
    line.reads?.expectHead();
    line.client.dispatch(request, new Loan(line, this.free, handler));
  }

  close(): Promise<unknown> {
    return Promise.all(this.all.map(({ client }) => client.close()));
  }

  destroy(): Promise<unknown> {
    return Promise.all(this.all.map(({ client }) => client.destroy()));
  }

  private open(): Line {
    const connect: buildConnector.connector = (target, connected) =>
      this.connect(target, (...result) => {
        if (result[0] === null) line.reads = new GatheredReads(result[1]);
        connected(...result);
      });
    const line: Line = {
      client: new Client(this.origin, { ...this.options, connect }),
      reads: undefined,
    };
    this.all.push(line);
    return line;
  }
}

/** Passes a reply on, and gives the connection back just before its end. */
class Loan implements ReplyHandler {
  private isOver = false;

  constructor(
    private readonly line: Line,
    private readonly free: Line[],
    private readonly handler: ReplyHandler,
  ) {}

  onConnect(abort: (error?: Error) => void): void {
    this.handler.onConnect(abort);
  }

  onHeaders(status: number, rawHeaders: (Buffer | string)[], resume: () => void): boolean {
    if (status >= 200) this.line.reads?.expectBody();
    return this.handler.onHeaders(status, rawHeaders, resume);
  }

  onData(chunk: Buffer): boolean {
    return this.handler.onData(chunk);
  }

  onUpgrade(status: number, rawHeaders: (Buffer | string)[] | null, socket: Duplex): void {
    this.handler.onUpgrade(status, rawHeaders, socket);
  }

  onComplete(): void {
    this.isOver = true;
    this.free.push(this.line);
    this.handler.onComplete();
  }

  onError(error: Error): void {
    // Its socket is probably closing, so it is the last to be used again.
    if (!this.isOver) setImmediate(() => this.free.unshift(this.line));
    this.isOver = true;
    this.handler.onError(error);
  }
}
