import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { startHoldingWebhook } from '../support/cluster/holding-webhook.ts';
import {
  neighboursPolicy,
  NOISY_MAPS,
  startNeighbours,
  tally,
  times,
  untilIdle,
} from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

let sandbox, proxy, noisy;

before(async () => {
  // This etcd is too old to serve streaming lists through the watch cache.
  const serverFlags = ['--feature-gates=WatchList=true', '--watch-cache-sizes=limitranges#0'];
  sandbox = await startNeighbours({ serverFlags });
  proxy = await startTestProxy(sandbox, { policy: neighboursPolicy(1) });
  noisy = proxy.client('noisy');
});
after(() => {
  noisy?.close();
  return sandbox?.stop();
});

const ofNoisy = async (name) => (await proxy.metric(name, { tenant: 'noisy' })) ?? 0;

it('parks writes that wait on a webhook, which calls back through the only seat', async (t) => {
  // More than the seat and all headroom hold, so only parking lets them all reach the webhook.
  const WRITES = 20;
  const webhook = await startHoldingWebhook(sandbox);
  t.after(webhook.close);

  const create = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(webhook.object),
  };
  const writes = times(WRITES, () => noisy.send(NOISY_MAPS, create));
  await waitUntil(
    'every write to wait in the webhook',
    () => webhook.heldCount() === WRITES,
    25_000,
  );
  // The webhook's calls, one for each write, are answered before any write is let go.
  const callsBack = await Promise.all(times(WRITES, () => noisy.send('/api/v1/namespaces/noisy')));
  assert.deepEqual(tally(callsBack.map(({ status }) => status)), { 200: WRITES });
  assert.ok((await ofNoisy('current_parked_seats')) >= WRITES - 9);
  const responses = await webhook.releaseFor(writes);
  assert.deepEqual(tally(responses.map(({ status }) => status)), { 201: WRITES });
  await untilIdle(proxy);
});

it('relays a large streaming list, and charges it as heavy work until its replay ends', async () => {
  const path = '/api/v1/namespaces/noisy/limitranges';
  const annotations = { padding: 'x'.repeat(200_000) };
  for (const name of 'abcde')
    await sandbox.request('POST', path, { metadata: { name, annotations } });
  const earlierSeatSeconds = await ofNoisy('seat_seconds_total');
  const query =
    'watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';
  const { head, leave } = noisy.start(`${path}?${query}`);
  let events = '';
  (await head).body.on('data', (chunk) => (events += chunk));
  await waitUntil('the end of the initial events', () => events.includes('initial-events-end'));
  assert.equal(events.match(/"type":"ADDED"/g).length, 5);

  await waitUntil(
    'the seats to be freed',
    async () => (await ofNoisy('current_executing_seats')) === 0,
  );
  assert.equal(await ofNoisy('current_watches'), 1);
  // A megabyte widens the replay to 8 seats, which it holds for a silence of at least 0.15 s.
  assert.ok((await ofNoisy('seat_seconds_total')) - earlierSeatSeconds >= 8 * 0.15);
  leave();
  await untilIdle(proxy);
});

it('shows the work of a replay in metrics and top while its watch is open and silent', async (t) => {
  const [quiet, admin] = [proxy.client('quiet'), proxy.client('admin')];
  t.after(() => [quiet, admin].forEach((client) => client.close()));
  const ofQuiet = (name) => proxy.metric(name, { tenant: 'quiet' });
  assert.equal(await ofQuiet('work_seconds_total'), 0);

  // There is nothing to replay, so no byte follows the headers.
  const { head, leave } = quiet.start('/api/v1/namespaces/quiet/limitranges?watch=1');
  assert.equal((await head).status, 200);
  const row = await waitUntil('the replay to show in top', async () => {
    const [row] = (await admin.send('/evenkeel/v1/top?tenant=quiet')).json().tenants;
    return row.workSeats > 0 && row;
  });
  assert.equal(row.watches, 1);
  // The lull that ends a replay holds a seat, but is no work.
  assert.ok(row.usedSeats > row.workSeats);
  const workSeconds = await ofQuiet('work_seconds_total');
  assert.ok(workSeconds > 0 && workSeconds < (await ofQuiet('seat_seconds_total')));
  leave();
  await untilIdle(proxy);
  assert.equal(await ofQuiet('work_seconds_total'), workSeconds);
});

it('keeps the bytes of large responses apart, for quick and slow readers at once', async () => {
  const path = '/api/v1/namespaces/noisy/secrets';
  const data = (name) => ({ value: btoa(name.repeat(150_000)) });
  const names = ['abc', 'defg', 'hijkl'];
  for (const name of names)
    await sandbox.request('POST', path, { metadata: { name }, data: data(name) });
  const http1 = proxy.client('noisy', 'http/1.1');
  await Promise.all(
    times(30, async (i) => {
      const name = names[i % 3];
      const response = await (i % 2 ? noisy : http1).open(`${path}/${name}`);
      if (i % 5 === 0) await new Promise((resolve) => setTimeout(resolve, 300));
      assert.ok(
        JSON.parse(await response.bytes()).data.value === data(name).value,
        `reply ${i} differs`,
      );
    }),
  ).finally(() => http1.close());
});
