import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { parseDurationMs } from '../../src/util/duration.ts';

// test/e2e/classification.test.ts checks verbs and names against the real server. This file covers
// what its audit log does not show.

const optionsOf = (query) => parseRequest('GET', `/api/v1/pods?${query}`).listOptions;

test('a list carries its options, decoded', () => {
  const query =
    'labelSelector=a+in+(b%2Cc)&fieldSelector=x%3Dy&limit=5&resourceVersion=7&timeout=1m';
  assert.deepEqual(parseRequest('GET', `/apis/apps/v1/namespaces/caf%C3%A9/deployments?${query}`), {
    isResourceRequest: true,
    path: '/apis/apps/v1/namespaces/café/deployments',
    verb: 'list',
    apiGroup: 'apps',
    namespace: 'café',
    resource: 'deployments',
    subresource: '',
    name: '',
    lifetime: 'short',
    followsLog: false,
    timeoutMs: 60_000,
    listOptions: {
      labelSelector: 'a in (b,c)',
      fieldSelector: 'x=y',
      limit: 5,
      resourceVersion: '7',
      sendsInitialEvents: false,
    },
  });
});

test('a limit that the server would not apply is no limit', () => {
  const unlimited = [
    'limit=1;x',
    'limit=1%zz',
    'limit=-1',
    'Limit=1',
    'limit=0&limit=1',
    'x=1#&limit=1e0',
  ];
  for (const query of unlimited) assert.equal(optionsOf(query).limit, 0, query);
  for (const query of ['limit=%2B5', 'l%69mit=005', 'limit=1;&limit=5', 'x=#&limit=5']) {
    assert.equal(optionsOf(query).limit, 5, query);
  }
});

test('a watch replays every object unless it resumes from a version', () => {
  const cases = {
    '': true,
    'resourceVersion=0': true,
    'resourceVersion=00': true,
    'resourceVersion=7;': true,
    'resourceVersion=7': false,
    'resourceVersion=7&sendInitialEvents=true': true,
    'resourceVersion=7&sendInitialEvents=no': true,
    'sendInitialEvents=False': false,
  };
  for (const [query, replays] of Object.entries(cases)) {
    assert.equal(optionsOf(`watch=1&${query}`).sendsInitialEvents, replays, query);
  }
  assert.equal(parseRequest('GET', '/api/v1/watch/pods').listOptions.sendsInitialEvents, true);
  assert.equal(
    parseRequest('DELETE', '/api/v1/pods?watch=1').listOptions.sendsInitialEvents,
    false,
  );
});

test('only a positive timeout on a short request counts', () => {
  const timeoutOf = (target) => parseRequest('GET', target).timeoutMs;
  assert.equal(timeoutOf('/version?timeout=32s'), 32_000);
  for (const query of ['timeout=0', 'timeout=-5s', 'timeout=5', 'timeout=5s&watch=1']) {
    assert.equal(timeoutOf(`/api/v1/pods?${query}`), undefined, query);
  }
});

test('durations read as in Go', () => {
  const good = { '0': 0, '1h2m3s': 3_723_000, '.5s': 500, '1.s': 1000, '+1500µs': 1.5, '-2ms': -2 };
  for (const [text, ms] of Object.entries(good)) assert.equal(parseDurationMs(text), ms, text);
  for (const text of [
    '',
    '-',
    '5',
    's',
    '.s',
    '1d',
    '1 s',
    '1s2',
    '1S',
    '1constructor',
    '9999999h',
  ]) {
    assert.equal(parseDurationMs(text), undefined, text);
  }
});

test('a target that servers may read in different ways is refused', () => {
  const many = `/api/v1/pods?${'a&'.repeat(10_000)}limit=1`;
  for (const target of [
    '',
    '*',
    'https://a/api/v1/pods',
    '/a b',
    '/a\tb',
    '/a%',
    '/a%2x',
    '/ſ',
    many,
  ]) {
    assert.equal(parseRequest('GET', target).code, 400, target.slice(0, 40));
  }
  assert.equal(optionsOf(`${'a&'.repeat(9_999)}limit=1`).limit, 1);
});

test('any bytes get an answer, and escaping them changes nothing', () => {
  const words = [
    '/',
    '/',
    'api',
    'apis',
    'v1',
    'watch',
    'namespaces',
    'pods',
    'log',
    '..',
    '\xff',
    '#',
  ];
  const path = fc
    .array(fc.constantFrom(...words), { size: 'medium' })
    .map((parts) => parts.join(''));
  const escape = (text) => text.replace(/./g, (char) => `%${char.charCodeAt(0).toString(16)}`);
  fc.assert(
    fc.property(path, fc.string({ unit: 'binary-ascii' }), (rest, query) => {
      const plain = parseRequest('GET', `/api/v1/${rest}?${query}`);
      assert.deepEqual(parseRequest('GET', `/${escape(`api/v1/${rest}`)}?${query}`), plain);
      if (!('code' in plain)) assert.equal(plain.lifetime === 'watch', plain.verb === 'watch');
    }),
    { seed: 1, numRuns: 2000 },
  );
});
