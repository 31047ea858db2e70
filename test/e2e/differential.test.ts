import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { after, before, it } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { serviceAccountToken } from '../support/clients/caller.ts';
import { createClient, PROTOCOLS } from '../support/clients/client.ts';
import { MAPS, oddRequests } from '../support/clients/odd-requests.ts';
import { startTestProxy } from '../support/proxy.ts';

const SEED = Number(process.env.EVENKEEL_TEST_SEED ?? 1);
const REQUESTS_PER_CLIENT = 40;
const COMPARED_HEADERS = [
  ...['content-type', 'content-encoding', 'cache-control', 'vary', 'etag'],
  ...['warning', 'location', 'allow', 'retry-after', 'x-content-type-options'],
];
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

const isOwnRejection = (response, code) =>
  response.status === code && response.user === undefined && !response.hasAuditId;

/** Every way in which the proxy may differ from the server. Any other fails the test. */
const MEANT_DIFFERENCES = [
  {
    reason: "Node's HTTP/1.1 parser refuses made-up methods, and bytes past ASCII in a target",
    explains: ({ protocol, request, proxied }) =>
      protocol === 'http/1.1' &&
      (request.method === 'BREW' || /[^!-~]/.test(request.target)) &&
      isOwnRejection(proxied, 400),
  },
  {
    reason: 'a malformed escape gets a Status, where Go sends plain text or resets the stream',
    explains: ({ request, direct, proxied }) =>
      /^[^?]*%zz/.test(request.target) &&
      [400, 'reset'].includes(direct.status) &&
      [400, 401, 403, 500].some((code) => isOwnRejection(proxied, code)),
  },
  {
    reason: "the proxy judges a certificate holder's --as itself, and always answers in JSON",
    explains: ({ request, credential, direct, proxied }) =>
      credential.startsWith('certificate') &&
      Object.keys(request.headers).some((name) => name.startsWith('impersonate-')) &&
      [403, 500].includes(direct.status) &&
      !direct.wasImpersonated &&
      isOwnRejection(proxied, direct.status),
  },
  {
    reason:
      'if the URL and the identity are both bad, the server names one and the proxy the other',
    mayBeAbsent: true,
    explains: ({ direct, proxied }) =>
      /RequestInfo|invalid timeout|^$/.test(direct.body) &&
      [400, 500].includes(direct.status) &&
      [401, 403, 500].some((code) => isOwnRejection(proxied, code)),
  },
  {
    reason: 'a chunked body arrives with its length, by which older servers word a bad media type',
    mayBeAbsent: true,
    explains: ({ request, direct, proxied }) =>
      request.isChunked &&
      [direct, proxied].every(({ status }) => status === 406 || status === 415) &&
      isDeepStrictEqual(direct.user, proxied.user),
  },
];

let sandbox, proxy, credentials;

async function create(path, name, fields = {}) {
  const { status, text } = await sandbox.request('POST', path, { metadata: { name }, ...fields });
  assert.equal(status, 201, text);
}

async function grant(name, rules, subjects) {
  await create(`${RBAC}/clusterroles`, name, { rules });
  await create(`${RBAC}/clusterrolebindings`, name, {
    roleRef: { kind: 'ClusterRole', name },
    subjects: subjects.map((group) => ({ kind: 'Group', name: group })),
  });
}

before(async () => {
  const users = [
    { name: 'alice', groups: ['staff'] },
    { name: 'olga@example.com', groups: ['staff', 'é'], token: 'o'.repeat(12_000) },
    { name: 'nobody' },
  ];
  sandbox = await startSandbox({ audit: true, users });
  await create('/api/v1/namespaces', 'shop');
  for (const [name, length] of [
    ['small', 10],
    ['large', 140_000],
  ]) {
    const metadata = { name, labels: { size: name } };
    await create(MAPS, name, { metadata, data: { text: 'x'.repeat(length) } });
  }
  const core = (resources, verbs, resourceNames?) => ({
    apiGroups: ['', 'authentication.k8s.io'],
    resources,
    verbs,
    resourceNames,
  });
  const read = core(['configmaps', 'namespaces'], ['get', 'list', 'watch']);
  await grant('read', [read], ['readers', 'system:serviceaccounts']);
  await grant(
    'staff',
    [
      read,
      core(['configmaps', 'pods/log', 'pods/exec', 'services/proxy'], ['*']),
      core(['users'], ['impersonate'], ['bob', 'system:anonymous']),
      core(['groups', 'serviceaccounts', 'uids', 'userextras/a/b'], ['impersonate']),
    ],
    ['staff'],
  );

  const carol = await sandbox.issueClientCertificate({ name: 'carol', groups: ['staff'] });
  const forged = await issueCertificate(await createAuthority('other'), {
    commonName: 'admin',
    organizations: ['system:masters'],
    usage: 'client',
  });
  credentials = {
    none: {},
    token: { token: sandbox.tokenOf('alice') },
    'long token': { token: sandbox.tokenOf('olga@example.com') },
    'service account token': { token: await serviceAccountToken(sandbox, 'shop', 'robot') },
    'made-up token': { token: 'made-up' },
    certificate: carol,
    'certificate and token': { ...carol, token: sandbox.tokenOf('nobody') },
    'forged certificate and token': { ...forged, token: sandbox.tokenOf('alice') },
  };
  // With a certificate of its own, any request that the proxy sent as itself would succeed.
  const own = await sandbox.issueClientCertificate({ name: 'proxy', groups: ['system:masters'] });
  proxy = await startTestProxy(sandbox, {
    kubeconfig: sandbox.kubeconfigFor(own),
    flags: [`--client-ca-file=${sandbox.caPath}`],
  });
});
after(() => sandbox?.stop());

async function ask(client, { method, target, headers, body, isChunked }) {
  const auditId = randomUUID();
  const response = await client
    .send(target, {
      method,
      headers: { ...headers, 'audit-id': auditId },
      body: isChunked ? Readable.from([body.subarray(0, 5), body.subarray(5)]) : body,
    })
    .catch((error) => ({ error }));
  if (response.error) return { auditId, status: 'reset', body: response.error.message };
  const isCompressed = response.header('content-encoding') === 'gzip' && response.bytes.length > 0;
  const bytes = isCompressed ? gunzipSync(response.bytes) : response.bytes;
  return {
    auditId,
    hasAuditId: response.header('audit-id') === auditId,
    status: response.status,
    headers: Object.fromEntries(COMPARED_HEADERS.map((name) => [name, response.lines(name)])),
    // A dry run makes up a new UID each time.
    body: bytes.toString('latin1').replace(UUID, 'UID'),
  };
}

async function askBoth(credential, protocol, seed) {
  const tls = { ca: sandbox.ca, ...credentials[credential] };
  const [toServer, toProxy] = [sandbox, proxy].map(({ url }) => createClient(url, protocol, tls));
  // The server hangs up on anonymous and rejected HTTP/2 callers, which races their next request.
  async function askServer(request, retries = 5) {
    const response = await ask(toServer, request);
    return response.status === 'reset' && retries > 0 ? askServer(request, retries - 1) : response;
  }
  const pairs = [];
  for (const request of oddRequests(protocol, seed, REQUESTS_PER_CLIENT)) {
    let direct, proxied;
    // A timestamp, or a list's resource version, may move between the two answers.
    for (let attempt = 0; attempt < 5; attempt++) {
      [direct, proxied] = await Promise.all([askServer(request), ask(toProxy, request)]);
      if (direct.body === proxied.body || !(direct.status < 300 && proxied.status < 300)) break;
    }
    pairs.push({ credential, protocol, request, direct, proxied });
  }
  toServer.close();
  toProxy.close();
  return pairs;
}

/** Adds to each response whom the server acted for, and what it understood. */
async function addAuditEvents(responses) {
  const marker = await sandbox.request('GET', '/version?last');
  assert.equal(marker.status, 200);
  const log = await waitUntil('the audit log', () => {
    const text = readFileSync(sandbox.auditLogPath, 'utf8');
    return text.includes('/version?last') && text;
  });
  const events = log.split('\n').slice(0, -1);
  const byId = new Map(events.map((line) => JSON.parse(line)).map((each) => [each.auditID, each]));
  for (const response of responses) {
    const event = byId.get(response.auditId);
    if (!event) continue;
    const { username, uid, groups = [], extra = {} } = event.impersonatedUser ?? event.user;
    // Servers before 1.32 do not add a certificate's fingerprint, and the proxy always does.
    delete extra['authentication.kubernetes.io/credential-id'];
    response.user = { username, uid, groups: groups.toSorted(), extra };
    response.understood = [event.verb, event.requestURI];
    response.wasImpersonated = event.impersonatedUser !== undefined;
  }
}

const compared = ({ status, headers, body, user, understood }) => ({
  status,
  headers,
  body,
  user,
  understood,
});

function describeDifference({ direct, proxied, ...asked }) {
  const [theirs, ours] = [compared(direct), compared(proxied)];
  const keys = Object.keys(ours).filter((key) => !isDeepStrictEqual(theirs[key], ours[key]));
  const shorten = (key, value) =>
    key === 'body' && value?.data ? value.data.length : (value?.slice?.(0, 200) ?? value);
  const differences = keys.map((key) => ({ [key]: [theirs[key], ours[key]] }));
  return JSON.stringify({ ...asked, status: direct.status, differences }, shorten);
}

it('answers generated requests as the server does, and as the same user', async (t) => {
  const clients = Object.keys(credentials).flatMap((name) => PROTOCOLS.map((each) => [name, each]));
  const pairs = (
    await Promise.all(clients.map(([name, protocol], i) => askBoth(name, protocol, SEED * 100 + i)))
  ).flat();
  await addAuditEvents(pairs.flatMap(({ direct, proxied }) => [direct, proxied]));

  const different = pairs.filter(
    ({ direct, proxied }) => !isDeepStrictEqual(compared(direct), compared(proxied)),
  );
  const unexplained = different.filter(
    (pair) => !MEANT_DIFFERENCES.some(({ explains }) => explains(pair)),
  );
  assert.equal(unexplained.length, 0, unexplained.slice(0, 30).map(describeDifference).join('\n'));

  for (const { reason, explains, mayBeAbsent } of MEANT_DIFFERENCES) {
    const count = different.filter(explains).length;
    t.diagnostic(`${count} of ${pairs.length}: ${reason}`);
    assert.ok(count > 0 || mayBeAbsent, `no longer a difference: ${reason}`);
  }
  const alike = pairs.filter((pair) => !different.includes(pair) && pair.proxied.user);
  const statuses = new Set(alike.map(({ proxied }) => proxied.status));
  for (const status of [200, 201, 400, 403, 404, 405, 415]) {
    assert.ok(statuses.has(status), `no request got ${status}`);
  }
});
