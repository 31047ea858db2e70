import { createServer, type Server, type ServerResponse } from 'node:http';
import { Registry } from 'prom-client';

const MAX_CONNECTIONS = 256;
const TIMEOUT_MS = 10_000;

/** The plain HTTP port. `whyUnready` gives undefined when the proxy is ready. */
export function createAdminServer(
  scrape: () => Promise<Buffer>,
  whyUnready: () => string | undefined,
): Server {
  const timeouts = { headersTimeout: TIMEOUT_MS, requestTimeout: TIMEOUT_MS };
  const server = createServer(timeouts, (request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/metrics') {
      const headers = { 'Content-Type': Registry.PROMETHEUS_CONTENT_TYPE };
      scrape().then(
        (text) => response.writeHead(200, headers).end(text),
        (error: unknown) => answer(response, 500, String(error)),
      );
    } else if (path === '/healthz' || path === '/readyz') {
      const reason = path === '/readyz' ? whyUnready() : undefined;
      answer(response, reason === undefined ? 200 : 503, reason ?? 'ok');
    } else answer(response, 404, 'Try /metrics, /healthz or /readyz.');
  });
  server.maxConnections = MAX_CONNECTIONS;
  return server;
}

function answer(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}
