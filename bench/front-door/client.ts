import { connect, type ClientHttp2Session, type ClientHttp2Stream } from 'node:http2';
import { gunzipSync } from 'node:zlib';
import { ignore } from '../../src/util/errors.ts';
import type { KeyPair } from '../../src/util/pem.ts';

const TIMEOUT_MS = 60_000;
const PATCH_TYPE = 'application/merge-patch+json';

export interface Answer {
  /** 0 if there was none. */
  readonly status: number;
  readonly tenant: unknown;
  text(): string;
}

/** One HTTP/2 connection, opened again when it is lost, as client-go does. */
export class Client {
  private session: ClientHttp2Session | undefined;

  constructor(
    private readonly url: string,
    private readonly tls: { readonly ca: string } & Partial<KeyPair>,
    private readonly headers: Readonly<Record<string, string | string[]>> = {},
  ) {}

  open(method: string, path: string): ClientHttp2Stream {
    if (!this.session || this.session.destroyed || this.session.closed)
      this.session = connect(this.url, {
        ...this.tls,
        servername: 'kubernetes',
        maxSessionMemory: 1000,
      }).on('error', ignore);
    const type = method === 'PATCH' ? PATCH_TYPE : 'application/json';
    const headers = {
      ':method': method,
      ':path': path,
      'content-type': type,
      'accept-encoding': 'gzip',
    };
    return this.session
      .request({ ...headers, ...this.headers }, { endStream: method === 'GET' })
      .on('error', ignore);
  }

  send(method: string, path: string, body?: object): Promise<Answer> {
    const chunks: Buffer[] = [];
    let head: Record<string, unknown> = {};
    const text = (): string =>
      (head['content-encoding']
        ? gunzipSync(Buffer.concat(chunks))
        : Buffer.concat(chunks)
      ).toString();
    return new Promise((resolve) => {
      const stream = this.open(method, path);
      stream.setTimeout(TIMEOUT_MS, () => stream.close());
      stream
        .on('response', (headers) => (head = headers))
        .on('data', (chunk: Buffer) => chunks.push(chunk))
        .on('close', () =>
          resolve({
            status: Number(head[':status'] ?? 0),
            tenant: head['x-evenkeel-tenant'],
            text,
          }),
        )
        .end(body && JSON.stringify(body));
    });
  }

  /** Throws unless it succeeds. */
  async call<T>(method: string, path: string, body?: object): Promise<T> {
    const answer = await this.send(method, path, body);
    if (answer.status >= 200 && answer.status < 300) return JSON.parse(answer.text()) as T;
    throw new Error(`${method} ${path} got ${answer.status}: ${answer.text().slice(0, 300)}`);
  }

  close(): void {
    this.session?.destroy();
  }
}
