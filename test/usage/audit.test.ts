import fc from 'fast-check';
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { usageInAuditLogs } from '../../src/usage/audit/audit-log.ts';
import { readPolicy } from '../support/read-policy.ts';

const START_MS = Date.UTC(2030, 0, 1);
const stamp = (ms: number) => new Date(START_MS + ms).toISOString().replace('Z', '000Z');
const account = (namespace: string) => `system:serviceaccount:${namespace}:app`;

const event = (namespace: string, verb: string, atMs = 0, tookMs = 2, more = {}) => ({
  ...{ kind: 'Event', apiVersion: 'audit.k8s.io/v1', stage: 'ResponseComplete', verb },
  requestURI: `/api/v1/namespaces/${namespace}/pods${{ get: '/a', watch: '?watch=1' }[verb] ?? ''}`,
  user: { username: account(namespace), groups: ['system:authenticated'] },
  userAgent: 'app/1 {"ü"} \\',
  responseStatus: { metadata: {}, code: 200 },
  requestReceivedTimestamp: stamp(atMs),
  stageTimestamp: stamp(atMs + tookMs),
  ...more,
});
const EVENTS = [event('a', 'get'), event('a', 'list', 1000, 50), event('b', 'create', 2000)];
const TEXTS = EVENTS.map((each) => JSON.stringify(each));
const lines = (values) =>
  values.map((value) => `${typeof value === 'string' ? value : JSON.stringify(value)}\n`).join('');
const pretty = (value) => JSON.stringify(value, undefined, 2);

function read(content, { chunkBytes = 65_536, ...options } = {}) {
  const bytes = Buffer.from(content);
  async function* open() {
    for (let at = 0; at < bytes.length; at += chunkBytes) yield bytes.subarray(at, at + chunkBytes);
  }
  return usageInAuditLogs([{ name: 'log', open }], { span: [-Infinity, Infinity], ...options });
}
const countsOf = ({ tenants }) =>
  Object.fromEntries(tenants.map(({ tenant, requests }) => [tenant, requests]));
const skippedOf = ({ skipped }) =>
  skipped.map(({ reason, count, firstAt }) => `${count} ${reason} @${firstAt}`);

const aks = TEXTS.map((log) => ({ category: 'kube-audit', properties: { log, stream: 'stdout' } }));
const LAYOUTS = {
  native: lines(TEXTS),
  'saved on Windows': `\ufeff${TEXTS.join('\r\n\r\n')}`,
  'through jq': EVENTS.map(pretty).join('\n'),
  'an EventList': JSON.stringify({ kind: 'EventList', metadata: {}, items: EVENTS }),
  'an array': pretty(EVENTS),
  'EKS by Firehose': TEXTS.map((message) =>
    JSON.stringify({ messageType: 'DATA_MESSAGE', logEvents: [{ timestamp: 1, message }] }),
  ).join(''),
  'EKS by the CLI': pretty({
    events: TEXTS.map((message) => ({ timestamp: 1, message })),
    searchedLogStreams: [],
    nextToken: 'a',
  }),
  'EKS by S3': Buffer.concat(TEXTS.map((text) => gzipSync(`2030-01-01T00:00:00.000Z ${text}\n`))),
  'EKS by Logs Insights': pretty(
    EVENTS.map((each) => ({ '@timestamp': '2030-01-01', '@message': each })),
  ),
  AKS: lines(aks),
  'AKS by Event Hubs': lines([{ records: aks }]),
};

for (const [name, content] of Object.entries(LAYOUTS)) {
  it(`reads a log as ${name} has it, however it is cut into chunks`, async () => {
    const native = await read(LAYOUTS.native);
    assert.deepEqual([countsOf(native), native.skipped], [{ a: 2, b: 1 }, []]);
    const isSame = async (chunkBytes) =>
      assert.deepEqual(await read(content, { chunkBytes }), native);
    await isSame(65_536);
    await fc.assert(fc.asyncProperty(fc.integer({ min: 1, max: 700 }), isSame), {
      seed: 14,
      numRuns: 8,
    });
  });
}

it("reads GKE's entries, which have no durations or groups", async () => {
  const entry = (principalEmail, methodName, resourceName, more = {}) => ({
    protoPayload: {
      serviceName: 'k8s.io',
      methodName,
      resourceName,
      authenticationInfo: { principalEmail },
      requestMetadata: { callerSuppliedUserAgent: 'tool' },
      ...more,
    },
    timestamp: stamp(0),
  });
  const report = await read(
    pretty([
      entry(account('a'), 'io.k8s.core.v1.pods.list', 'core/v1/namespaces/a/pods'),
      entry(
        account('b'),
        'io.k8s.apps.v1.deployments.create',
        'apps/v1/namespaces/b/deployments/web',
      ),
      entry(
        account('b'),
        'io.k8s.apps.v1.deployments.create',
        'apps/v1/namespaces/b/deployments/web',
        { status: { code: 8 } },
      ),
      entry('system:node:n', 'io.k8s.get', 'readyz'),
      entry('ann', 'google.container.v1.ClusterManager.GetCluster', 'projects/p', {
        serviceName: 'container.googleapis.com',
      }),
    ]),
  );
  assert.deepEqual(
    report.tenants.map(({ tenant, requests, refused, requestKinds }) => [
      tenant,
      requests,
      refused,
      requestKinds[0].kind,
    ]),
    [
      ['a', 1, 0, 'list pods'],
      ['b', 1, 1, 'create deployments.apps'],
      ['system', 1, 0, 'get /readyz'],
    ],
  );
  assert.match(report.notes[0], /no durations/);
  assert.match(skippedOf(report).join(), /^1 an entry of another Google service/);
});

it('counts a request once, and a watch when it starts', async () => {
  const at = (stage, verb) => event('a', verb, 0, 2, { stage });
  const report = await read(
    lines([
      at('RequestReceived', 'get'),
      at('ResponseComplete', 'get'),
      at('ResponseStarted', 'watch'),
      event('a', 'watch', 0, 600_000),
    ]),
  );
  assert.deepEqual(countsOf(report), { a: 2 });
  assert.ok(report.workSeconds < 1);
  assert.deepEqual(skippedOf(report), ['2 another stage of a request that is counted once @log:1']);
});

it('counts and explains what it cannot use, and loses nothing beside it', async () => {
  const cut = TEXTS[0].slice(0, 90);
  const report = await read(
    lines([
      TEXTS[0],
      cut,
      TEXTS[1],
      `${cut}[Truncated...]`,
      'I0101 00:00:00 a log line',
      { level: 'info' },
      '{"a":,}',
      { ...EVENTS[0], requestReceivedTimestamp: 'soon' },
      TEXTS[2],
    ]) + cut,
  );
  assert.deepEqual(countsOf(report), { a: 2, b: 1 });
  assert.deepEqual(skippedOf(report), [
    '3 cut short @log:2',
    '1 plain text @log:5',
    '1 JSON, but no audit event @log:6',
    '1 not valid JSON @log:7',
    '1 no time @log:8',
  ]);
  const damaged = await read(
    Buffer.concat([gzipSync(LAYOUTS.native), gzipSync(LAYOUTS.native).subarray(0, 30)]),
  );
  assert.deepEqual(countsOf(damaged), { a: 2, b: 1 });
  assert.match(skippedOf(damaged).join(), /gzip file that is damaged/);
  const huge = await read(`{"a":"${'x'.repeat(17 * 2 ** 20)}"}\n${LAYOUTS.native}`);
  assert.deepEqual(
    [countsOf(huge), skippedOf(huge)],
    [{ a: 2, b: 1 }, ['1 longer than 16 MiB @log:1']],
  );
});

it('says what a file with no event seems to be', async () => {
  for (const [content, seeming] of [
    ['', /empty/],
    ['apiVersion: audit.k8s.io/v1\nkind: Policy\n', /audit policy/],
    [Buffer.from(`\ufeff${TEXTS[0]}`, 'utf16le'), /UTF-16/],
    ['time,user\n1,ann\n', /CSV/],
    ['I0101 00:00:00.1 1 server.go:1] started\n', /component's own log/],
    [pretty({ items: [{ kind: 'Event', involvedObject: {} }] }), /kubectl get events/],
    ['PK\x03\x04', /zip/],
  ]) {
    await assert.rejects(read(content), { message: seeming });
  }
  await assert.rejects(read(LAYOUTS.native, { span: [0, 1] }), /no request between/);
});

it('goes by a policy, and says when that needs labels', async () => {
  const { policy } = readPolicy(
    '{version: 1, tenants: [{name: x, namespaces: [a]}], discover: [{namespaceLabel: team}]}',
  );
  const blind = await read(LAYOUTS.native, { policy });
  assert.deepEqual(countsOf(blind), { x: 2, default: 1 });
  assert.match(blind.notes.join(), /--cluster/);
  assert.deepEqual(
    countsOf(
      await read(LAYOUTS.native, { policy, labelsByNamespace: new Map([['b', { team: 'y' }]]) }),
    ),
    { x: 2, y: 1 },
  );
});

it('does not blame the victim of an overload for its slow requests, and shows the gaps', async () => {
  const calm = Array.from({ length: 200 }, (_, i) => event('victim', 'get', 50 * i, 2));
  // 100 LISTs of 50 ms are in flight at once, so each takes 5 s, and so does a GET.
  const flood = Array.from({ length: 400 }, (_, i) => [
    event('noisy', 'list', 10_000 + 50 * i, 5000),
    event('victim', 'get', 10_000 + 50 * i, 5000),
  ]).flat();
  const report = await read(lines([...calm, ...flood, event('victim', 'get', 3_600_000)]));
  const [noisy, victim] = report.tenants;
  assert.ok(
    Math.abs(victim.workSeconds / victim.requests - 0.002) < 0.0005,
    JSON.stringify(victim),
  );
  assert.ok(noisy.workSeconds / 400 > 0.2 && noisy.workSeconds / 400 < 0.8, JSON.stringify(noisy));
  assert.deepEqual(
    report.timeline.map(({ reason, tenant }) => [reason, tenant]),
    [['Overload', 'noisy']],
  );
  assert.deepEqual(
    report.gaps.map(({ since, until }) => [since.slice(11, 16), until.slice(11, 16)]),
    [['00:01', '01:00']],
  );
});

it('charges nothing for the wait of a 429', async () => {
  const waited = { responseStatus: { code: 429 } };
  const events = Array.from({ length: 20 }, (_, at) => [
    event('victim', 'get', at * 100, 15_000, waited),
    event('other', 'get', at * 100, 1, { responseStatus: { code: 404 } }),
  ]);
  const { tenants } = await read(lines(events.flat()));
  const workMs = tenants.map(({ tenant, workSeconds }) => [tenant, Math.round(1000 * workSeconds)]);
  assert.deepEqual(Object.fromEntries(workMs), { victim: 0, other: 20 });
});

it('sees no overload in a server that is slow when idle', async () => {
  const probes = Array.from({ length: 200 }, (_, at) =>
    event('a', 'get', at * 10, 1, { requestURI: '/readyz' }),
  );
  const gets = Array.from({ length: 600 }, (_, at) => event('b', 'get', 3000 + at * 100, 50));
  assert.deepEqual((await read(lines([...probes, ...gets]))).timeline, []);
});

it('counts a watch once though it ends in the next file', async () => {
  const inputs = [{ stage: 'ResponseStarted' }, {}].map((stage) => ({
    name: 'log',
    async *open() {
      yield Buffer.from(lines([event('a', 'watch', 0, 2, stage)]));
    },
  }));
  assert.deepEqual(countsOf(await usageInAuditLogs(inputs, { span: [0, Infinity] })), { a: 1 });
});
