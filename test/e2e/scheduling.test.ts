import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { after, before, it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import {
  neighboursPolicy,
  NOISY_MAPS,
  startNeighbours,
  tally,
  times,
  untilIdle,
} from '../support/neighbours.ts';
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
  let arrived = 0;
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const webhook = createServer(sandbox.serving, async (request, response) => {
    const review = await json(request);
    const { uid, dryRun } = review.request;
    if (!dryRun) arrived++;
    const allowed =
      !dryRun && (await released.then(() => noisy.send('/api/v1/namespaces/noisy'))).status === 200;
    response.end(JSON.stringify({ ...review, request: undefined, response: { uid, allowed } }));
  });
  await once(webhook.listen(0, '127.0.0.1'), 'listening');
  t.after(() => webhook.close().closeAllConnections());
  await sandbox.request(
    'POST',
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
    {
      metadata: { name: 'slow' },
      webhooks: [
        {
          name: 'slow.example.com',
          clientConfig: {
            url: `https://127.0.0.1:${webhook.address().port}`,
            caBundle: btoa(sandbox.ca),
          },
          rules: [
            {
              operations: ['CREATE'],
              apiGroups: [''],
              apiVersions: ['v1'],
              resources: ['configmaps'],
            },
          ],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          timeoutSeconds: 30,
        },
      ],
    },
  );
  const object = { metadata: { generateName: 'hooked-' } };
  await waitUntil('the webhook to be in force', async () => {
    const { text } = await sandbox.request('POST', `${NOISY_MAPS}?dryRun=All`, object);
    return text.includes('denied the request');
  });

  const create = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(object),
  };
  const replies = Promise.all(times(WRITES, () => noisy.send(NOISY_MAPS, create)));
  await waitUntil('every write to wait in the webhook', () => arrived === WRITES, 25_000);
  assert.ok((await ofNoisy('current_parked_seats')) >= WRITES - 9);
  release();
  assert.deepEqual(tally((await replies).map(({ status }) => status)), { 201: WRITES });
  await untilIdle(proxy);
});

it('relays a streaming list, and charges it as heavy work until its replay ends', async () => {
  const path = '/api/v1/namespaces/noisy/limitranges';
  for (const name of ['a', 'b']) await sandbox.request('POST', path, { metadata: { name } });
  const earlierSeatSeconds = await ofNoisy('seat_seconds_total');
  const query =
    'watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';
  const { head, leave } = noisy.start(`${path}?${query}`);
  let events = '';
  (await head).body.on('data', (chunk) => (events += chunk));
  await waitUntil('the end of the initial events', () => events.includes('initial-events-end'));
  assert.equal(events.match(/"type":"ADDED"/g).length, 2);

  await waitUntil(
    'the seats to be freed',
    async () => (await ofNoisy('current_executing_seats')) === 0,
  );
  assert.equal(await ofNoisy('current_watches'), 1);
  // An unknown replay holds 8 seats for a silence of at least 0.15 s.
  assert.ok((await ofNoisy('seat_seconds_total')) - earlierSeatSeconds >= 8 * 0.15);
  leave();
  await untilIdle(proxy);
});

it('keeps the bytes of large replies apart, for quick and slow readers at once', async () => {
  const path = '/api/v1/namespaces/noisy/secrets';
  const data = (name) => ({ value: btoa(name.repeat(150_000)) });
  const names = ['abc', 'defg', 'hijkl'];
  for (const name of names)
    await sandbox.request('POST', path, { metadata: { name }, data: data(name) });
  const http1 = proxy.client('noisy', 'http/1.1');
  await Promise.all(
    times(30, async (i) => {
      const name = names[i % 3];
      const reply = await (i % 2 ? noisy : http1).open(`${path}/${name}`);
      if (i % 5 === 0) await new Promise((resolve) => setTimeout(resolve, 300));
      assert.ok(
        JSON.parse(await reply.bytes()).data.value === data(name).value,
        `reply ${i} differs`,
      );
    }),
  ).finally(() => http1.close());
});
