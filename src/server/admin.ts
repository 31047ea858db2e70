import { createServer, type Server, type ServerResponse } from 'node:http';
import type { Registry } from 'prom-client';
import { scrape } from '../telemetry/scrape.ts';

const MAX_CONNECTIONS = 256;
const TIMEOUT_MS = 10_000;

/** The plain HTTP port. `whyUnready` gives undefined when the proxy is ready. */
export function createAdminServer(metrics: Registry, whyUnready: () => string | undefined): Server {
  const timeouts = { headersTimeout: TIMEOUT_MS, requestTimeout: TIMEOUT_MS };
  const server = createServer(timeouts, (request, response) => {
    const path = request.url?.split('?')[0];
    if (path === '/healthz') {
      answer(response, 200, 'ok');
      return;
    }
    if (path === '/readyz') {
      const reason = whyUnready();
      answer(response, reason === undefined ? 200 : 503, reason ?? 'ok');
      return;
    }
    if (path !== '/metrics') {
      answer(response, 404, 'Try /metrics, /healthz or /readyz.');
      return;
    }
    scrape(metrics).then(
      (parts) => {
        response.writeHead(200, { 'Content-Type': metrics.contentType });
        response.end(Buffer.concat(parts));
      },
      (error: unknown) => answer(response, 500, String(error)),
    );
  });
  server.maxConnections = MAX_CONNECTIONS;
  return server;
}

function answer(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}
