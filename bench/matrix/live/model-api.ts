import { randomBytes } from 'node:crypto';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import { gzipSync } from 'node:zlib';
import { PROBE_EFFORT, type ModelServer } from '../../simulator/model/model-server.ts';
import { serviceAccount } from '../../simulator/simulate-scenario.ts';
import { POLICY } from '../workload.ts';
import { holderOf, WARM_UP_RESOURCE, WORK_HEADER, type WireWork } from './wire.ts';

/** Long enough for a wave of requests to overlap, so that the proxy opens a connection for each. */
const WARM_UP_HOLD_MS = 100;
const JSON_TYPE = { 'content-type': 'application/json' };
const NAMESPACES = ['default', ...POLICY.tenants.flatMap(({ namespaces }) => namespaces)];

/** Members of gzip may follow each other, so any number of them is a valid body. */
const GZIP_MEMBER = gzipSync(randomBytes(500));
const GZIP_BLOCK = Buffer.concat(new Array<Buffer>(2048).fill(GZIP_MEMBER));

/** Answers the clients from the model, and the proxy with as much of Kubernetes as it needs. */
export function answer(
  server: ModelServer,
  request: Http2ServerRequest,
  body: string,
  response: Http2ServerResponse,
): void {
  const { pathname, searchParams } = new URL(request.url, 'https://model');
  const isWatch = searchParams.has('watch');
  const json = (status: number, object: object): void =>
    void response.writeHead(status, JSON_TYPE).end(JSON.stringify(object));
  const header = request.headers[WORK_HEADER];

  if (typeof header === 'string') {
    const work = JSON.parse(header) as WireWork;
    if (pathname.includes(`/${WARM_UP_RESOURCE}`)) {
      setTimeout(() => received(response, work, false), WARM_UP_HOLD_MS);
    } else {
      const effort = { ...work, isWrite: request.method === 'PUT' };
      server.serve(effort, () => received(response, work, isWatch));
    }
  } else if (pathname === '/api/v1/namespaces/default') {
    const isCached = searchParams.get('resourceVersion') === '0';
    const effort = isCached ? { ...PROBE_EFFORT, etcdMs: 0 } : PROBE_EFFORT;
    server.serveExempt(effort, () => json(200, namespaceOf('default')));
  } else if (pathname === '/api/v1/namespaces' && isWatch) {
    response.writeHead(200, JSON_TYPE).write('\n');
    setTimeout(() => response.end(), 1000 * Number(searchParams.get('timeoutSeconds')));
  } else if (pathname === '/api/v1/namespaces') {
    json(200, { metadata: { resourceVersion: '1' }, items: NAMESPACES.map(namespaceOf) });
  } else if (pathname.endsWith('/selfsubjectreviews')) {
    const { namespace, name } = holderOf(request.headers.authorization?.split(' ')[1] ?? '');
    json(201, { status: { userInfo: serviceAccount(namespace, name) } });
  } else if (pathname.endsWith('subjectaccessreviews')) {
    json(201, { status: { allowed: true } });
  } else if (pathname === '/readyz') {
    response.end('ok');
  } else {
    json(404, { kind: 'Status', code: 404, message: 'the model has no such resource' });
  }
}

function namespaceOf(name: string): object {
  return { metadata: { name, uid: name, resourceVersion: '1' } };
}

function received(response: Http2ServerResponse, work: WireWork, staysOpen: boolean): void {
  if (!work.isCompressed) {
    // One line, which for a watch is one event.
    const line = `${'{}'.padEnd(work.wireBytes - 1)}\n`;
    response.writeHead(200, JSON_TYPE);
    if (staysOpen) response.write(line);
    else response.end(line);
    return;
  }
  response.writeHead(200, { ...JSON_TYPE, 'content-encoding': 'gzip' });
  let leftBytes = Math.ceil(work.wireBytes / GZIP_MEMBER.length) * GZIP_MEMBER.length;
  for (; leftBytes > GZIP_BLOCK.length; leftBytes -= GZIP_BLOCK.length) response.write(GZIP_BLOCK);
  response.end(GZIP_BLOCK.subarray(0, leftBytes));
}
