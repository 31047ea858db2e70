import { once } from 'node:events';
import { connect } from 'node:http2';
import { Agent, request } from 'node:https';
import { Readable } from 'node:stream';
import { headerRecord } from '../../../src/http/headers.ts';

export const PROTOCOLS = ['http/1.1', 'h2'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

export interface Ask {
  method?: string;
  /** An array sends a line for each value. */
  headers?: Record<string, string | string[]>;
  /** A stream is sent with no length, unless `headers` gives one. */
  body?: string | Buffer | Readable;
}

export interface OpenResponse {
  status: number;
  /** Every line of that name, in order. */
  lines(name: string): string[];
  header(name: string): string | undefined;
  /** Unread until the test reads it. */
  body: Readable;
  /** Rejects if the response is cut. */
  bytes(): Promise<Buffer>;
}

export interface ClientOptions {
  ca: string;
  token?: string;
  cert?: string;
  key?: string;
  localAddress?: string;
}

/** A plain HTTP client that sends targets and header lines exactly as given. */
export function createClient(url: string, protocol: Protocol, { token, ...tls }: ClientOptions) {
  const agent = new Agent({ ...tls, keepAlive: true });
  const { hostname, port } = new URL(url);
  let session;

  function startHttp1(path, method, headers) {
    const outgoing = request({
      agent,
      hostname,
      port,
      path,
      method,
      headers,
      maxHeaderSize: 2 ** 20,
    });
    const head = once(outgoing, 'response').then(([incoming]) =>
      openResponse(incoming.statusCode, incoming.rawHeaders, incoming, () => incoming.complete),
    );
    return { outgoing, head, leave: () => outgoing.destroy() };
  }

  function startHttp2(path, method, headers, hasBody) {
    if (!session || session.closed || session.destroyed) {
      session = connect(url, { ...tls, maxSendHeaderBlockLength: 2 ** 22, maxSessionMemory: 256 });
      session.on('error', () => {});
    }
    const outgoing = session.request(
      { ':path': path, ':method': method, ...headers },
      { endStream: !hasBody },
    );
    const head = new Promise<OpenResponse>((resolve, reject) => {
      outgoing.on('response', (_headers, _flags, raw) =>
        resolve(openResponse(Number(raw[1]), raw, outgoing, () => !outgoing.rstCode)),
      );
      outgoing.on('error', reject).on('close', () => reject(new Error('closed with no reply')));
    });
    return { outgoing, head, leave: () => setImmediate(() => outgoing.destroy()) };
  }

  /** `leave` abandons the request, as a client that gives up does. */
  function start(path: string, { method = 'GET', headers = {}, body }: Ask = {}) {
    const isStream = body instanceof Readable;
    const all = {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body !== undefined && !isStream && { 'content-length': Buffer.byteLength(body) }),
      ...headers,
    };
    const begin = protocol === 'h2' ? startHttp2 : startHttp1;
    const { outgoing, head, leave } = begin(path, method, all, body !== undefined);
    outgoing.on('error', () => {});
    head.catch(() => {});
    if (isStream) body.pipe(outgoing);
    else if (!outgoing.writableEnded) outgoing.end(body);
    return { head, leave, outgoing };
  }

  return {
    start,
    /** Resolves at the response's headers. */
    open: (path: string, ask?: Ask) => start(path, ask).head,
    /** Resolves at the response's end. */
    async send(path: string, ask?: Ask) {
      const response = await start(path, ask).head;
      const bytes = await response.bytes();
      return {
        ...response,
        bytes,
        text: bytes.toString(),
        json: () => JSON.parse(bytes.toString()),
      };
    },
    close() {
      agent.destroy();
      // Node can corrupt its heap if this runs inside an HTTP/2 callback, as code after `await` does.
      const last = session;
      setImmediate(() => last?.destroy());
    },
  };
}

export type Client = ReturnType<typeof createClient>;

function openResponse(status: number, raw: string[], body: Readable, isWhole): OpenResponse {
  const record = headerRecord(raw);
  const lines = (name: string) => [record[name] ?? []].flat();
  body.on('error', () => {});
  return {
    status,
    lines,
    header: (name) => lines(name)[0],
    body,
    bytes: () =>
      new Promise((resolve, reject) => {
        const chunks: Buffer[] = [];
        const settle = () =>
          isWhole() ? resolve(Buffer.concat(chunks)) : reject(new Error('the reply was cut'));
        if (body.destroyed) return settle();
        body
          .on('data', (chunk) => chunks.push(chunk))
          .on('end', settle)
          .on('close', settle)
          .resume();
      }),
  };
}
