import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { ANONYMOUS } from '../../src/kube/user-info.ts';
import { completePolicy } from '../../src/policy/complete-policy.ts';
import { readExplainQuery } from '../../src/tenancy/explain/explain-query.ts';
import { explain } from '../../src/tenancy/explain/explain.ts';
import { MAX_GRANTS_PER_FLOW } from '../../src/tenancy/recent-access.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';

const user = (username, ...groups) => ({ username, uid: '', groups, extra: {} });
const serviceAccount = (namespace, name) => user(`system:serviceaccount:${namespace}:${name}`);
const pods = (namespace, method = 'GET') =>
  parseRequest(method, `/api/v1/namespaces/${namespace}/pods`);

function tenancyOf(entries, nowMs = undefined) {
  const tenancy = new Tenancy(nowMs);
  tenancy.setPolicy(completePolicy({ version: 1, ...entries }));
  const nameFor = (caller, request, as) => tenancy.payerFor(caller, as, request).tenant.name;
  return { tenancy, nameFor };
}

test('with no policy the control plane is system, and namespaces and people are flows of default', () => {
  const tenancy = new Tenancy();
  const payerOf = (caller) => tenancy.payerFor(caller, undefined, pods('kube-system'));
  for (const caller of [
    user('root', 'system:masters'),
    user('system:node:n1', 'system:nodes'),
    user('system:kube-controller-manager'),
    user('system:kube-scheduler'),
    serviceAccount('kube-system', 'coredns'),
  ]) {
    assert.deepEqual(
      [payerOf(caller).tenant.name, payerOf(caller).flow],
      ['system', caller.username],
    );
  }
  const strangers = [
    user('ann'),
    user('bob'),
    ANONYMOUS,
    serviceAccount('a', 'x'),
    serviceAccount('b', 'x'),
  ];
  const payers = [...strangers.map(payerOf), tenancy.payerFor(undefined)];
  assert.deepEqual(new Set(payers.map(({ tenant }) => tenant.name)), new Set(['default']));
  assert.equal(new Set(payers.map(({ flow }) => flow)).size, payers.length);
  assert.equal(payerOf(serviceAccount('a', 'y')).flow, payerOf(serviceAccount('a', 'x')).flow);
  assert.equal(tenancy.payerFor(undefined).mayUseHeadroom, false);
});

test('anonymous callers enter a tenant only by name', () => {
  const everyone = {
    name: 'all',
    namespaces: ['*'],
    subjects: [
      { kind: 'User', name: '*' },
      { kind: 'Group', name: '*' },
    ],
  };
  const { tenancy, nameFor } = tenancyOf({ tenants: [everyone] });
  tenancy.noteAnswer(ANONYMOUS, undefined, pods('a'), 200);
  assert.equal(nameFor(ANONYMOUS, pods('a')), 'default');
  const named = { name: 'public', subjects: [{ kind: 'Group', name: 'system:unauthenticated' }] };
  assert.equal(tenancyOf({ tenants: [everyone, named] }).nameFor(ANONYMOUS, pods('a')), 'public');
});

test('a pattern with many stars does not backtrack', () => {
  const subjects = [{ kind: 'User', name: `${'*a'.repeat(200)}*b*` }];
  const { nameFor } = tenancyOf({ tenants: [{ name: 'a', subjects }] });
  assert.equal(nameFor(user(`b${'a'.repeat(5000)}`), pods('a')), 'default');
  assert.equal(nameFor(user(`${'a'.repeat(5000)}b`), pods('a')), 'a');
});

describe('rule 2', () => {
  const entries = { tenants: [{ name: 'a', namespaces: ['a*'] }] };
  const ann = user('ann');

  test('a 2xx counts for five minutes, for that caller, namespace, verb and resource', () => {
    let nowMs = 0;
    const { tenancy, nameFor } = tenancyOf(entries, () => nowMs);
    tenancy.noteAnswer(ann, undefined, pods('a'), 200);
    nowMs = 299_999;
    assert.equal(nameFor(user('ann'), pods('a')), 'a');
    assert.equal(nameFor(user('bob'), pods('a')), 'default');
    const others = ['/api/v1/namespaces/a/secrets', '/apis/x/v1/namespaces/a/pods'];
    for (const request of [
      pods('a2'),
      pods('a', 'POST'),
      ...others.map((path) => parseRequest('GET', path)),
    ]) {
      assert.equal(nameFor(ann, request), 'default');
    }
    nowMs = 300_000;
    assert.equal(nameFor(ann, pods('a')), 'default');
  });

  test("a caller, or a namespace's service accounts, can push out only their own answers", () => {
    const { tenancy, nameFor } = tenancyOf(entries);
    const [hog, count] = [user('hog'), 110_000];
    tenancy.noteAnswer(ann, undefined, pods('a'), 200);
    for (let n = 0; n < count; n++) tenancy.noteAnswer(hog, undefined, pods(`a${n}`), 200);
    for (let n = 0; n < count / 2; n++)
      tenancy.noteAnswer(serviceAccount('x', `s${n}`), undefined, pods('a'), 200);
    assert.equal(nameFor(ann, pods('a')), 'a');
    assert.equal(nameFor(hog, pods(`a${count - MAX_GRANTS_PER_FLOW}`)), 'a');
    assert.equal(nameFor(hog, pods(`a${count - MAX_GRANTS_PER_FLOW - 1}`)), 'default');
    assert.equal(nameFor(serviceAccount('x', 's0'), pods('a')), 'default');
  });

  test('memory is bounded over all callers', () => {
    const { tenancy, nameFor } = tenancyOf(entries);
    for (let n = 0; n <= 40_000; n++) tenancy.noteAnswer(user(`u${n}`), undefined, pods('a'), 200);
    assert.deepEqual(
      [nameFor(user('u0'), pods('a')), nameFor(user('u40000'), pods('a'))],
      ['default', 'a'],
    );
  });
});

/** The rules as the manual states them, with no index and no cache. */
class Model {
  labels = new Map();
  policy;

  glob = (pattern, text) => new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(text);

  matches({ kind, name, namespace }, { username, groups }) {
    if (kind === 'User') return this.glob(name, username);
    if (kind === 'Group') return groups.some((group) => this.glob(name, group));
    const [, , home, account] = username.split(':');
    return home !== undefined && this.glob(namespace, home) && this.glob(name, account);
  }

  holds({ name, exempt, parent, namespaces, namespaceSelector }, namespace) {
    if (!namespace) return false;
    if (!exempt && !parent && this.namesIn(namespace).includes(name)) return true;
    if (namespaces.some((pattern) => this.glob(pattern, namespace))) return true;
    const labels = this.labels.get(namespace);
    const meets = ({ key, operator, values }) =>
      ({
        In: values.includes(labels[key]),
        NotIn: !values.includes(labels[key]),
        Exists: key in labels,
        DoesNotExist: !(key in labels),
      })[operator];
    return labels !== undefined && namespaceSelector?.every(meets);
  }

  payingUser(caller, as) {
    return as && this.policy.impersonators.some((subject) => this.matches(subject, caller))
      ? as
      : caller;
  }

  has = (from) => this.policy.discover.some((rule) => rule.from === from);

  namesIn(namespace) {
    const labels = this.labels.get(namespace);
    const byLabel = this.has('namespaceLabel') && labels?.a;
    const byPattern = this.has('namespacePattern') && labels && /^a(.+)$/.exec(namespace)?.[1];
    return [byLabel, byPattern].filter(Boolean);
  }

  namesOf({ groups }) {
    return groups.flatMap((group) => (this.has('groupPrefix') && /^b(.+)$/.exec(group)?.[1]) || []);
  }

  tenants(who) {
    const { tenants, unlisted } = this.policy;
    const found = [
      ...[...this.labels.keys()].flatMap((n) => this.namesIn(n)),
      ...this.namesOf(who),
    ];
    const names = [...new Set(found)].filter((name) => !tenants.some((t) => t.name === name));
    return [...tenants, ...names.sort().map((name) => ({ ...unlisted, name }))];
  }

  memberships(who, tenants) {
    return tenants.filter(
      (tenant) =>
        tenant.subjects.some((subject) => this.matches(subject, who)) ||
        (!tenant.exempt && this.holds(tenant, who.username.split(':')[2])) ||
        (!tenant.exempt && this.namesOf(who).includes(tenant.name)),
    );
  }

  /** Who pays and whose limits apply, such as "a/b a/b". */
  payerFor(who, namespace, isAllowed) {
    const holds = (tenant) => this.holds(tenant, namespace);
    const within = ({ name, subTenants }) => {
      const mine = this.memberships(who, subTenants);
      return (
        (mine.find(holds) ?? mine[0] ?? (isAllowed ? subTenants.find(holds) : undefined))?.name ??
        name
      );
    };
    const tenants = this.tenants(who);
    const mine = this.memberships(who, tenants);
    const shared = mine[0]?.exempt ? undefined : mine.find((tenant) => tenant.shared);
    const host = isAllowed && tenants.find((tenant) => !tenant.exempt && holds(tenant));
    if (host && !mine.some(holds) && (mine.length === 0 || shared)) {
      return `${within(host)} ${within(shared ?? host)}`;
    }
    const name = mine.length > 0 ? within(mine.find(holds) ?? mine[0]) : 'default';
    return `${name} ${name}`;
  }
}

test('requests and explain agree with a naive model while policy and labels change', () => {
  const few = (item, maxLength) => fc.array(item, { maxLength });
  const word = (letters, maxLength) =>
    fc.string({ unit: fc.constantFrom(...letters), minLength: 1, maxLength });
  const [name, pattern, letter] = [word('ab', 3), word('ab*', 5), word('ab', 1)];
  const subject = fc.record({
    kind: fc.constantFrom('User', 'Group', 'ServiceAccount'),
    name: pattern,
    namespace: pattern,
  });
  const requirement = fc.record({
    key: letter,
    operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist'),
    values: fc.array(letter, { minLength: 1, maxLength: 2 }),
  });
  const members = {
    subjects: few(subject, 1),
    namespaces: few(pattern, 2),
    namespaceSelector: fc.option(few(requirement, 2), { nil: undefined, freq: 2 }),
  };
  const named = (names) => (entries) => entries.map((entry, n) => ({ ...entry, name: names[n] }));
  const tenant = fc.oneof(
    { weight: 1, arbitrary: fc.record({ ...members, exempt: fc.constant(true) }) },
    { weight: 2, arbitrary: fc.record({ ...members, shared: fc.boolean() }) },
    {
      weight: 2,
      arbitrary: fc.record({
        ...members,
        shared: fc.boolean(),
        tenants: few(fc.record(members), 3).map(named('xyz')),
      }),
    },
  );
  const policy = fc
    .record({
      tenants: few(tenant, 6).map(named(['t0', 'b', 't2', 'ab', 't4', 't5'])),
      impersonators: few(subject, 2),
      discover: fc.subarray([
        { from: 'namespaceLabel', value: 'a' },
        { from: 'namespacePattern', value: 'a{tenant}' },
        { from: 'groupPrefix', value: 'b' },
      ]),
    })
    .map((entries) => completePolicy({ version: 1, ...entries }));
  const caller = fc.oneof(
    fc.tuple(name, few(name, 2)).map(([username, groups]) => user(username, ...groups)),
    fc.tuple(name, name).map(([home, account]) => serviceAccount(home, account)),
  );
  const namespace = fc.oneof(letter, name);
  const step = fc.oneof(
    { weight: 1, arbitrary: fc.record({ policy }) },
    {
      weight: 6,
      arbitrary: fc.record({
        namespace,
        labels: fc.option(fc.dictionary(letter, letter, { maxKeys: 2 })),
      }),
    },
    {
      weight: 20,
      arbitrary: fc.record({
        who: fc.nat(2),
        as: fc.nat(9),
        namespace: fc.oneof(namespace, letter, fc.constant('')),
        status: fc.constantFrom(200, 200, 403, 404),
      }),
    },
  );
  const callers = fc.array(caller, { minLength: 3, maxLength: 3 });

  fc.assert(
    fc.property(
      policy,
      callers,
      fc.array(step, { minLength: 60, maxLength: 80 }),
      (first, people, steps) => {
        const [tenancy, model] = [new Tenancy(), new Model()];
        for (const { policy, namespace, labels, who, as, status } of [
          { policy: first },
          ...steps,
        ]) {
          if (policy) {
            tenancy.setPolicy((model.policy = policy));
          } else if (labels) {
            tenancy.setNamespace(namespace, labels);
            model.labels.set(namespace, labels);
          } else if (labels === null) {
            tenancy.deleteNamespace(namespace);
            model.labels.delete(namespace);
          } else {
            const payingUser = model.payingUser(people[who], people[as]);
            const ask = [people[who], people[as], pods(namespace)];
            const [before, once] = [false, true].map((isAllowed) =>
              model.payerFor(payingUser, namespace, isAllowed),
            );
            tenancy.noteAnswer(...ask, 403);
            tenancy.noteAnswer(...ask, status);
            const { tenant, limitedBy } = tenancy.payerFor(...ask);
            assert.equal(`${tenant.name} ${limitedBy.name}`, status === 200 ? once : before);
            assert.ok(tenancy.tenantNamed(tenant.name));

            const groups = payingUser.groups.map((group) => ['group', group]);
            const query = new URLSearchParams([
              ['user', payingUser.username],
              ['namespace', namespace],
              ...groups,
            ]);
            const explained = explain(tenancy, readExplainQuery(query));
            const asExplained = { ...payingUser, groups: explained.groups };
            assert.deepEqual(
              [explained, explained.onceAllowed ?? explained].map(
                (it) => `${it.tenant} ${it.limitedBy}`,
              ),
              [false, true].map((isAllowed) => model.payerFor(asExplained, namespace, isAllowed)),
            );
            for (const { by } of [...explained.memberOf, ...explained.namespaceHeldBy])
              assert.match(by, /\S$/);
          }
        }
      },
    ),
    { seed: 1, numRuns: 200 },
  );
});
