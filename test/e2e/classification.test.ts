import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { after, before, test } from 'node:test';
import fc from 'fast-check';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';

const PATHS = [
  '/',
  '/version',
  '/api',
  '/api/v1/',
  '/apis/apps/v1',
  '/debug/pprof/',
  '/debug/pprof',
  '/API/v1/pods',
  '/apis/apps/v1/namespaces/a/deployments/d/scale',
  '/apis/apps/v1/watch/deployments',
  '//api/v1/pods',
  '/api//pods',
  '/%61pi/v1/pods',
  '/x/../api/v1/pods',
  '/api%2Fv1%2Fpods',
  ...[
    'pods',
    'pods/',
    'pods//',
    'nodes/n/proxy/metrics',
    'namespaces',
    'namespaces/a',
    'namespaces/a/status',
    'namespaces/a/finalize',
    'namespaces/status/pods',
    'namespaces//pods',
    'namespaces/a%2Fpods/',
    'namespaces/a%252Fpods',
    'namespaces/a/../b/pods',
    'namespaces/a/pods/.',
    'namespaces/a/pods/%2e%2e',
    'namespaces/a/pods/p',
    'namespaces/a/pods/p/log',
    'namespaces/a/pods/p/exec',
    'namespaces/a/pods/p/attach',
    'namespaces/a/pods/p/portforward',
    'namespaces/a/pods/p/Log',
    'namespaces/a/pods//log',
    'namespaces/a/pods/log',
    'namespaces/a/pods/p/status/log',
    'namespaces/a/pods\\p',
    'namespaces/a/pods#/p',
    'namespaces/a/pods%3Fwatch=1',
    'namespaces/a/pods/a+b',
    'namespaces/caf%C3%A9/pods',
    'namespaces/caf\xc3\xa9/pods',
    'watch/namespaces/a/pods/p',
    'watch/namespaces/a/pods/p/log',
    'watch/watch',
    'proxy/namespaces/a/pods/p/log',
  ].map((rest) => `/api/v1/${rest}`),
];
const QUERIES = [
  'watch',
  'watch=',
  'watch=1',
  'watch=0',
  'watch=FALSE',
  'watch=f',
  'watch=no',
  'watch=00',
  'watch=+0',
  'watch=fal%C5%BFe',
  'watch=0&watch=1',
  'Watch=1',
  'w%61tch=1',
  'watch=1;x',
  'x;watch=1',
  'watch=1%zz',
  'watch=0%',
  'x=#&watch=1',
  '?watch=1',
  'limit=1',
  'limit=1;',
  'limit=1%zz',
  'limit=x',
  'limit=',
  'limit=-1',
  'limit=%2B1',
  'limit=9223372036854775807',
  'limit=9223372036854775808',
  'timeoutSeconds=1.5',
  'labelSelector=a%3Db',
  ...[
    'metadata.name=one',
    'metadata.name%3D%3Done',
    'metadata.name!=one',
    'metadata.name===one',
    'metadata.name=',
    'metadata.name=..',
    'metadata.name=a/b',
    'metadata.name=a%25',
    'metadata.name=b,metadata.name=a',
    'metadata.name=b,metadata.name==a',
    'metadata.name=a\\,b',
    'metadata.name=a\\b',
    'metadata.name=a\\',
    'metadata.name=one,broken',
    ',metadata.name=one,',
    '+metadata.name=one',
    'metadata.name=one;',
    'metadata.namespace=a',
  ].map((selector) => `fieldSelector=${selector}`),
];
const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];

let sandbox;
let agent;
before(async () => {
  sandbox = await startSandbox({ audit: true, users: [{ name: 'nobody' }] });
  agent = new Agent({ ca: sandbox.ca, keepAlive: true, maxSockets: 4 });
});
after(async () => {
  agent?.destroy();
  await sandbox?.stop();
});

/** Sends the target's bytes as they are, straight to the server. */
function send(user, method, path, auditId = randomUUID()) {
  const headers = { authorization: `Bearer ${sandbox.tokenOf(user)}`, 'audit-id': auditId };
  return new Promise((resolve, reject) =>
    request(sandbox.url, { agent, method, path, headers }, resolve).on('error', reject).end(),
  );
}

function auditEvents() {
  // The last line may be half written.
  const lines = readFileSync(sandbox.auditLogPath, 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}

test("requests are classified as in the server's audit log", async () => {
  const segment = fc.constantFrom(
    'namespaces',
    'watch',
    'proxy',
    'status',
    'finalize',
    'pods',
    'log',
    'a',
    '',
    '..',
    '%2F',
  );
  const generated = fc.tuple(
    fc.constantFrom('GET', 'GET', 'GET', ...METHODS),
    fc.constantFrom('/api/v1/', '/apis/g/v1/'),
    fc.array(segment, { maxLength: 7 }),
    fc.array(fc.constantFrom(...QUERIES), { maxLength: 3 }),
  );
  const pair = fc.tuple(fc.constantFrom(...QUERIES), fc.constantFrom(...QUERIES));
  const cases = [
    ...PATHS.flatMap((path) => METHODS.map((method) => [method, path])),
    ...PATHS.map((path) => ['GET', `${path}?watch=1&fieldSelector=metadata.name=x`]),
    ...QUERIES.map((query) => ['GET', `/api/v1/pods?${query}`]),
    ...fc
      .sample(pair, { seed: 1, numRuns: 300 })
      .map((two) => ['GET', `/api/v1/pods?${two.join('&')}`]),
    ...fc
      .sample(generated, { seed: 1, numRuns: 500 })
      .map(([method, prefix, segments, query]) => [
        method,
        `${prefix}${segments.join('/')}?${query.join('&')}`,
      ]),
  ];

  const audited = [];
  for (const [method, target] of cases) {
    const auditId = randomUUID();
    const response = await send('nobody', method, target, auditId);
    await text(response);
    // A bare `watch` or `proxy` fails before it is audited.
    if (response.statusCode === 500) assert.equal(parseRequest(method, target).lifetime, 'short');
    else audited.push({ method, target, auditId });
  }
  assert.ok(audited.length > cases.length * 0.9);

  const lastId = audited.at(-1).auditId;
  const isLast = ({ auditID, stage }) => auditID === lastId && stage === 'ResponseComplete';
  await waitUntil('the audit log', () => auditEvents().some(isLast));
  const events = auditEvents();
  for (const { method, target, auditId } of audited) {
    const stages = events.filter((event) => event.auditID === auditId);
    const { verb = '', objectRef } = stages[0];
    const {
      apiGroup = '',
      namespace = '',
      resource = '',
      subresource = '',
      name = '',
    } = objectRef ?? {};
    const ours = parseRequest(method, target);
    const theirs = {
      isResourceRequest: objectRef !== undefined,
      verb,
      apiGroup,
      namespace,
      resource,
      subresource,
      name,
    };
    assert.deepEqual({ ...ours, target }, { ...ours, ...theirs, target });
    // The server logs this stage for long-running requests only.
    const isLongRunning = stages.some(({ stage }) => stage === 'ResponseStarted');
    assert.equal(ours.lifetime !== 'short', isLongRunning, `${method} ${target}`);
  }
});

test('whenever the server sends a whole list, the request looked like one', async () => {
  for (const name of ['one', 'two', 'three']) {
    await sandbox.request('POST', '/api/v1/namespaces/default/secrets', { metadata: { name } });
  }
  const base = '/api/v1/namespaces/default/secrets';
  const targets = [
    ...QUERIES.map((query) => `${base}?${query}`),
    ...['/', '//', '/.', '/x/..', '%2F', '//log', '/%2F', '#/one', '%3Fwatch=1'].map(
      (tail) => base + tail,
    ),
  ];
  let wholeLists = 0;
  for (const target of targets) {
    const { verb, name, lifetime, listOptions } = parseRequest('GET', target);
    const response = await send('admin', 'GET', target);
    let body = '';
    for await (const chunk of response) {
      body += chunk;
      if (body.startsWith('{"type":')) break;
    }
    if (response.statusCode !== 200) continue;
    assert.equal(lifetime, body.startsWith('{"type":') ? 'watch' : 'short', target);
    if (lifetime === 'watch' || JSON.parse(body).items.length < 3) continue;
    wholeLists++;
    assert.deepEqual([verb, name], ['list', ''], target);
    assert.ok(listOptions.limit === 0 || listOptions.limit >= 3, target);
  }
  assert.ok(wholeLists >= 15);
});
