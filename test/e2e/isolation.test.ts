// A frozen server holds every request where the proxy put it, so these tests need no stopwatch.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, afterEach, before, describe, it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { HEAVY_WIDTH } from '../../src/scheduler/seats.ts';
import { serviceAccountToken } from '../support/clients/caller.ts';
import { PROTOCOLS } from '../support/clients/client.ts';
import { connectRawHttp2 } from '../support/clients/raw-http2.ts';
import {
  besideQuietTenant,
  neighboursPolicy,
  NOISY_MAPS,
  QUIET_OBJECT,
  startNeighbours,
  tally,
  times,
  untilIdle,
} from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

const QUEUE_LIMIT = 1200;
const ACCOUNTS = times(1000, (i) => ({ name: `system:serviceaccount:noisy:fresh-${i}` }));
const UPGRADE = { connection: 'Upgrade', upgrade: 'websocket' };

let sandbox, proxy;
const clients = [];

before(async () => {
  sandbox = await startNeighbours({ users: ACCOUNTS });
  for (const name of ['a', 'b', 'c']) {
    const data = { text: name.repeat(400_000) };
    await sandbox.request('POST', NOISY_MAPS, { metadata: { name }, data });
  }
  await sandbox.request('POST', NOISY_MAPS, { metadata: { name: '0-small' } });
  const policy = neighboursPolicy(HEAVY_WIDTH, `limits: {queued: ${QUEUE_LIMIT}}`);
  proxy = await startTestProxy(sandbox, { policy });
});
afterEach(() => {
  sandbox.thawServer();
  for (const client of clients.splice(0)) client.close();
});
after(() => sandbox?.stop());

/** The proxy has reviewed its token, so that it needs no server to know the caller. */
async function clientOf(user, protocol = 'h2') {
  const client = proxy.client(user, protocol);
  clients.push(client);
  await client.send('/version');
  return client;
}

const ofNoisy = async (name, labels = {}) =>
  (await proxy.metric(name, { tenant: 'noisy', ...labels })) ?? 0;
const untilNoisy = (name, value) =>
  waitUntil(`${name} to be ${value}`, async () => (await ofNoisy(name)) === value, 20_000);

/** Freezes the server with every seat taken by one LIST. */
async function fillSeats(noisy) {
  await untilIdle(proxy);
  sandbox.freezeServer();
  noisy.start(NOISY_MAPS).head.then(
    ({ body }) => body.resume(),
    () => {},
  );
  await untilNoisy('current_executing_seats', HEAVY_WIDTH);
}

describe('a LIST in disguise', () => {
  const DISGUISES = [
    ...['?watch=1;x', '?watch=1%zz', '?watch=0&watch=1', '?Watch=1', '?watch=fal%C5%BFe'].map(
      (query) => [query],
    ),
    ...['?limit=1%zz', '?limit=0&limit=1', '?limit=-1', '?x=1;limit=1'].map((query) => [query]),
    ['?limit=1&resourceVersion=0'],
    ['?fieldSelector=metadata.name!=0-small'],
    ['?fieldSelector=metadata.name=0-small;x'],
    ['/'],
    ['%2F'],
    ['', UPGRADE],
    ['', { ...UPGRADE, upgrade: 'SPDY/3.1' }],
    ['', { 'accept-encoding': 'gzip' }],
    ['', { accept: 'application/vnd.kubernetes.protobuf' }],
  ];

  it('takes the seats of a LIST, although the proxy has learnt that its look-alikes are light', async () => {
    const noisy = await clientOf('noisy', 'http/1.1');
    const lookAlikes = ['/0-small', '?limit=1', '?fieldSelector=metadata.name=0-small'];
    for (const [tail, headers] of DISGUISES) {
      for (const light of lookAlikes) await noisy.send(NOISY_MAPS + light);
      await untilIdle(proxy);
      sandbox.freezeServer();
      const response = noisy.send(NOISY_MAPS + tail, { headers });
      const seats = await waitUntil('a seat', () => ofNoisy('current_executing_seats'));
      sandbox.thawServer();
      const { status, bytes, header } = await response;
      const what = `${tail} ${JSON.stringify(headers)}`;
      assert.equal(status, 200, what);
      assert.ok(bytes.length > 1_200_000 || header('content-encoding') === 'gzip', what);
      assert.equal(seats, HEAVY_WIDTH, what);
    }
  });

  it('waits in the queue, and so does a real watch or upgrade that replays', async () => {
    const noisy = await clientOf('noisy', 'http/1.1');
    await fillSeats(noisy);
    const dispatched = await ofNoisy('dispatched_requests_total');
    const replays = [['?watch=1'], ['?watch=1', UPGRADE], ['?watch=no&resourceVersion=0']];
    const asked = [...DISGUISES, ...replays];
    for (const [tail, headers] of asked) noisy.start(NOISY_MAPS + tail, { headers });
    await untilNoisy('current_inqueue_requests', asked.length);
    assert.equal(await ofNoisy('dispatched_requests_total'), dispatched);
  });
});

describe('giving up', () => {
  for (const protocol of PROTOCOLS) {
    it(`over ${protocol} is paid for, and sends nothing that was still waiting`, async () => {
      const noisy = await clientOf('noisy', protocol);
      await untilIdle(proxy);
      const [dispatched, paid] = await Promise.all(
        ['dispatched_requests_total', 'seat_seconds_total'].map((name) => ofNoisy(name)),
      );
      sandbox.freezeServer();
      const running = noisy.start(NOISY_MAPS);
      await untilNoisy('current_executing_seats', HEAVY_WIDTH);
      const waiting = times(30, () => noisy.start(NOISY_MAPS));
      await untilNoisy('current_inqueue_requests', 30);
      for (const { leave } of waiting) leave();
      await untilNoisy('current_inqueue_requests', 0);
      running.leave();
      await untilIdle(proxy);
      assert.equal(await ofNoisy('dispatched_requests_total'), dispatched + 1);
      // The server has not answered, so the seats stay taken for half a second.
      const charged = (await ofNoisy('seat_seconds_total')) - paid;
      assert.ok(charged > HEAVY_WIDTH * 0.45, `${charged} seat-seconds`);
    });
  }

  it('on running and waiting requests at once, by resets or by hanging up, loses no seat', async () => {
    const tails = ['?watch=1', '', '/0-small'];
    await besideQuietTenant(proxy, async () => {
      for (const [i, tail] of [...tails, ...tails].entries()) {
        const raw = await connectRawHttp2(proxy.url, sandbox.ca, sandbox.tokenOf('noisy'));
        clients.push(raw);
        const requests = times(40, () => raw.request(NOISY_MAPS + tail));
        raw.write(requests.map(({ bytes }) => bytes));
        await waitUntil('a reply to begin', () => raw.heard.streams.size > 0);
        if (i < tails.length) raw.write(requests.map(({ reset }) => reset));
        else raw.close();
        await untilNoisy('current_inqueue_requests', 0);
        await untilNoisy('current_watches', 0);
      }
    });
  });
});

it('a thousand fresh service accounts take the turns of one tenant', async () => {
  const [noisy, quiet] = [await clientOf('noisy'), await clientOf('quiet')];
  const crowd = await clientOf({});
  const askAs = ({ name }, path = QUIET_OBJECT) =>
    crowd.send(path, { headers: { authorization: `Bearer ${sandbox.tokenOf(name)}` } });
  // Has each token looked up, at the least cost: the proxy itself refuses this path.
  for (let i = 0; i < ACCOUNTS.length; i += 100) {
    await Promise.all(ACCOUNTS.slice(i, i + 100).map((account) => askAs(account, '/%zz')));
  }

  const dispatched = await ofNoisy('dispatched_requests_total');
  await fillSeats(noisy);
  const order = [];
  const note = (response) => order.push(response.header('x-evenkeel-tenant'));
  const flood = ACCOUNTS.map((account) => askAs(account).then(note));
  await waitUntil('the flood to queue', async () => {
    const started = (await ofNoisy('dispatched_requests_total')) - dispatched - 1;
    return started + (await ofNoisy('current_inqueue_requests')) === ACCOUNTS.length;
  });
  // More than may start at once on headroom, so most must win their turn in the fair order.
  const latecomers = times(40, () => quiet.send(QUIET_OBJECT).then(note));
  await waitUntil('the latecomers to queue', () =>
    proxy.metric('current_inqueue_requests', { tenant: 'quiet' }),
  );
  sandbox.thawServer();
  await Promise.all([...flood, ...latecomers]);
  assert.deepEqual(tally(order), { noisy: 1000, quiet: 40 });
  // Turns by identity, or by arrival, would put the last of them at the very end.
  assert.ok(order.lastIndexOf('quiet') < 500, `at place ${order.lastIndexOf('quiet')}`);
});

it("tokens made up to look like a neighbour's reach no tenant, and add no series", async () => {
  const real = await serviceAccountToken(sandbox, 'noisy', 'robot');
  await serviceAccountToken(sandbox, 'quiet', 'robot');
  const [head, claims, signature] = real.split('.');
  const encode = (text) => Buffer.from(text).toString('base64url');
  const theirClaims = encode(String(Buffer.from(claims, 'base64url')).replaceAll('noisy', 'quiet'));
  const forgeries = [
    `${head}.${theirClaims}.${signature}`,
    `${encode('{"alg":"none"}')}.${theirClaims}.`,
    sandbox.tokenOf('quiet').slice(0, -1),
    sandbox.tokenOf('quiet').toUpperCase(),
    ...times(50, () => randomUUID()),
  ];
  const stranger = await clientOf({ token: 'made-up' });
  const seriesCount = async () => (await proxy.metricsText()).split('\n').length;
  const dispatched = () => proxy.metric('dispatched_requests_total', { tenant: 'default' });
  await besideQuietTenant(proxy, async () => {
    // Only the API server refuses them, and `default` pays.
    const expected = [await seriesCount(), (await dispatched()) + forgeries.length];
    const responses = await Promise.all(
      forgeries.map((token) =>
        stranger.send(QUIET_OBJECT, { headers: { authorization: `Bearer ${token}` } }),
      ),
    );
    assert.deepEqual(tally(responses.map(({ status }) => status)), { 401: forgeries.length });
    assert.deepEqual([await seriesCount(), await dispatched()], expected);
  });
});

describe('a flood of refused requests', () => {
  it("fills its own tenant's queue and no other", async () => {
    const noisy = [await clientOf('noisy'), await clientOf('noisy')];
    const quiet = await clientOf('quiet');
    await fillSeats(noisy[0]);
    const rejections = [];
    for (let i = 0; i < QUEUE_LIMIT + 300; i++) {
      noisy[i % 2].send(NOISY_MAPS).then(
        (response) => rejections.push(response),
        () => {},
      );
    }
    await waitUntil('the refusals', () => rejections.length === 300);
    assert.equal(await ofNoisy('current_inqueue_requests'), QUEUE_LIMIT);
    assert.equal(await ofNoisy('rejected_requests_total', { reason: 'queue-full' }), 300);
    for (const { status, text, header } of rejections) {
      assert.match(`${status} ${header('retry-after')} ${text}`, /^429 \d .*noisy.*limits.queued/);
      assert.doesNotMatch(text, /quiet/);
    }

    const dispatched = await ofNoisy('dispatched_requests_total');
    const list = quiet.send(`${QUIET_OBJECT}/configmaps`);
    await waitUntil('a place in the queue', () =>
      proxy.metric('current_inqueue_requests', { tenant: 'quiet' }),
    );
    sandbox.thawServer();
    assert.equal((await list).status, 200);
    const wentFirst = (await ofNoisy('dispatched_requests_total')) - dispatched;
    assert.ok(wentFirst < QUEUE_LIMIT / 10, `${wentFirst} went first`);
  });

  it("is counted against its sender, even in a neighbour's name", async () => {
    const noisy = await clientOf('noisy');
    const asQuiet = { headers: { 'impersonate-user': 'quiet', 'x-evenkeel-tenant': 'quiet' } };
    const asked = [[`${QUIET_OBJECT}/secrets`], [QUIET_OBJECT, asQuiet], [`${QUIET_OBJECT}/%zz`]];
    await untilIdle(proxy);
    const dispatched = await ofNoisy('dispatched_requests_total');
    const unreadable = () => ofNoisy('rejected_requests_total', { reason: 'bad-request' });
    const refused = await unreadable();
    await besideQuietTenant(proxy, async () => {
      const responses = await Promise.all(times(300, (i) => noisy.send(...asked[i % 3])));
      const answers = responses.map(
        ({ status, header }) => `${status} ${header('x-evenkeel-tenant')}`,
      );
      assert.deepEqual(tally(answers), { '403 noisy': 200, '400 noisy': 100 });
    });
    assert.equal(await ofNoisy('dispatched_requests_total'), dispatched + 200);
    assert.equal(await unreadable(), refused + 100);
  });
});
