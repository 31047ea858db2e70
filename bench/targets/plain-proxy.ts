// The yardstick: `http-proxy` with keep-alive and TLS on both sides, and no queue. It runs as a
// process of its own, is sent its settings, and answers with a port for each protocol.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createSecureServer } from 'node:http2';
import { Agent, createServer } from 'node:https';
import type { AddressInfo, Server } from 'node:net';
import { createSecureContext } from 'node:tls';
import httpProxy from 'http-proxy';
import type { Route } from '../load/plan.ts';
import type { Protocol } from '../scenario/scenario.ts';

export interface PlainProxySettings {
  readonly upstream: Route;
  readonly cert: string;
  readonly key: string;
}

export type PlainProxyPorts = Record<Protocol, number>;

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

process.once('message', ({ upstream, cert, key }: PlainProxySettings) => {
  const { ca, ...verification } = upstream.tls;
  const secureContext = createSecureContext({ ca });
  const proxy = httpProxy.createProxyServer({
    target: upstream.origin + upstream.pathPrefix,
    agent: new Agent({ keepAlive: true, maxFreeSockets: 10_000, secureContext, ...verification }),
    changeOrigin: true,
  });
  // The library would leave the server working for a client that has gone.
  proxy.on('proxyReq', (outgoing, _request, response) => {
    response.once('close', () => outgoing.destroy());
  });
  // It would also hold back the headers of an informer's watch until the first event.
  proxy.on('proxyRes', (_response, request, response) => {
    if (request.url?.endsWith('watch=true')) process.nextTick(() => response.flushHeaders());
  });
  const relay = (request: IncomingMessage, response: ServerResponse): void =>
    proxy.web(request, response, {}, () => response.destroy());

  // The library knows only HTTP/1.1, whose headers differ a little from those of HTTP/2.
  const http2 = createSecureServer({ cert, key, maxSessionMemory: 1000 }, (request, response) => {
    const headers = Object.entries(request.headers).filter(([name]) => !name.startsWith(':'));
    Object.defineProperty(request, 'headers', { value: Object.fromEntries(headers) });
    relay(request as unknown as IncomingMessage, response as unknown as ServerResponse);
  });
  proxy.on('proxyRes', (received, request) => {
    if (request.httpVersionMajor !== 2) return;
    delete received.headers['transfer-encoding'];
    received.statusMessage = '';
  });

  const http1 = createServer({ cert, key, keepAliveTimeout: 90_000 }, relay);
  void Promise.all([listen(http1), listen(http2)]).then(([first, second]) =>
    process.send?.({ http1: first, http2: second } satisfies PlainProxyPorts),
  );
});
process.on('disconnect', () => process.exit());
