import assert from 'node:assert/strict';
import { it } from 'node:test';
import { brakeOrderSchema } from '../../src/admission/brake.ts';
import { Brakes } from '../../src/admission/brakes.ts';
import { renderTop } from '../../src/cli/top-table.ts';
import { Reports } from '../../src/operator/reports.ts';
import { readPolicy } from '../../src/policy/read-policy.ts';
import { Activity } from '../../src/telemetry/activity.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { noActivity } from '../../src/telemetry/tenant-activity.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';

const busy = (tenant, usedSeats) => ({ ...noActivity(tenant), usedSeats, requestsPerSecond: 1 });

function rig(policyText) {
  const tenancy = new Tenancy();
  tenancy.setPolicy(readPolicy(policyText).policy);
  const admission = { seatLimit: 1, standings: () => [] };
  const brakes = new Brakes(createLog('silent'));
  const reports = new Reports({ tenancy, admission, brakes, activity: new Activity(admission) });
  return { tenancy, brakes, reports };
}

it('adds up a group, and divides what is owed among the active tenants and their families', () => {
  const { reports } = rig(`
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
  reports.group = { name: 'me', seatLimit: 10, peers: () => peers };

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

it("shows a caller no brake on a neighbour's namespace", () => {
  const { tenancy, brakes, reports } = rig('version: 1');
  for (const [id, terms] of Object.entries({
    agent: { userAgent: 'kubectl' },
    own: { user: 'ann', namespaces: ['a'] },
    'agent-next-door': { userAgent: 'kubectl', namespaces: ['b'] },
    'all-next-door': { user: '*', namespaces: ['b'] },
  })) {
    brakes.set(brakeOrderSchema.parse({ id, qps: 0, durationSeconds: 600, ...terms }), 'sre');
  }
  const payer = { ...tenancy.unidentifiedPayer, user: 'ann' };
  assert.deepEqual(
    reports.self({ payer, caller: 'ann', userAgent: 'kubectl/v1' }).brakes.map(({ id }) => id),
    ['agent', 'own'],
  );
});
