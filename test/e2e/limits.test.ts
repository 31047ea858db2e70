// Each limit at ten times its value. test/server/limits.test.ts has the edges, and scales down the
// limits that are too long or too large to meet here: time to send, and connections.
import assert from 'node:assert/strict';
import { PassThrough, Readable } from 'node:stream';
import { after, afterEach, before, describe, it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { LIMITS } from '../../src/http/limits.ts';
import { PROTOCOLS } from '../support/clients/client.ts';
import { connectRawHttp2 } from '../support/clients/raw-http2.ts';
import {
  besideQuietTenant,
  neighboursPolicy,
  NOISY_MAPS,
  startNeighbours,
  tally,
  times,
} from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

const MIB = 2 ** 20;
const HEAP_CAP_MIB = 128;
/** Buffers lie outside the heap and its cap. Keeping what any test sends would go over this. */
const RESIDENT_CAP_MIB = 400;
const MEBIBYTE = Buffer.alloc(MIB, ' ');

let sandbox, proxy;
const clients = [];

before(async () => {
  sandbox = await startNeighbours();
  proxy = await startTestProxy(sandbox, {
    policy: neighboursPolicy(32),
    nodeFlags: [`--max-old-space-size=${HEAP_CAP_MIB}`],
  });
});
afterEach(closeClients);
after(() => sandbox?.stop());

function closeClients() {
  for (const client of clients.splice(0)) client.close();
}
const keep = (client) => (clients.push(client), client);
const connectRaw = async () =>
  keep(await connectRawHttp2(proxy.url, sandbox.ca, sandbox.tokenOf('noisy')));
const dispatched = () => proxy.metric('dispatched_requests_total', { tenant: 'noisy' });

/** The proxy must live, within its memory, and serve the quiet tenant throughout. */
function withstands(what, overload) {
  it(what, (t) =>
    besideQuietTenant(proxy, async () => {
      await overload();
      const residentMiB = Math.round((await proxy.metric('process_resident_memory_bytes')) / MIB);
      t.diagnostic(`${residentMiB} MiB resident`);
      assert.ok(residentMiB < RESIDENT_CAP_MIB, `${residentMiB} MiB`);
      closeClients();
    }),
  );
}

for (const protocol of PROTOCOLS) {
  describe(`over ${protocol}`, () => {
    for (const [how, headers] of [
      ['declared', { 'content-length': String(10 * LIMITS.bodyBytes) }],
      ['undeclared', {}],
    ]) {
      withstands(`bodies of ten times the limit, ${how}, get 413 before they end`, async () => {
        const noisy = keep(proxy.client('noisy', protocol));
        const earlier = await dispatched();
        const statuses = times(10, async () => {
          const body = new PassThrough();
          const chunks = times((10 * LIMITS.bodyBytes) / MIB - 1, () => MEBIBYTE);
          Readable.from(chunks).pipe(body, { end: false });
          return (await noisy.send(NOISY_MAPS, { method: 'POST', headers, body })).json().code;
        });
        assert.deepEqual(tally(await Promise.all(statuses)), { 413: 10 });
        assert.equal(await dispatched(), earlier);
      });
    }
  });
}

withstands(
  'stalled uploads of ten times their memory take no seat, and the rest get 429',
  async () => {
    const noisy = keep(proxy.client('noisy'));
    const headers = { 'content-length': String(MIB + 1) };
    const statuses = [];
    for (let i = 0; i < (10 * LIMITS.uploadBudgetBytes) / MIB; i++) {
      const { head, outgoing } = noisy.start(NOISY_MAPS, {
        method: 'POST',
        headers,
        body: new PassThrough(),
      });
      // The test's own session could not buffer them all.
      outgoing.write(i < 30 ? MEBIBYTE : MEBIBYTE.subarray(0, 128 * 1024));
      head.then(
        ({ status }) => statuses.push(status),
        () => {},
      );
    }
    await waitUntil('the refusals', () => statuses.length >= 150);
    assert.deepEqual(new Set(statuses), new Set([429]));
    assert.equal(await proxy.metric('current_executing_seats', { tenant: 'noisy' }), 0);
  },
);

const LONG_HEADS = [
  ['bytes', times(40, () => 'x'.repeat(LIMITS.headBytes / 4))],
  ['lines', times(10 * LIMITS.headerLines, () => 'x')],
];
for (const [unit, values] of LONG_HEADS) {
  withstands(`HTTP/1.1 headers of ten times the ${unit} get 431`, async () => {
    const noisy = keep(proxy.client('noisy', 'http/1.1'));
    const responses = await Promise.all(
      times(10, () => noisy.send(NOISY_MAPS, { headers: { g: values } })),
    );
    for (const response of responses)
      assert.match(response.text, /128 KiB or 4096 lines.*"code":431/);
  });

  withstands(`HTTP/2 headers of ten times the ${unit} end the stream or connection`, async () => {
    const earlier = await dispatched();
    const lines = values.flatMap((value) => ['g', value]);
    for (let i = 0; i < 5; i++) {
      const raw = await connectRaw();
      raw.write([raw.request(NOISY_MAPS, { lines }).bytes]);
      await waitUntil(
        'the end',
        () => raw.heard.hasGoneAway || raw.heard.streams.get(1) === 'reset',
      );
    }
    assert.equal(await dispatched(), earlier);
  });
}

withstands('ten times the streams on one connection are refused', async () => {
  const earlier = await dispatched();
  const raw = await connectRaw();
  const open = () => raw.request(`${NOISY_MAPS}?watch=1`).bytes;
  raw.write(times(10 * LIMITS.streamsPerConnection, open));
  await waitUntil(
    'the refusal',
    () => raw.heard.hasGoneAway || tally(raw.heard.streams.values()).reset >= 9000,
  );
  const started = (await dispatched()) - earlier;
  assert.ok(started <= LIMITS.streamsPerConnection, `${started} started`);
});

withstands('ten times the stream resets end the connection', async () => {
  const earlier = await dispatched();
  const raw = await connectRaw();
  const requests = times(10_000, () => raw.request(NOISY_MAPS));
  raw.write(requests.flatMap(({ bytes, reset }) => [bytes, reset]));
  await waitUntil('the connection to end', () => raw.heard.hasGoneAway);
  // A request keeps its seat although it is reset, so the rest never start.
  const started = (await dispatched()) - earlier;
  assert.ok(started < 300, `${started} started`);
});

withstands('large requests that wait for the lookup of their token are bounded too', async () => {
  const stranger = keep(proxy.client({ token: 'not-yet-reviewed' }));
  const headers = { g: times(40, () => 'x'.repeat(3000)) };
  const answers = [];
  sandbox.freezeServer();
  try {
    for (let i = 0; i < 400; i++) {
      stranger.send('/version', { headers }).then(
        ({ text }) => answers.push(text),
        () => {},
      );
    }
    await waitUntil('an answer', () => answers.length > 0);
    assert.match(answers[0], /used up the memory.*"code":429/);
  } finally {
    sandbox.thawServer();
  }
});
