import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import { connect } from 'node:tls';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Admission } from '../../src/admission/admission.ts';
import { Brakes } from '../../src/admission/brakes/brakes.ts';
import { shutDown } from '../../src/app/shutdown.ts';
import { headerRecord } from '../../src/http/headers.ts';
import { LIMITS, type Limits } from '../../src/http/limits.ts';
import { ErrorResponder } from '../../src/proxy/error-responder.ts';
import { Proxy } from '../../src/proxy/handle-request.ts';
import { Recorder } from '../../src/proxy/recorder.ts';
import { RequestContext } from '../../src/proxy/request-context.ts';
import { listen } from '../../src/server/listen.ts';
import { Listener } from '../../src/server/listener.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { Activity } from '../../src/telemetry/activity/activity.ts';
import { scrape } from '../../src/telemetry/metrics.ts';
import { TenantMetrics } from '../../src/telemetry/tenant-metrics.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { ServerSet } from '../../src/upstream/servers/server-set.ts';
import { createClient, type Protocol } from './clients/client.ts';
import { sumOfSeries } from './proxy.ts';
import { readPolicy } from './read-policy.ts';
import { recordingLog } from './scratch.ts';

export const POD = '/api/v1/namespaces/n/pods/p';
export const PODS = '/api/v1/namespaces/n/pods';
export const WATCH = `${PODS}?watch=1`;

const LOOPBACK = { host: '127.0.0.1', port: 0 };
const authority = await createAuthority('test');
const pair = await issueCertificate(authority, {
  commonName: 'test',
  usage: 'server',
  hosts: ['127.0.0.1'],
});
const ca = authority.cert;

export const until = (what, check) => waitUntil(what, check, 15_000);

interface Options {
  limits?: Partial<Limits>;
  seats?: number;
  /** The server speaks only HTTP/1.1. */
  http1Only?: boolean;
  /** In place of the scripted server. */
  servers?: ServerSet;
}

/**
 * The listener, phases and relay in this process, in front of a server that does as the test says:
 * for faults that the real one cannot produce, and limits too long to wait for. A token is the
 * name of its user, and users `a` and `b` have a tenant each.
 */
export async function startScriptedProxy(t, script, options: Options = {}) {
  const seen = [];
  const sockets = new Set();
  const server = options.http1Only
    ? createServer(pair)
    : createSecureServer({ ...pair, allowHTTP1: true });
  Object.assign(server, { maxHeaderSize: 2 ** 20, maxHeadersCount: 0 });
  server.on('secureConnection', (socket) => sockets.add(socket));
  server.on('request', (request, response) => {
    const { method, url, rawHeaders, httpVersion } = request;
    const entry = {
      method,
      url,
      httpVersion,
      headers: headerRecord(rawHeaders),
      response,
      isClosed: false,
    };
    response.on('close', () => (entry.isClosed = true));
    seen.push(entry);
    script(request, response, seen.length);
  });
  const origin = `https://${await listen(server, LOOPBACK, '')}`;

  const limits = { ...LIMITS, ...options.limits };
  const { policy } = readPolicy(`
    version: 1
    seats: ${options.seats ?? 100}
    tenants:
      - {name: a, subjects: [{kind: User, name: a}]}
      - {name: b, subjects: [{kind: User, name: b}]}`);
  const tenancy = new Tenancy();
  tenancy.setPolicy(policy);
  const metrics = new TenantMetrics(tenancy);
  const admission = new Admission({ seats: policy.seats });
  const permits = recordPermits(admission);
  const servers =
    options.servers ??
    new ServerSet({ onCertificateChange() {} }, { origin, pathPrefix: '', tls: { ca } });
  const authenticator = {
    async authenticate({ rawHeaders }) {
      const username = headerRecord(rawHeaders).authorization?.slice('Bearer '.length);
      const groups = [username ? 'system:authenticated' : 'system:unauthenticated'];
      return { caller: { username: username ?? 'system:anonymous', uid: '', groups, extra: {} } };
    },
  };
  const { log, lines: logLines } = recordingLog();
  const parts = {
    ...{ authenticator, tenancy, admission, servers, limits, log },
    brakes: new Brakes(log),
    recorder: new Recorder(metrics, new Activity(admission), undefined),
    responder: new ErrorResponder(log),
  };
  const proxy = new Proxy(parts);
  const listener = new Listener(pair, limits, (exchange, client) =>
    proxy.handle(new RequestContext(exchange, client)),
  );
  const metricsText = async () => String(await scrape(metrics.registriesFor([])));
  const url = `https://${await listen(listener.server, LOOPBACK, '')}`;

  const stopServer = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  const closers = [];
  t.after(async () => {
    for (const close of closers) close();
    try {
      await until('every permit to settle', () => permits.every(({ outcome }) => outcome));
      await until('every exchange to close', () => listener.connections.openExchanges === 0);
    } finally {
      await shutDown(listener, proxy.forwarder, 0);
      servers.close();
      admission.stop();
      stopServer();
    }
  });

  return {
    url,
    ca,
    server,
    /** The requests that reached the server. */
    seen,
    /** Every connection that the proxy has opened to the server. */
    sockets,
    permits,
    parts,
    logLines,
    brakes: parts.brakes,
    /** These two are of tenant `a`. */
    counted: async (what) =>
      sumOfSeries(await metricsText(), `${what}_requests_total`, { tenant: 'a' }),
    async rejections() {
      const series = (await metricsText()).matchAll(
        /_rejected\w+\{tenant="a",reason="(.*)"\} (\d+)/g,
      );
      return Object.fromEntries([...series].map(([, reason, count]) => [reason, Number(count)]));
    },
    connections: listener.connections,
    stopServer,
    drain: (deadlineMs = 15_000, graceMs = 0) =>
      shutDown(listener, proxy.forwarder, deadlineMs, graceMs),
    client(protocol: Protocol, token = 'a', localAddress?: string) {
      const client = createClient(url, protocol, { ca, token, localAddress });
      closers.push(client.close);
      return client;
    },
    /** A TLS connection with no ALPN, which writes `text` and gathers all that comes back. */
    raw(text: string) {
      const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), ca });
      const raw = { socket, received: '' };
      socket
        .on('error', () => {})
        .on('data', (bytes) => (raw.received += bytes.toString('latin1')));
      socket.write(text, 'latin1');
      closers.push(() => socket.destroy());
      return raw;
    },
  };
}

/** Notes what each permit is told. */
function recordPermits(admission: Admission) {
  const records = [];
  const admit = admission.admit.bind(admission);
  admission.admit = (attributes, listener) => {
    const record = { attributes, carriedBytes: 0, isBlocked: false, outcome: undefined };
    records.push(record);
    const refused = (rejection) => ((record.outcome = 'refused'), listener.refused(rejection));
    const permit = admit(attributes, { ...listener, refused });
    const spy = (method, note) => {
      const original = permit[method].bind(permit);
      permit[method] = (value) => (note(value), original(value));
    };
    spy('carried', (bytes) => (record.carriedBytes += bytes));
    spy('readerBlocked', (isBlocked) => (record.isBlocked = isBlocked));
    spy('release', (outcome) => (record.outcome ??= outcome));
    return permit;
  };
  return records;
}

/** A script that answers with the request's body. */
export const echo = (request, response) => request.pipe(response);

/** Writes for as long as the reader takes it. */
export function pour(response) {
  const chunk = Buffer.alloc(64 * 1024, 'x');
  const fill = () => response.write(chunk, (error) => error || setImmediate(fill));
  fill();
}
