import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { isIP, type Socket } from 'node:net';
import { duplexPair, pipeline, type Duplex } from 'node:stream';
import { connect, createSecureContext, type ConnectionOptions, type TLSSocket } from 'node:tls';
import type { buildConnector } from 'undici';
import type { ServerAddress } from '../../kubeconfig/cluster.ts';
import { codeOf, messageOf } from '../../util/errors.ts';
import { hostOf } from '../../util/host.ts';
import type { KeyPair } from '../../util/pem.ts';
import { CERTIFICATE_ADVICE } from '../../util/x509.ts';

const CONNECT_MS = 10_000;
/** As in client-go. It finds a dead peer, and keeps a quiet connection in the tables of firewalls. */
const TCP_KEEP_ALIVE_MS = 15_000;
const PORT_BY_SCHEME: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

/** Opens every TLS connection to one server with one client certificate, directly or through a tunnel. */
export class Dialer {
  private readonly options: ConnectionOptions & { host: string; port: number };

  /** `sockets` holds each connection until it closes, whatever it has been upgraded to. */
  constructor(
    private readonly address: ServerAddress,
    certificate: KeyPair | undefined,
    private readonly sockets = new Set<TLSSocket>(),
  ) {
    const url = new URL(address.origin);
    const host = hostOf(url);
    const tls = { ...address.tls, ...certificate };
    const servername = tls.servername ?? (isIP(host) ? undefined : host);
    // Without a shared context, each connection would parse the certificates again.
    const secureContext = createSecureContext(tls);
    this.options = { ...tls, host, port: Number(url.port || 443), servername, secureContext };
  }

  get origin(): string {
    return this.address.origin;
  }

  dial(ALPNProtocols: string[], more?: object): TLSSocket {
    const { options, sockets } = this;
    const { proxyUrl } = this.address;
    const [near, far] = proxyUrl ? duplexPair() : [];
    const socket = connect({ ...options, ...more, ALPNProtocols, socket: near });
    socket.setNoDelay(true).setKeepAlive(true, TCP_KEEP_ALIVE_MS);
    if (proxyUrl && far) void tunnel(proxyUrl, options, far, socket);
    const late = (): Error =>
      Object.assign(new Error('connecting timed out'), { code: 'ETIMEDOUT' });
    const deadline = setTimeout(() => socket.destroy(late()), CONNECT_MS).unref();
    sockets.add(socket);
    return socket
      .on('secureConnect', () => clearTimeout(deadline))
      .on('session', (session: Buffer) => (options.session = session))
      .on('error', addCertificateAdvice)
      .on('close', () => {
        clearTimeout(deadline);
        sockets.delete(socket);
      });
  }

  /** The same, in the form that undici takes. */
  readonly connector: buildConnector.connector = (_options, done) => {
    const socket = this.dial(['http/1.1']);
    once(socket, 'secureConnect').then(
      () => done(null, socket),
      (error: unknown) => done(error as Error, null),
    );
  };
}

function addCertificateAdvice(error: Error): void {
  const advice = CERTIFICATE_ADVICE[codeOf(error)];
  if (advice) error.message += `: ${advice}`;
}

interface Target {
  readonly host: string;
  readonly port: number;
}

/** Carries what TLS writes to `bytes` through the forward proxy. */
async function tunnel(proxy: URL, target: Target, bytes: Duplex, tls: TLSSocket): Promise<void> {
  try {
    const open = proxy.protocol in PORT_BY_SCHEME ? throughHttp : throughSocks;
    const tcp = await open(proxy, target);
    tcp.setNoDelay(true).setKeepAlive(true, TCP_KEEP_ALIVE_MS).setTimeout(0);
    pipeline(bytes, tcp, bytes, (error) => error && tls.destroy(error));
    if (tls.destroyed) tcp.destroy();
    else tls.on('close', () => tcp.destroy());
  } catch (error) {
    // Only the host: the URL may hold a password.
    tls.destroy(new Error(`no tunnel through ${proxy.host}: ${messageOf(error)}`));
  }
}

async function throughHttp(proxy: URL, { host, port }: Target): Promise<Socket> {
  const path = `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
  const login = Buffer.from(loginOf(proxy).join(':')).toString('base64');
  const request = (proxy.protocol === 'https:' ? httpsRequest : httpRequest)({
    host: hostOf(proxy),
    port: proxy.port || PORT_BY_SCHEME[proxy.protocol],
    // Node would verify the forward proxy by the name in `Host`, which is the API server's.
    servername: isIP(hostOf(proxy)) ? '' : proxy.hostname,
    method: 'CONNECT',
    path,
    headers: { host: path, ...(proxy.username && { 'proxy-authorization': `Basic ${login}` }) },
    agent: false,
    timeout: CONNECT_MS,
  });
  request.on('timeout', () => request.destroy(new Error('it gave no answer'))).end();
  const [response, tcp] = (await once(request, 'connect')) as [IncomingMessage, Socket];
  if (response.statusCode === 200) return tcp;
  tcp.destroy();
  throw new Error(`it answered ${response.statusCode}`);
}

async function throughSocks(proxy: URL, { host, port }: Target): Promise<Socket> {
  const { SocksClient } = await import('socks');
  const [userId, password] = loginOf(proxy);
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    proxy: {
      type: 5,
      host: hostOf(proxy),
      port: Number(proxy.port || SOCKS_PORT),
      userId,
      password,
    },
    destination: { host, port },
    timeout: CONNECT_MS,
  });
  return socket;
}

function loginOf({ username, password }: URL): string[] {
  return [username, password].map(decodeURIComponent);
}
