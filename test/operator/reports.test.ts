import assert from 'node:assert/strict';
import { it } from 'node:test';
import { brakeRequestSchema } from '../../src/admission/brakes/brake.ts';
import { Brakes } from '../../src/admission/brakes/brakes.ts';
import { renderTop } from '../../src/cli/output/top-table.ts';
import { Reports } from '../../src/operator/reports.ts';
import { Activity } from '../../src/telemetry/activity/activity.ts';
import { noActivity, tenantActivitySchema } from '../../src/telemetry/activity/tenant-activity.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { readPolicy } from '../support/read-policy.ts';

const busy = (tenant, usedSeats, workSeats = usedSeats) => ({
  ...noActivity(tenant),
  usedSeats,
  workSeats,
  requestsPerSecond: 1,
});

function rig(policyText, slowdown = 1) {
  const tenancy = new Tenancy();
  tenancy.setPolicy(readPolicy(policyText).policy);
  const controller = { workClock: { slowdown }, targetSlowdown: 4, groupLimit: 1 };
  const activity = new Activity({ snapshots: () => [] });
  const brakes = new Brakes(createLog('silent'));
  const direct = {
    seatsByTenant: () => new Map(),
    confinedByTenant: () => new Map(),
    users: () => [],
    isConfined: () => false,
    tenantOf: (user) => /^system:serviceaccount:(\w+):/.exec(user)?.[1] ?? 'default',
  };
  const reports = new Reports({ tenancy, controller, brakes, activity, direct, policy: {} });
  return { tenancy, brakes, reports, controller };
}

it('adds up a group, and divides what is owed among the active tenants and their families', () => {
  const { reports, controller } = rig(`
    version: 1
    tenants:
      - {name: a, shares: 10, namespaces: [a]}
      - {name: b, shares: 30, namespaces: [b, b-ci], tenants: [{name: ci, shares: 20, namespaces: [b-ci]}]}
      - {name: idle, shares: 500, namespaces: [idle]}
      - {name: sre, exempt: true, subjects: [{kind: Group, name: sre}]}`);
  const peers = [
    { name: 'one', ageMs: 0, activity: [busy('a', 2), busy('b/ci', 3), busy('gone', 9)] },
    { name: 'two', ageMs: 0, activity: [busy('a', 4), busy('b', 1), busy('sre', 5)] },
    { name: 'silent', ageMs: 60_000, activity: [busy('idle', 50)] },
  ];
  controller.groupLimit = 10;
  reports.group = { name: 'me', peers: () => peers };

  const top = reports.top(5);
  assert.deepEqual(
    top.tenants.map((row) => [row.tenant, row.shareOwed, row.shareUsed, row.overShare]),
    [
      ['a', 0.25, 0.6, true],
      ['sre', 0, 0, false],
      ['b/ci', 0.5, 0.3, false],
      ['b', 0.25, 0.1, false],
      ['idle', 0, 0, false],
    ],
  );
  const text = renderTop(top);
  assert.match(text, /^15 seats in use, limit 10;.*replicas: 3; silent and left out: silent\n/);
  assert.match(text, /^a +25% +60% +6\.0 .* over share\n[^]*\nand 2 more\n$/m);
  assert.deepEqual(
    reports.topOf('b', 9).tenants.map(({ tenant }) => tenant),
    ['b', 'b/ci'],
  );
});

function topOfPeers(...activities) {
  const { reports, controller } = rig(
    '{version: 1, tenants: [{name: a, namespaces: [a]}, {name: b, namespaces: [b]}]}',
  );
  const peers = activities.map((activity, i) => ({ name: `peer-${i}`, ageMs: 0, activity }));
  controller.groupLimit = 10;
  reports.group = { name: 'me', peers: () => peers };
  return reports.top(2);
}
const figuresOf = ({ tenants }) =>
  tenants.map((row) => [row.tenant, row.usedSeats, row.workSeats, row.shareUsed, row.overShare]);

it('marks the tenant that causes the work, however many seats its victim waits in', () => {
  const top = topOfPeers([busy('a', 600, 0.1), busy('b', 200, 4.9)], [busy('b', 200, 5)]);
  assert.deepEqual(figuresOf(top), [
    ['b', 400, 9.9, 0.99, true],
    ['a', 600, 0.1, 0.01, false],
  ]);
  assert.match(renderTop(top), / WORK +DIRECT +NOTE\nb +50% +99% +400 .* 9\.9 +0 +over share\n/);
});

it('marks nobody while seats are free, and a lone tenant only beyond the limit', () => {
  const isMarked = (...activity) => topOfPeers(activity).tenants.some((row) => row.overShare);
  assert.deepEqual(
    [isMarked(busy('a', 7), busy('b', 1)), isMarked(busy('a', 10)), isMarked(busy('a', 100, 10))],
    [false, false, true],
  );
});

it('marks a tenant that has queued under a lower limit, but not one at its own ceiling', () => {
  function isMarked(limits) {
    const { reports, controller } = rig(
      `{version: 1, tenants: [{name: a, namespaces: [a], limits: ${limits}}]}`,
    );
    const activity = [{ ...busy('a', 16), waitMsPerSecond: 40_000 }, busy('default', 0.1)];
    controller.groupLimit = 25;
    reports.group = {
      name: 'me',
      peers: () => [{ name: 'one', ageMs: 0, activity }],
    };
    return reports.top(1).tenants[0].overShare;
  }
  assert.deepEqual([isMarked('{}'), isMarked('{seats: 16}')], [true, false]);
});

it('marks an observed tenant under any limit, if the server is slow and it may be the cause', () => {
  function isMarked(slowdown, workSeats) {
    const { reports, controller } = rig('{version: 1, mode: observe}', slowdown);
    const activity = [busy('default', 100, workSeats)];
    controller.groupLimit = 200;
    reports.group = {
      name: 'me',
      peers: () => [{ name: 'one', ageMs: 0, activity }],
    };
    return reports.top(1).tenants[0].overShare;
  }
  assert.deepEqual([isMarked(50, 2), isMarked(2, 50), isMarked(500, 0.2)], [true, false, false]);
});

it('goes by seats held while a replica of version 0.1.0 reports no work', () => {
  const released = tenantActivitySchema.parse({
    tenant: 'a',
    usedSeats: 10,
    requestsPerSecond: 1,
    waitMsPerSecond: 0,
    refusedPerSecond: {},
    wouldRefusePerSecond: {},
    queued: 0,
    watches: 0,
    streams: 0,
  });
  const top = topOfPeers([released], [busy('a', 10, 0.1), busy('b', 980, 5)]);
  assert.deepEqual(figuresOf(top), [
    ['b', 980, 5, 0.98, true],
    ['a', 20, undefined, 0.02, false],
  ]);
  assert.match(renderTop(top), /^a .* - +0$/m);
});

it("shows a caller no brake on a neighbour's namespace", () => {
  const { tenancy, brakes, reports } = rig('version: 1');
  for (const [id, terms] of Object.entries({
    agent: { userAgent: 'kubectl' },
    own: { user: 'ann', namespaces: ['a'] },
    'agent-next-door': { userAgent: 'kubectl', namespaces: ['b'] },
    'all-next-door': { user: '*', namespaces: ['b'] },
  })) {
    brakes.set(brakeRequestSchema.parse({ id, qps: 0, durationSeconds: 600, ...terms }), 'sre');
  }
  const payer = { ...tenancy.payerFor(undefined), user: 'ann' };
  assert.deepEqual(
    reports.self({ payer, caller: 'ann', userAgent: 'kubectl/v1' }).brakes.map(({ id }) => id),
    ['agent', 'own'],
  );
});

it('shows a team every brake on it, whatever the user agent, and a stranger only its own', () => {
  const { tenancy, brakes, reports } = rig(
    '{version: 1, tenants: [{name: a, namespaces: [a]}, {name: b, namespaces: [b]}]}',
  );
  for (const [id, terms] of Object.entries({
    tenant: { tenant: 'a', userAgent: 'runaway' },
    account: { user: 'system:serviceaccount:a:robot' },
    agent: { userAgent: 'other-runaway' },
    ann: { user: 'ann', userAgent: 'runaway' },
    bob: { tenant: 'default', user: 'bob' },
  })) {
    brakes.set(brakeRequestSchema.parse({ id, qps: 0, durationSeconds: 600, ...terms }), 'sre');
  }
  const senderOf = (username, userAgent = 'kubectl') => {
    const payer = tenancy.payerFor({ username, groups: [], extra: {} }, undefined, {
      namespace: '',
    });
    return { payer, caller: username, userAgent };
  };
  brakes.rejectionFor(senderOf('system:serviceaccount:a:third', 'other-runaway'), { verb: 'get' });
  const seenBy = (username) => reports.self(senderOf(username)).brakes.map(({ id }) => id);
  assert.deepEqual(seenBy('system:serviceaccount:a:dev'), ['tenant', 'account', 'agent']);
  assert.deepEqual(seenBy('system:serviceaccount:b:dev'), []);
  assert.deepEqual(seenBy('ann'), ['ann']);
  assert.deepEqual(seenBy('system:anonymous'), []);
});
