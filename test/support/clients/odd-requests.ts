import { gzipSync } from 'node:zlib';
import fc from 'fast-check';

export const MAPS = '/api/v1/namespaces/shop/configmaps';

const PLAIN_PATHS = [MAPS, `${MAPS}/small`, `${MAPS}/large`, `${MAPS}/absent`];
const OTHER_PATHS = [
  '/version',
  '/api',
  '/apis/apps/v1',
  '/livez/ping',
  '/openapi/v3/apis/coordination.k8s.io',
  '/api/v1/namespaces/shop',
  '/api/v1/namespaces/shop/secrets',
  '/api/v1/namespaces/shop/pods/absent/log',
  '/api/v1/namespaces/shop/pods/absent/exec',
  '/api/v1/namespaces/shop/services/absent/proxy/a%2Fb',
  '/api/v1/watch/namespaces/shop/configmaps/small',
  '/api/v1/watch',
  '/apis/absent.example.com/v1/things',
];
const RESPELLINGS = [
  (path) => `${path}/`,
  (path) => `/${path}`,
  (path) => path.replace(/\/(?=[^/]*$)/, '//'),
  (path) => path.replace(/\/(?=[^/]*$)/, '%2F'),
  (path) => path.replace(/\/(?=[^/]*$)/, '/x/../'),
  (path) => path.replace(/\/(?=[^/]*$)/, '\\'),
  (path) => path.replace('a', '%61'),
  (path) => path.replace('a', '%2561'),
  (path) => path.toUpperCase(),
  ...['/.', '/%2e%2e', '#x', ';x', '%00', '%20', '%C3%A9', '%ff', '%zz', '\xe9', '{|}"<>'].map(
    (tail) => (path) => path + tail,
  ),
];
const PARAMETERS = [
  ...['limit=1', 'limit=x', 'limit=1%zz', 'limit=-1', '%6cimit=1', 'continue=nonsense'],
  ...['watch=1', 'watch=false', 'watch=1;x', 'resourceVersion=0', 'pretty=true'],
  ...['labelSelector=size%3Dsmall', 'labelSelector=size+in+(small,large)', 'labelSelector=%3D'],
  ...['fieldSelector=metadata.name=small', 'fieldSelector=metadata.name!=large', 'fieldSelector=x'],
  ...['timeout=30s', 'timeout=soon', 'fieldValidation=Strict', 'fieldValidation=Warn'],
  ...['', '=', '?', 'a=%00', 'a=[b]', `long=${'x'.repeat(20_000)}`],
];
const HEADERS = [
  ['accept', 'application/yaml'],
  ['accept', 'application/vnd.kubernetes.protobuf'],
  ['accept', 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json'],
  ['accept', ['text/html', 'application/json']],
  ['accept', ''],
  ['accept-encoding', 'gzip'],
  ['accept-encoding', 'br, gzip;q=0.5'],
  ['content-encoding', 'gzip'],
  ['user-agent', 'caf\xc3\xa9/1.0'],
  ['cookie', ['a=1', 'b=2']],
  ['range', 'bytes=0-9'],
  ['if-none-match', '*'],
  ['origin', 'https://example.com'],
  ['te', 'trailers'],
  ['x-remote-user', 'admin'],
  ['x-forwarded-for', '192.0.2.1'],
  ['x-http-method-override', 'DELETE'],
  ['x-evenkeel-tenant', 'system'],
  ['x-padding', 'x'.repeat(30_000)],
];
const HTTP1_HEADERS = [
  { connection: 'close' },
  { connection: 'Authorization, Impersonate-User' },
  { connection: 'Upgrade', upgrade: 'h2c' },
  { connection: 'Upgrade', upgrade: 'SPDY/3.1' },
  { expect: '100-continue' },
];
const IMPERSONATIONS = [
  { 'impersonate-user': 'bob' },
  { 'impersonate-user': 'bob', 'impersonate-group': ['readers', 'a, b'] },
  { 'impersonate-user': 'bob', 'impersonate-uid': '7', 'impersonate-extra-a%2fb': ['1', '2'] },
  { 'impersonate-user': 'system:serviceaccount:shop:robot' },
  { 'impersonate-user': 'system:anonymous' },
  { 'impersonate-user': 'admin' },
  { 'impersonate-group': 'readers' },
];

const object = (name, more = {}) =>
  JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, ...more });
const BODIES = [
  ['application/json', object('new', { data: { text: 'żółw 🐢' } })],
  ['application/json', object('small', { unknown: 1, unheard: 2 })],
  ['application/json', object('new', { data: { text: 'x'.repeat(200_000) } })],
  ['application/json', '{"half":'],
  ['application/json', ''],
  ['application/json', gzipSync(object('new'))],
  ['application/yaml', 'metadata:\r\n  name: new\r\n'],
  ['application/merge-patch+json', '{"data":{"text":"patched"}}'],
  ['application/apply-patch+yaml', object('small', { data: { more: 'applied' } })],
  ['application/vnd.kubernetes.protobuf', Buffer.from('k8s\0\xff\xfe', 'latin1')],
  ['text/plain', 'hello'],
];

/** One of `values` in about `percent` of cases, and otherwise undefined. */
const sometimes = (percent, values) =>
  fc.oneof(
    { weight: percent, arbitrary: fc.constantFrom(...values) },
    { weight: 100 - percent, arbitrary: fc.constant(undefined) },
  );

/** Requests that leave the cluster as it is, and end within a second. */
export function oddRequests(protocol: string, seed: number, count: number) {
  const choices = fc.record({
    method: sometimes(55, ['POST', 'PUT', 'PATCH', 'DELETE', 'POST', 'HEAD', 'OPTIONS', 'BREW']),
    plainPath: fc.constantFrom(MAPS, ...PLAIN_PATHS),
    otherPath: sometimes(25, OTHER_PATHS),
    respell: sometimes(25, RESPELLINGS),
    parameters: fc.array(fc.constantFrom(...PARAMETERS), { maxLength: 2 }),
    headers: fc.array(fc.constantFrom(...HEADERS), { maxLength: 3 }),
    http1Headers: sometimes(20, protocol === 'h2' ? [undefined] : HTTP1_HEADERS),
    impersonation: sometimes(25, IMPERSONATIONS),
    content: fc.constantFrom(...BODIES),
    isChunked: fc.boolean(),
  });
  return fc.sample(choices, { seed, numRuns: count, unbiased: true }).map((choice) => {
    const { method = 'GET', respell = (path) => path, content } = choice;
    const hasBody = ['POST', 'PUT', 'PATCH'].includes(method);
    const query = ['dryRun=All', 'fieldManager=test', 'timeoutSeconds=1', ...choice.parameters];
    return {
      method,
      target: `${respell(choice.otherPath ?? choice.plainPath)}?${query.join('&')}`,
      headers: {
        ...Object.fromEntries(choice.headers),
        ...choice.http1Headers,
        ...choice.impersonation,
        ...(hasBody && { 'content-type': content[0] }),
      },
      body: hasBody ? Buffer.from(content[1]) : undefined,
      isChunked: hasBody && choice.isChunked,
    };
  });
}
