import assert from 'node:assert/strict';
import { it } from 'node:test';
import { covers, NO_CONFINEMENT } from '../../src/direct/confinement/confined.ts';
import { IN_VAIN_AFTER_MS, Judge } from '../../src/direct/confinement/judge.ts';
import { Attributor } from '../../src/direct/sampling/attribution.ts';
import { DumpReader } from '../../src/direct/sampling/dump.ts';
import { loadsOf } from '../../src/direct/sampling/usage.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { readPolicy } from '../support/read-policy.ts';

const POLICY = `
version: 1
tenants:
  - { name: a, namespaces: [a] }
  - { name: b, namespaces: [b] }
  - { name: mixed, namespaces: [mixed] }
  - { name: watched, namespaces: [watched], mode: observe }
  - { name: operators, shared: true, subjects: [{ kind: ServiceAccount, namespace: mixed, name: operator }] }
  - { name: on-call, exempt: true, subjects: [{ kind: User, name: sre }] }
`;
const account = (namespace, name) => `system:serviceaccount:${namespace}:${name}`;
const flood = (userAt, count = 200, kind = 'get pods') =>
  Array.from({ length: count }, (_, at) => ({ user: userAt(at % 50), kind, namespace: 'b' }));
const accountsIn = (namespace, count, kind) => flood((at) => account(namespace, at), count, kind);

/** A server whose workers share their time among what executes, with a level of three seats for each of its size. */
function cluster({ workers = 2, routed = () => 0 } = {}) {
  const tenancy = new Tenancy();
  tenancy.setPolicy(readPolicy(POLICY).policy);
  const attributor = new Attributor(tenancy, { userNamed: () => undefined });
  const mayConfineAllAccounts = (namespace) =>
    attributor.tenantOfAccountsIn(namespace) !== undefined;
  const judge = new Judge({ level: 'narrow', mayStay: () => true, mayConfineAllAccounts });
  const state = { ...NO_CONFINEMENT, nowMs: 0, slowdown: 1, everConfined: new Set() };

  /** `floor` is a slowdown that no request causes. The quiet user always asks for a tenth of a worker. */
  function run(forMs, requests, floor = 1) {
    for (const endMs = state.nowMs + forMs; state.nowMs < endMs; state.nowMs += 600) {
      let freeSeats = Math.round(3 * state.size);
      const place = (request) => {
        const isHeld = state.confined.some((each) => covers(each, request.user));
        return {
          level: isHeld ? 'narrow' : 'wide',
          seats: isHeld && freeSeats-- <= 0 ? 0 : 1,
          ...request,
        };
      };
      const rows = requests.map(place);
      const slowdown = (state.slowdown = Math.max(
        floor,
        rows.filter(({ seats }) => seats > 0).length / workers,
      ));
      rows.push(...flood(() => 'quiet', Math.round(slowdown / 10)).map(place));
      const loads = loadsOf(rows, attributor, routed);
      const latency = { slowdown, latencyMs: slowdown };
      Object.assign(
        state,
        judge.next(state, { nowMs: state.nowMs, loads, latency, targetSlowdown: 4 }),
      );
      for (const { user } of state.confined) state.everConfined.add(user);
    }
    return state.confined.map(({ user }) => user).sort();
  }
  return Object.assign(state, { run });
}

for (const workers of [2, 16]) {
  it(`keeps a server of ${workers} workers busy and responsive, and releases within two minutes`, () => {
    const server = cluster({ workers });
    assert.deepEqual(server.run(5000, accountsIn('a', 100 * workers)), [account('a', '*')]);
    server.run(120_000, accountsIn('a', 100 * workers));
    assert.ok(server.slowdown >= 4 && server.slowdown <= 8, `${server.slowdown}`);
    assert.deepEqual([...server.everConfined], [account('a', '*')]);
    assert.deepEqual(server.run(90_000, accountsIn('a', 2)), []);
  });
}

it('confines nobody on a server that bears its load, nor for a short burst', () => {
  const server = cluster({ workers: 64 });
  server.run(600_000, accountsIn('a', 200));
  server.run(1800, accountsIn('a', 5000));
  server.run(10_000, []);
  assert.equal(server.everConfined.size, 0);
});

it('releases the tenant that has stopped, while another floods on', () => {
  const server = cluster();
  assert.deepEqual(
    server.run(
      70_000,
      accountsIn('a', 150).flatMap((request, at) => [
        request,
        ...accountsIn('b', 150).slice(at, at + 1),
      ]),
    ),
    [account('a', '*'), account('b', '*')],
  );
  assert.deepEqual(server.run(70_000, [...accountsIn('a', 200), ...accountsIn('b', 5)]), [
    account('a', '*'),
  ]);
});

it('never confines system, exempt, shared or observed tenants, nor their victim', () => {
  for (const user of [
    account('kube-system', 'x'),
    'system:node:n',
    'sre',
    account('mixed', 'operator'),
    account('watched', 'x'),
  ]) {
    const server = cluster();
    server.run(30_000, [...flood(() => user), ...accountsIn('b', 20)]);
    assert.deepEqual([...server.everConfined], [], user);
  }
});

it("confines by name where a namespace also has another tenant's account", () => {
  const confined = cluster().run(10_000, accountsIn('mixed', 200));
  assert.ok(confined.length >= 45 && !confined.includes(account('mixed', '*')));
});

it('confines a stranger by name as default, and not the tenant whose namespace it names', () => {
  const server = cluster();
  server.run(
    5000,
    flood(() => 'stranger'),
  );
  assert.deepEqual(
    server.confined.map(({ user, tenant }) => [user, tenant]),
    [['stranger', 'default']],
  );
  assert.ok(
    server
      .run(
        5000,
        flood(() => 'renamed'),
      )
      .includes('renamed'),
  );
});

it('takes no routed request for a direct one', () => {
  assert.deepEqual(cluster({ routed: () => 4 }).run(30_000, accountsIn('a', 200)), []);
});

it('lets go, and stays out, when confining does not make the server quicker', () => {
  const server = cluster();
  assert.equal(server.run(5000, accountsIn('a', 60), 50).length, 1);
  assert.deepEqual(server.run(IN_VAIN_AFTER_MS + 3000, accountsIn('a', 60), 50), []);
  server.everConfined.clear();
  server.run(120_000, accountsIn('a', 60), 50);
  assert.equal(server.everConfined.size, 0);
});

it('reads nothing from a dump of another form', () => {
  assert.equal(
    new DumpReader('own').read('PriorityLevelName, User, Seats\nexempt, admin, 1\n', ''),
    undefined,
  );
});

it("spares a victim whose backlog runs as the flood's own leaves the server", () => {
  const server = cluster();
  server.run(5000, accountsIn('a', 200));
  server.run(
    6000,
    accountsIn('a', 200).map((request) => ({ ...request, level: 'wide', seats: 1 })),
  );
  server.run(1800, [...accountsIn('a', 200), ...flood(() => account('b', 'victim'), 300)]);
  server.run(20_000, accountsIn('a', 200));
  assert.deepEqual([...server.everConfined], [account('a', '*')]);
});

it('judges strangers together, so that a tenant is not one of fifty', () => {
  const server = cluster();
  server.run(20_000, [...flood((at) => `stranger-${at}`), ...accountsIn('b', 4)]);
  assert.deepEqual(new Set(server.confined.map(({ tenant }) => tenant)), new Set(['default']));
  assert.ok(!server.everConfined.has(account('b', 0)));
});
