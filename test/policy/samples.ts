import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { BUILT_IN_POLICY } from '../../src/policy/complete-policy.ts';
import { readDelegatedEntries } from '../../src/policy/read-policy.ts';
import { readPolicy } from '../support/read-policy.ts';

export const EXAMPLE = readFileSync('config/example.yaml', 'utf8');

export const EVERY_KEY = `
  version: 1
  targetSlowdown: 8
  mode: observe
  defaults: {shares: 3, rateLimits: [{qps: 5}]}
  tenants:
    - name: a
      mode: enforce
      limits: {seats: 8}
      rateLimits: []
      tenants: [{name: ci, limits: {watches: 3}, rateLimits: [{per: user, qps: 1, burst: 9}]}]
    - {name: b, shared: true, tenantsFrom: b/evenkeel}
    - {name: on-call, exempt: true}
  discover:
    - namespaceLabel: capsule.clastix.io/tenant
    - namespacePattern: "ci-{tenant}-*"
    - groupPrefix: "tenant:"
    - userExtra: example.com/tenant
  rateLimits:
    - {verbs: [LIST], apiGroups: [""], resources: [pods, "*"], userAgents: [helm/*], per: server, qps: .5}
`;

export function policyOf(input) {
  const reading = readPolicy(input);
  assert.deepEqual(reading.faults, undefined);
  return reading.policy;
}
export const faultsOf = (input) =>
  readPolicy(input).faults?.map(({ line, message }) => `${line}: ${message}`) ?? [];
const DELEGATION = {
  parent: 'b',
  parentLimits: BUILT_IN_POLICY.unlisted.limits,
  takenNames: ['own'],
};
export const delegatedFaultsOf = (input) =>
  readDelegatedEntries(input, DELEGATION).faults?.map(
    ({ line, message }) => `${line}: ${message}`,
  ) ?? [];
export const withTenant = (keys) => `version: 1\ntenants:\n  - {name: a, ${keys}}\n`;
export const tenantOf = (keys) => policyOf(withTenant(keys)).tenants[0];
export const configMap = (text) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'policy' },
  data: { 'policy.yaml': text },
});
