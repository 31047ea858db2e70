import assert from 'node:assert/strict';
import { it } from 'node:test';
import { weighTenants } from '../../src/operator/shares.ts';
import { BUILT_IN_POLICY } from '../../src/policy/complete-policy.ts';
import { noActivity } from '../../src/telemetry/activity/tenant-activity.ts';
import { flood, simulation, snapshot, steady, tenant } from '../admission/model.ts';

const WINDOW_SECONDS = 10;

/** Whom `top` marks in each of three windows, while one tenant floods the model server. */
function markedInFlood(kind, floodMode, victimMode) {
  const tenants = [
    tenant('cause', 10, { mode: floodMode }),
    tenant('victim', 10, { mode: victimMode }),
  ];
  const registry = { tenantNamed: (name) => tenants.find((each) => each.name === name) };
  const sim = simulation(BUILT_IN_POLICY.seats);
  sim.add(flood(tenants[0], kind));
  sim.add(steady(tenants[1]));
  sim.clock.advance(5000);
  return Array.from({ length: 3 }, () => {
    const before = tenants.map(({ name }) => snapshot(sim, name));
    sim.clock.advance(WINDOW_SECONDS * 1000);
    const activities = before.map(({ tenant: name, seatSeconds, workSeconds }) => ({
      ...noActivity(name),
      usedSeats: (snapshot(sim, name).seatSeconds - seatSeconds) / WINDOW_SECONDS,
      workSeats: (snapshot(sim, name).workSeconds - workSeconds) / WINDOW_SECONDS,
    }));
    const { seatLimit, workClock, targetSlowdown } = sim.admission.controller;
    const isServerSlow = workClock.slowdown > targetSlowdown;
    const rows = weighTenants(activities, registry, { seatLimit, isServerSlow });
    return rows.filter((row) => row.overShare).map((row) => row.tenant);
  });
}

for (const kind of ['get', 'list', 'write']) {
  for (const [floodMode, victimMode] of [
    ['enforce', 'enforce'],
    ['observe', 'observe'],
    ['observe', 'enforce'],
  ]) {
    it(`marks only the cause of a ${kind} flood in ${floodMode} mode, with its victim in ${victimMode} mode`, () => {
      assert.deepEqual(markedInFlood(kind, floodMode, victimMode), [
        ['cause'],
        ['cause'],
        ['cause'],
      ]);
    });
  }
}
