import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { parse, stringify } from 'yaml';
import { BUILT_IN_POLICY } from '../../src/policy/complete-policy.ts';
import { formatPolicy } from '../../src/policy/format-policy.ts';
import {
  configMap,
  delegatedFaultsOf,
  EVERY_KEY,
  EXAMPLE,
  policyOf,
  tenantOf,
  withTenant,
} from './samples.ts';

describe('defaults', () => {
  test('the smallest policy is the built-in one', () => {
    const policy = policyOf('version: 1');
    assert.deepEqual(policy, BUILT_IN_POLICY);
    assert.deepEqual(policy.seats, { min: 4, max: 10_000 });
    assert.deepEqual(
      policy.tenants.map(({ name, shares, limitsPerFlow }) => [name, shares, limitsPerFlow]),
      [
        ['system', 100, false],
        ['default', 10, true],
      ],
    );
  });

  test('a tenant inherits key by key, and an exempt one inherits no limit', () => {
    const [a, onCall, system, rest] = policyOf(`
      version: 1
      defaults: {shares: 3, queuing: {maxWait: 2s}, limits: {watches: 7}}
      tenants:
        - {name: a, queuing: {queues: 4}, limits: {streams: 0}}
        - {name: on-call, exempt: true, limits: {streams: 9}}
    `).tenants;
    assert.deepEqual(a.queuing, { queues: 4, handSize: 4, maxWaitMs: 2000 });
    assert.deepEqual(a.limits, { seats: Infinity, queued: 6000, watches: 7, streams: 0 });
    assert.deepEqual(onCall.limits, {
      seats: Infinity,
      queued: Infinity,
      watches: Infinity,
      streams: 9,
    });
    assert.deepEqual([a.shares, system.shares, rest.shares], [3, 100, 3]);
  });

  test('mode and rate limits are inherited, and a sub-tenant starts from its parent', () => {
    const { tenants, unlisted, rateLimits } = policyOf(EVERY_KEY);
    const [a, b, onCall] = tenants;
    assert.deepEqual(
      [a, b, unlisted].map(({ mode }) => mode),
      ['enforce', 'observe', 'observe'],
    );
    assert.deepEqual(
      [a, b, onCall, unlisted].map((it) => it.rateLimits.length),
      [0, 1, 0, 1],
    );
    const [ci] = a.subTenants;
    assert.deepEqual([ci.name, ci.parent, ci.mode, ci.shares], ['a/ci', a, 'enforce', 10]);
    assert.deepEqual(ci.limits, { seats: 8, queued: 6000, watches: 3, streams: 2000 });
    assert.deepEqual(rateLimits, [
      {
        verbs: ['list'],
        apiGroups: [''],
        resources: [],
        userAgents: ['helm/*'],
        per: 'server',
        qps: 0.5,
        burst: 1,
      },
    ]);
  });

  test('seats are a range', () => {
    const cases = {
      Auto: [4, 10_000],
      '"8"': [8, 8],
      '{max: 1}': [1, 1],
      '{min: 5000}': [5000, 10_000],
      '{min: 50000}': [50_000, 50_000],
    };
    for (const [text, [min, max]] of Object.entries(cases)) {
      assert.deepEqual(policyOf(`version: 1\nseats: ${text}`).seats, { min, max });
    }
  });

  test('targetSlowdown is printed only if it was written, as version 0.1.0 refuses the key', () => {
    assert.doesNotMatch(formatPolicy(policyOf(EXAMPLE)), /targetSlowdown/);
    for (const targetSlowdown of [2, 4, 100]) {
      const printed = formatPolicy(policyOf(`version: 1\ntargetSlowdown: ${targetSlowdown}`));
      assert.equal(policyOf(printed).targetSlowdown, targetSlowdown);
    }
  });

  test('the policy as understood reads back the same', () => {
    const awkward = withTenant(`queuing: {maxWait: 1.5s}, namespaces: ["007", "null"],
      namespaceSelector: {matchLabels: {a: ""}, matchExpressions: [{key: b, operator: exists}]}`);
    for (const text of [EXAMPLE, EVERY_KEY, awkward, withTenant('namespaceSelector: {}')]) {
      assert.deepEqual(policyOf(formatPolicy(policyOf(text))), policyOf(text));
    }
  });

  test('the policies in the manual are valid', () => {
    const blocks = [...readFileSync('docs/policy.md', 'utf8').matchAll(/```yaml\n([^`]+)```/g)];
    assert.ok(blocks.length > 0);
    for (const [, text] of blocks) {
      if (text.includes('kind: ConfigMap')) assert.deepEqual(delegatedFaultsOf(text), []);
      else policyOf(text);
    }
  });
});

describe('as people save it', () => {
  const utf16 = (text) => Buffer.from(text, 'utf16le');
  const forms = {
    CRLF: EXAMPLE.replaceAll('\n', '\r\n'),
    'a byte order mark': `\ufeff${EXAMPLE}`,
    'UTF-16LE': utf16(`\ufeff${EXAMPLE}`),
    'UTF-16BE': utf16(`\ufeff${EXAMPLE}`).swap16(),
    'UTF-16 with no mark': utf16(EXAMPLE),
    'document markers': `---\n${EXAMPLE}\n---\n`,
    'no-break spaces': EXAMPLE.replaceAll(' ', '\u00a0'),
    'JSON with tabs': JSON.stringify(parse(EXAMPLE), null, '\t'),
    'quoted numbers': EXAMPLE.replace(/: (\d+)\b(?!s)/g, ': "$1"'),
    'a lower-case kind': EXAMPLE.replaceAll('kind: Group', 'kind: group'),
    'pasted subjects': EXAMPLE.replaceAll('kind:', 'apiGroup: rbac.authorization.k8s.io, kind:'),
    'a ConfigMap': stringify(configMap(EXAMPLE)),
    'a ConfigMap of a Windows file': stringify(
      configMap(`\ufeff${EXAMPLE.replaceAll('\n', '\r\n')}`),
    ),
    'a ConfigMap among manifests': `kind: Namespace\n---\n${stringify(configMap(EXAMPLE))}`,
    'a ConfigMap in a JSON List': JSON.stringify({ kind: 'List', items: [configMap(EXAMPLE)] }),
  };
  for (const [name, input] of Object.entries(forms)) {
    test(name, () => assert.deepEqual(policyOf(input), policyOf(EXAMPLE)));
  }

  test('anchors and merges', () => {
    const [a, b] = policyOf(`
      version: 1
      tenants:
        - &a {name: a, shares: 7, limits: &limits {watches: 1}}
        - {name: b, <<: *a, limits: {<<: *limits, streams: 2}}
    `).tenants;
    assert.deepEqual([a.name, b.name, b.shares], ['a', 'b', 7]);
    assert.deepEqual(b.limits, { seats: Infinity, queued: 6000, watches: 1, streams: 2 });
  });

  test('text that looks like a number or a flag stays as typed', () => {
    const tenant = tenantOf(
      'namespaces: [007], namespaceSelector: {matchLabels: {v: 1.10, on: true}}',
    );
    assert.deepEqual(tenant.namespaces, ['007']);
    assert.deepEqual(
      tenant.namespaceSelector.flatMap(({ values }) => values),
      ['1.10', 'true'],
    );
  });

  test('a blank list is empty, and a blank selector selects nothing', () => {
    const tenant = tenantOf('subjects: , namespaceSelector: , exempt: no');
    assert.deepEqual(
      [tenant.subjects, tenant.namespaceSelector, tenant.exempt],
      [[], undefined, false],
    );
  });
});
