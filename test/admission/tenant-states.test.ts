import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { ALONE } from '../../src/admission/tenant-state.ts';
import { bench, GET, LIST, verdictsOf, WATCH, withLimits } from './bench.ts';
import {
  assertShares,
  atMost,
  configure,
  fixed,
  flood,
  request,
  simulation,
  subTenant,
  tenant,
} from './model.ts';

describe('tenants that come and go', () => {
  it('are forgotten once nothing of theirs is open, sub-tenants before their parent', () => {
    const { ask, admission } = bench(10);
    const names = () => admission.snapshots().map((each) => each.tenant);
    const watch = ask(subTenant(tenant('team'), 'ci'), WATCH);
    ask(tenant('idle'), GET).permit.release('completed');
    configure(admission, fixed(10), []);
    assert.deepEqual(names(), ['team', 'team/ci']);
    watch.permit.release('aborted');
    assert.deepEqual(names(), []);
  });

  it('do not pile up if nobody says that they have gone', () => {
    const { ask, admission } = bench(10);
    configure(admission, fixed(10), []);
    for (let count = 0; count < 5000; count++)
      ask(tenant(`passing-${count}`), GET).permit.release('completed');
    const asked = [];
    admission.configure(
      { seats: fixed(10), rateLimits: [] },
      { tenantNamed: (name) => void asked.push(name) },
    );
    atMost(asked.length, 1024);
  });
});

describe('standings and loads', () => {
  it('leave a sub-tenant’s work out of its parent’s', () => {
    const { ask, askMany, admission, clock } = bench(3);
    const team = tenant('team');
    const ci = subTenant(team, 'ci');
    ask(ci, WATCH).permit.responseStarted(200, false);
    ask(team, GET);
    askMany(3, ci, GET);
    ask(ci, LIST);
    clock.advance(100);
    const none = { parkedSeats: 0, streams: 0 };
    const snapshots = admission.snapshots();
    assert.deepEqual(
      snapshots.map(({ workSeconds, ...rest }) => ({ ...rest, hasWorked: workSeconds > 0 })),
      [
        { tenant: 'team', queued: 0, seats: 1, seatSeconds: 0.1, watches: 0, ...none },
        { tenant: 'team/ci', queued: 2, seats: 2, seatSeconds: 0.2, watches: 1, ...none },
      ].map((rest, at) => ({ ...rest, hasWorked: at === 1 })),
    );
    assert.deepEqual(admission.takeLoads(), [
      { tenant: team, usedSeatMs: 100, waitingSeats: 0, watches: 0, streams: 0 },
      { tenant: ci, usedSeatMs: 200, waitingSeats: 9, watches: 1, streams: 0 },
    ]);
    assert.deepEqual(
      admission.takeLoads().map(({ usedSeatMs }) => usedSeatMs),
      [0, 0],
    );
  });
});

describe('a replica’s terms', () => {
  it('scale a tenant’s weight, until they are left out', () => {
    const sim = simulation(fixed(16));
    const [a, b] = ['a', 'b'].map((name) =>
      sim.add(flood(tenant(name), request('get', { cpuMs: 3 }))),
    );
    sim.admission.setGroupAllocation(new Map([['a', { ...ALONE, sharePart: 1 / 3 }]]));
    sim.measure(2000, 4000);
    assertShares([a.cpuMs, b.cpuMs], [0.25, 0.75]);
    sim.admission.setGroupAllocation(new Map());
    sim.measure(1000, 4000);
    assertShares([a.cpuMs, b.cpuMs], [0.5, 0.5]);
  });

  it('take what is held elsewhere off its limits, but leave it one seat', () => {
    const { askMany, admission } = bench(100);
    const a = withLimits('a', { seats: 4, watches: 3 });
    admission.setGroupAllocation(
      new Map([['a', { ...ALONE, seatsElsewhere: 9, watchesElsewhere: 2 }]]),
    );
    const asked = [...askMany(2, a, WATCH), ...askMany(1, a, GET)];
    assert.deepEqual(verdictsOf(asked), ['seated', 'watch-limit', 'waiting']);
    admission.setGroupAllocation(new Map());
    assert.deepEqual(asked[2].verdicts, ['seated']);
  });
});
