import assert from 'node:assert/strict';
import { it } from 'node:test';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { Activity } from '../../src/telemetry/activity/activity.ts';
import { tenantActivitySchema } from '../../src/telemetry/activity/tenant-activity.ts';
import { TOP_K_SIZE } from '../../src/telemetry/activity/top-k.ts';

const info = parseRequest('GET', '/apis/apps/v1/deployments');
const from = (user, userAgent = 'x') => ({
  payer: { tenant: { name: 'a' }, user },
  userAgent,
  info,
});
const cost = (workSeatMs, heldSeatMs = workSeatMs) => ({ workSeatMs, heldSeatMs });

it('gives means over the window, and forgets a tenant that has gone quiet', () => {
  let nowMs = 0;
  const open = [{ tenant: 'b', queued: 0, watches: 3, streams: 0 }];
  const activity = new Activity({ snapshots: () => open }, () => nowMs);
  for (; nowMs < 62_000; nowMs += 100) {
    activity.noteServed(
      from('ann'),
      30,
      cost(50, 200),
      nowMs % 200 === 0 ? 'rate-limit' : undefined,
    );
    activity.noteRefused(from('ann'), 'brake');
  }
  assert.deepEqual(tenantActivitySchema.parse(activity.busiest(1)[0]), {
    tenant: 'a',
    usedSeats: 2,
    workSeats: 0.5,
    requestsPerSecond: 10,
    waitMsPerSecond: 300,
    refusedPerSecond: { brake: 10 },
    wouldRefusePerSecond: { 'rate-limit': 5 },
    queued: 0,
    watches: 0,
    streams: 0,
  });
  assert.equal(activity.consumersOf(['a']).requestKinds[0].name, 'list deployments.apps');
  nowMs += 15_000;
  assert.deepEqual([...activity.byTenant().keys()], ['b']);
});

it('finds the costliest user among any number of names, in bounded memory', () => {
  const activity = new Activity({ snapshots: () => [] }, () => 0);
  for (let i = 0; i < 5000; i++) {
    activity.noteServed(from(`user-${i}`, `${i}${'x'.repeat(1000)}`), 0, cost(1));
    if (i >= 2500 && i % 5 === 0) activity.noteServed(from('late-hog'), 0, cost(2));
  }
  const { users, userAgents } = activity.consumersOf(['a']);
  assert.deepEqual(users[0], {
    name: 'late-hog',
    usedSeats: 1,
    workSeats: 1,
    requestsPerSecond: 500,
    refusedPerSecond: 0,
  });
  assert.equal(users.length, TOP_K_SIZE);
  assert.ok(userAgents.every(({ name }) => name.length <= 200));
});

it('tells the group of the busiest tenants, by cost, rejections and queue alike', () => {
  const open = [{ tenant: 'queues', queued: 600, watches: 0, streams: 0 }];
  const activity = new Activity({ snapshots: () => open }, () => 0);
  const of = (name) => ({ ...from('ann'), payer: { tenant: { name }, user: 'ann' } });
  for (let i = 1; i <= 500; i++) activity.noteServed(of(`t${i}`), 0, cost(i));
  for (let i = 0; i < 2000; i++) activity.noteRefused(of('refused'), 'brake');
  assert.deepEqual(
    activity.busiest(4).map(({ tenant }) => tenant),
    ['refused', 'queues', 't500', 't499'],
  );
  assert.equal(activity.busiest(1000).length, 502);
});

it('ranks callers by their work, not by the seats in which they wait', () => {
  const activity = new Activity({ snapshots: () => [] }, () => 0);
  activity.noteServed(from('waits'), 0, cost(100, 9000));
  activity.noteServed(from('works'), 0, cost(2000));
  assert.deepEqual(
    activity.consumersOf(['a']).users.map((user) => [user.name, user.usedSeats, user.workSeats]),
    [
      ['works', 2, 2],
      ['waits', 9, 0.1],
    ],
  );
});
