import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { brakeRequestSchema } from '../../src/admission/brakes/brake.ts';
import { Brakes, MAX_BRAKES } from '../../src/admission/brakes/brakes.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { createLog } from '../../src/telemetry/log.ts';

const log = createLog('silent');
const PODS = '/api/v1/namespaces/n/pods';
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/n/leases';
const team = { name: 'team' };

function rig() {
  const clock = { nowMs: Date.UTC(2030, 0) };
  const replica = () => new Brakes(log, () => clock.nowMs);
  return { clock, replica, brakes: replica() };
}
const set = (brakes, config) =>
  brakes.set(brakeRequestSchema.parse({ qps: 0, durationSeconds: 60, ...config }), 'sre');
const ask = (
  brakes,
  {
    method = 'GET',
    path = PODS,
    tenant = team,
    limitedBy = tenant,
    user = 'ann',
    caller = user,
    userAgent = '',
  } = {},
) =>
  brakes.rejectionFor(
    { payer: { tenant, limitedBy, user }, caller, userAgent },
    parseRequest(method, path),
  );
const idsOf = (brakes) =>
  brakes
    .list()
    .map(({ id }) => id)
    .sort();
const carried = (brakes) => JSON.parse(JSON.stringify(brakes.state()));

it('holds the requests that match every part', () => {
  const scale = '/apis/apps/v1/namespaces/n/deployments/d/scale';
  const cases = [
    [
      { tenant: 'team' },
      { tenant: { name: 'team/ci', parent: team } },
      { tenant: { name: 'team-2' } },
    ],
    [{ tenant: 'argo' }, { limitedBy: { name: 'argo' } }, {}],
    [{ user: 'a*n' }, {}, { user: 'anna' }],
    [{ user: 'front' }, { caller: 'front' }, {}],
    [{ userAgent: 'op' }, { userAgent: 'op/v1 (linux)' }, { userAgent: 'operator/v1' }],
    [{ userAgent: 'op/v1' }, { userAgent: 'op/v1 (linux)' }, { userAgent: 'op/v11' }],
    [{ user: 'ann', tenant: 'team' }, {}, { user: 'bob' }],
    [{ user: '*', verbs: ['LIST'] }, {}, { path: `${PODS}/p` }],
    [{ user: '*', namespaces: ['n'] }, {}, { path: '/api/v1/pods' }],
    [{ user: '*', resources: ['pods'] }, { path: `${PODS}/p/log` }, { path: '/version' }],
    [{ user: '*', resources: ['pods/log'] }, { path: `${PODS}/p/log` }, {}],
    [
      { user: '*', resources: ['deployments.apps/scale'] },
      { path: scale },
      { path: scale.replace('apps', 'x') },
    ],
    [{ user: '*' }, { path: LEASES }, { method: 'PUT', path: `${LEASES}/l` }],
    [{ user: '*' }, { method: 'PUT', path: '/apis/x.io/v1/leases/l' }, { path: `${LEASES}/l` }],
  ];
  for (const [config, held, spared] of cases) {
    const { brakes } = rig();
    set(brakes, config);
    assert.equal(ask(brakes, held)?.code, 429, JSON.stringify([config, held]));
    assert.equal(ask(brakes, spared), undefined, JSON.stringify([config, spared]));
  }
});

it('slows to its rate, spends nothing on a refused request, and ends on time', () => {
  const { brakes, clock } = rig();
  const { id } = set(brakes, { user: 'ann', qps: 2 });
  set(brakes, { user: 'ann', verbs: ['create'] });
  const passed = (tries, request?) =>
    Array.from({ length: tries }, () => ask(brakes, request)).filter((rejection) => !rejection)
      .length;
  assert.equal(passed(5, { method: 'POST' }), 0);
  assert.equal(passed(5), 2);
  assert.match(ask(brakes).message, new RegExp(`tenant "team".*${id} slows such requests to 2 a`));
  clock.nowMs += 500;
  assert.equal(passed(5), 1);
  clock.nowMs += 59_500;
  assert.equal(passed(5), 5);
  assert.deepEqual(brakes.state(), { brakes: [], lifts: [] });
});

it('keeps to its rate when the clock is set back', () => {
  const { brakes, clock } = rig();
  set(brakes, { user: 'ann', qps: 2 });
  clock.nowMs -= 3_600_000;
  const passes = () => ask(brakes) === undefined;
  assert.deepEqual([passes(), passes(), passes()], [true, true, false]);
  clock.nowMs += 500;
  assert.deepEqual([passes(), passes()], [true, false]);
});

it('takes an order twice as once, and refuses what passes a limit', () => {
  const { brakes } = rig();
  assert.equal(set(brakes, { id: 'x', user: 'a' }), set(brakes, { id: 'x', user: 'a' }));
  assert.match(set(brakes, { id: 'x', user: 'b' }).message, /taken/);
  assert.match(set(brakes, { user: 'a'.repeat(1024) }).message, /1024 bytes/);
  for (let i = 1; i < MAX_BRAKES; i++) set(brakes, { user: 'a' });
  assert.match(set(brakes, { user: 'a' }).message, /At most 32/);
  assert.ok(brakes.lift('x', 'sre') && brakes.lift('x', 'sre') && !brakes.lift('y', 'sre'));
  assert.match(set(brakes, { id: 'x', user: 'a' }).message, /lifted/);
});

it('replicas agree whatever the order of news, and an old state revives no lifted brake', () => {
  const at = fc.nat(2);
  const step = fc.tuple(fc.constantFrom('set', 'lift', 'tell'), at, at, fc.nat(5));
  const property = fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
    const { replica } = rig();
    const group = [replica(), replica(), replica()];
    const [wasSet, wasLifted, history] = [new Set(), new Set(), []];
    for (const [what, here, there, number] of steps) {
      const id = `b${number}`;
      if (what === 'tell') group[there].merge(carried(group[here]));
      else if (what === 'lift') void (group[here].lift(id, 'sre') && wasLifted.add(id));
      else if (!('code' in set(group[here], { id, user: 'a' }))) wasSet.add(id);
      history.push(carried(group[here]));
    }
    for (const each of group) {
      for (const state of [...group.map(carried), ...history]) each.merge(state);
      assert.deepEqual(idsOf(each), [...wasSet].filter((id) => !wasLifted.has(id)).sort());
    }
  });
  fc.assert(property, { seed: 5, numRuns: 40 });
});

it('passes over junk and old news in silence, and bounds its state', () => {
  const { brakes, replica, clock } = rig();
  const other = replica();
  const good = set(other, { user: 'ann' });
  let changes = 0;
  brakes.onChange(() => changes++);
  const bad = [
    null,
    { ...good, id: 'a', user: undefined },
    { ...good, id: 'b', expiresAt: '2999-01-01T00:00:00Z' },
  ];
  for (const junk of [null, 7, { brakes: 'x' }, { brakes: bad, lifts: bad }]) brakes.merge(junk);
  assert.equal(changes, 0);
  brakes.merge({ brakes: [...bad, good] });
  brakes.merge(carried(other));
  assert.deepEqual([changes, idsOf(brakes)], [1, [good.id]]);

  for (let i = 0; i < 300; i++, clock.nowMs++) brakes.lift(set(brakes, { user: 'a' }).id, 'sre');
  assert.equal(brakes.state().lifts.length, 128);
});
