import assert from 'node:assert/strict';
import { it } from 'node:test';
import { parse } from 'yaml';
import { misfitsOf } from '../../src/survey/compare.ts';
import { draftPolicy } from '../../src/survey/draft-policy.ts';
import { proposeShares } from '../../src/survey/shares.ts';
import { Teams } from '../../src/survey/teams.ts';
import { callerLike, deadRulesIn } from '../../src/tenancy/explain/dead-rules.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { readPolicy } from '../support/read-policy.ts';

function subjectOf(text: string) {
  if (text.startsWith('@')) return { kind: 'Group', name: text.slice(1) };
  const [namespace, name] = text.split('/');
  return name ? { kind: 'ServiceAccount', namespace, name } : { kind: 'User', name: text };
}

/** `bound` has each subject's namespaces, where a trailing `?` is a right to read. A group starts with `@`. */
function surveyOf(labels, bound = {}, more = {}) {
  const bindings = Object.entries(bound).flatMap(([subject, namespaces]) =>
    namespaces.split(' ').map((each) => ({
      subject: subjectOf(subject),
      namespace: each.replace('?', ''),
      role: each.endsWith('?') ? 'view' : 'edit',
    })),
  );
  const labelsByNamespace = new Map([
    ...bindings.map(({ namespace }) => [namespace, {}]),
    ...Object.entries({ default: {}, 'kube-system': {}, 'kube-public': {}, ...labels }),
  ]);
  return {
    labelsByNamespace,
    bindings,
    clusterSubjects: [],
    capsuleTenants: [],
    unread: [],
    ...more,
  };
}

/** Drafts a policy, which must be good and have no warning, and asks that who pays. */
function init(survey, usage = { tenants: [] }) {
  const teams = new Teams(survey);
  const text = draftPolicy(survey, teams, proposeShares(teams, usage));
  const { policy, faults } = readPolicy(text);
  assert.deepEqual([faults, policy && [...deadRulesIn(policy)]], [undefined, []], text);
  const tenancy = new Tenancy();
  tenancy.setPolicy(policy);
  for (const [name, labels] of survey.labelsByNamespace) tenancy.setNamespace(name, labels);
  const tenantsOf = (subjects: string) =>
    subjects
      .split(' ')
      .map(
        (each) =>
          tenancy.payerFor(callerLike(subjectOf(each)), undefined, { namespace: '' }).tenant.name,
      )
      .join(' ');
  return { text, policy, written: parse(text), tenantsOf };
}

it('joins teams by RoleBindings alone, and no group across them merges two', () => {
  const { tenantsOf, text, written } = init(
    surveyOf(
      { lost: {}, ci: {} },
      {
        '@oidc:red': 'web db api?',
        '@oidc:blue': 'api jobs',
        '@green': 'green-dev green-prod jobs',
        '@sre': 'web db api jobs green-dev green-prod solo',
        '@auditors': 'db api',
        ...{ ann: 'web', bob: 'db', cat: 'web api', dan: 'solo', 'ci/deployer': 'api jobs' },
      },
    ),
  );
  assert.equal(tenantsOf('web/a db/a @oidc:red ann bob'), 'red red red red red');
  assert.equal(tenantsOf('api/a @oidc:blue ci/deployer'), 'blue blue blue');
  assert.equal(
    tenantsOf('green-dev/a green-prod/a @green dan solo/a'),
    'green green green solo solo',
  );
  assert.equal(tenantsOf('@sre @auditors cat lost/a'), 'default default default default');
  assert.match(text, /several teams[^]*Group sre, in 7[^]*whose these namespaces[^]*# {3}lost/);
  assert.equal(written.mode, 'observe');
});

it('prefers rules where they describe the cluster, and lists only the exceptions', () => {
  const team = (name) => ({ 'example.com/team': name, owner: 'a-person' });
  const { written, tenantsOf } = init(
    surveyOf(
      { a1: team('a'), a2: team('a'), b1: team('b'), stray: {} },
      { '@team:a': 'a1 a2', '@team:b': 'b1 stray', '@sre': 'a1 b1' },
    ),
  );
  assert.deepEqual(written.discover, [
    { namespaceLabel: 'example.com/team' },
    { groupPrefix: 'team:' },
  ]);
  assert.deepEqual(written.tenants, [{ name: 'b', namespaces: ['stray'] }]);
  assert.equal(tenantsOf('a2/x @team:a stray/x'), 'a a b');

  const bound = { '@oidc:oil': 'ci-oil-1 ci-oil-2', '@oidc:gas': 'ci-gas-1' };
  assert.deepEqual(init(surveyOf({}, bound)).written.discover, [
    { namespacePattern: 'ci-{tenant}-*' },
  ]);
});

it("follows Capsule's Tenants and HNC's trees, and marks shared controllers", () => {
  const depth = (...path) =>
    Object.fromEntries(path.map((name, at) => [`${name}.tree.hnc.x-k8s.io/depth`, `${at}`]));
  const { tenantsOf, written } = init(
    surveyOf(
      {
        'oil-1': { team: 'other' },
        root: depth('root'),
        leaf: depth('leaf', 'mid', 'root'),
        mid: depth('mid', 'root'),
        argocd: {},
        front: {},
      },
      { 'argocd/argocd-application-controller': 'oil-1 root' },
      {
        capsuleTenants: [
          { name: 'oil', namespaces: ['oil-1'], owners: ['alice', '@admins'].map(subjectOf) },
          { name: 'system', namespaces: [], owners: ['no', '@admins'].map(subjectOf) },
        ],
        clusterSubjects: ['argocd/argocd-application-controller', 'front/capsule-proxy'].map(
          subjectOf,
        ),
      },
    ),
  );
  assert.equal(
    tenantsOf('oil-1/a alice @admins no leaf/a mid/a root/a'),
    'oil oil default system-team root root root',
  );
  assert.deepEqual(
    [written.tenants[0].name, written.tenants[0].shared, written.impersonators[0].name],
    ['argocd', true, 'capsule-proxy'],
  );
});

it('proposes more shares for more work, within bounds, also from a report by namespace', () => {
  const work = { a1: 3, a2: 1, b: 1, c: 1, d: 1000, e: 1 };
  const usage = {
    tenants: Object.entries(work).map(([tenant, workSeconds]) => ({
      tenant,
      workSeconds,
      users: [],
    })),
  };
  const labels = Object.fromEntries(Object.keys(work).map((name) => [name, { team: name[0] }]));
  assert.deepEqual(init(surveyOf(labels), usage).written.tenants, [
    { name: 'a', shares: 20 },
    { name: 'd', shares: 40 },
  ]);
});

it('finds where a policy does not fit the cluster, and nothing in its own draft', () => {
  const survey = surveyOf(
    { 'pay-dev': { team: 'pay' }, 'pay-prod': { team: 'pay' }, shop: { team: 'shop' } },
    { '@payments': 'pay-dev pay-prod' },
  );
  assert.deepEqual([...misfitsOf(init(survey).policy, survey)], []);
  const { policy } = readPolicy(`{version: 1, discover: [{namespaceLabel: teams}], tenants: [
    {name: one, namespaces: [pay-dev, pay-prd], subjects: [{kind: Group, name: payment}]},
    {name: two, namespaces: [pay-prod], namespaceSelector: {matchLabels: {team: shopp}}}]}`);
  assert.deepEqual(
    [...misfitsOf(policy, survey)].map(({ message }) => message),
    [
      'has no tenant that holds the namespaces shop',
      'splits the team pay, which so gets 2 shares: the namespace pay-dev is in one, the namespace pay-prod is in two',
      'finds no tenant in the cluster; the nearest is "team"',
      'is "pay-prd", which matches no namespace; the nearest is "pay-prod"',
      'is "payment", which matches no Group in any binding; the nearest is "payments"',
      'selects no namespace; the nearest is "team=shop"',
    ],
  );
});

it('lets no group merge people who have nothing else in common', () => {
  const { tenantsOf } = init(surveyOf({}, { ann: 'a', bob: 'b', '@sre': 'a b' }));
  assert.equal(tenantsOf('ann a/app bob b/app @sre'), 'a a b b default');
});

it("keeps the label's rule when a controller's namespace has the label too", () => {
  const labels = { a: { team: 'a' }, b: { team: 'b' }, argocd: { team: 'platform' } };
  const clusterSubjects = [subjectOf('argocd/argocd-server')];
  const { written, tenantsOf } = init(surveyOf(labels, {}, { clusterSubjects }));
  assert.deepEqual(written.discover, [{ namespaceLabel: 'team' }]);
  assert.equal(tenantsOf('argocd/argocd-server argocd/redis'), 'argocd platform');
});
