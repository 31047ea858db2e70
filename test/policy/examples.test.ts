import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { test } from 'node:test';
import { parse } from 'yaml';
import { z } from 'zod';
import { policyJsonSchema } from '../../scripts/policy-json-schema.ts';
import { formatPolicy } from '../../src/policy/format-policy.ts';
import { deadRulesIn } from '../../src/tenancy/explain/dead-rules.ts';
import { readExplainQuery } from '../../src/tenancy/explain/explain-query.ts';
import { explain } from '../../src/tenancy/explain/explain.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { readPolicy } from '../support/read-policy.ts';

const SCHEMA = JSON.parse(readFileSync('config/policy.schema.json', 'utf8'));
const fitsSchema = (text) => z.fromJSONSchema(SCHEMA).safeParse(parse(text)).success;
const robotOf = (namespace) => `user=system:serviceaccount:${namespace}:robot`;

/** Each case is a question and who pays: at first, and once the server has allowed the request. */
const EXAMPLES = {
  'company.yaml': {
    namespaces: { indexer: { team: 'search' } },
    cases: [
      ['user=sam&group=payments&group=sre', 'on-call'],
      ['user=ann&group=payments&namespace=search', 'payments'],
      ['user=ann&group=payments&namespace=payments-ci-1', 'payments, payments/ci'],
      [robotOf('payments-ci-1'), 'payments/ci'],
      [robotOf('indexer'), 'search'],
      ['user=intern&namespace=data-lake', 'default, data'],
    ],
  },
  'saas.yaml': {
    namespaces: { 'cust-acme-prod': {}, 'cust-tiny-dev-2': {} },
    cases: [
      ['user=x&extra=example.com/customer=tiny&namespace=cust-acme-prod', 'tiny'],
      ['user=x&extra=example.com/customer=platform', 'default'],
      [robotOf('cust-acme-prod'), 'acme'],
      [robotOf('cust-tiny-dev-2'), 'tiny'],
      ['user=system:anonymous&namespace=cust-acme-prod', 'default'],
    ],
  },
  'capsule-argocd.yaml': {
    namespaces: { 'oil-prod': { 'capsule.clastix.io/tenant': 'oil' } },
    cases: [
      [robotOf('oil-prod'), 'oil'],
      ['user=alice&group=tenant:oil', 'oil'],
      ['user=bob&namespace=oil-prod', 'default, oil'],
      [`${robotOf('argocd')}&namespace=oil-prod`, 'gitops, oil'],
      [robotOf('argocd'), 'gitops'],
    ],
  },
  'namespace-per-tenant.yaml': {
    namespaces: { shop: {}, monitoring: {}, 'kube-system': {} },
    cases: [
      [robotOf('shop'), 'shop'],
      [`${robotOf('monitoring')}&namespace=shop`, 'monitoring, shop'],
      [`${robotOf('kube-system')}&namespace=kube-system`, 'system'],
    ],
  },
};

for (const file of readdirSync('config/examples')) {
  test(`${file} has no warning, fits the JSON Schema and charges whom it says`, () => {
    const text = readFileSync(`config/examples/${file}`, 'utf8');
    const { policy, faults } = readPolicy(text);
    assert.equal(faults, undefined);
    assert.deepEqual([...deadRulesIn(policy)], []);
    assert.equal(policy.targetSlowdown, undefined, 'version 0.1.0 would refuse it');
    assert.ok(fitsSchema(text) && fitsSchema(formatPolicy(policy)));

    const tenancy = new Tenancy();
    tenancy.setPolicy(policy);
    const { namespaces, cases } = EXAMPLES[file];
    for (const [name, labels] of Object.entries(namespaces)) tenancy.setNamespace(name, labels);
    for (const [query, payers] of cases) {
      const { tenant, onceAllowed } = explain(
        tenancy,
        readExplainQuery(new URLSearchParams(query)),
      );
      assert.equal(onceAllowed ? `${tenant}, ${onceAllowed.tenant}` : tenant, payers, query);
    }
  });
}

test('the JSON Schema is current', () => {
  assert.deepEqual(SCHEMA, policyJsonSchema(), 'run "npx tsx scripts/write-policy-schema.ts"');
});

test('the JSON Schema refuses what an editor should mark', () => {
  assert.ok(fitsSchema('{version: 1, seats: {min: 2}}') && fitsSchema('{version: 1, seats: auto}'));
  for (const keys of [
    'seat: 4',
    'seats: 0',
    'targetSlowdown: 1',
    'mode: audit',
    'tenants: [{shares: 1}]',
    'rateLimits: [{}]',
  ]) {
    assert.equal(fitsSchema(`{version: 1, ${keys}}`), false, keys);
  }
});
