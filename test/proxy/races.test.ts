import assert from 'node:assert/strict';
import { it } from 'node:test';
import { seededRandom } from '../../bench/simulator/seeded-random.ts';
import { REQUESTS_PER_TURN } from '../../src/server/intake.ts';
import { connectRawHttp2 } from '../support/clients/raw-http2.ts';
import { PODS, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

it('a write that races the closing of an idle connection runs once, or its client is told', async (t) => {
  const random = seededRandom(1);
  const rig = await startScriptedProxy(t, ({ socket }, response) => {
    response.end(() => {
      if (random() < 0.2) setTimeout(() => socket.destroy(), random() * 4);
    });
  });
  const client = rig.client('h2');
  const outcomes = new Set();
  for (let i = 0; i < 60 || (rig.sockets.size <= 5 && i < 1000); i++) {
    const target = `${PODS}?write=${i}`;
    const received = await client.send(target, { method: 'POST', body: '{}' });
    const runs = rig.seen.filter(({ url }) => url === target).length;
    outcomes.add(
      `${received.status}${received.header('retry-after') ? ' retry' : ''}, ran ${runs}`,
    );
  }
  assert.ok(rig.sockets.size > 5, 'the server closed too few connections');
  for (const outcome of outcomes) {
    assert.match(outcome, /^(200, ran 1|502, ran [01]|503 retry, ran 0)$/);
  }
});

it('requests that are reset as they are sent open no more connections than they get seats', async (t) => {
  const rig = await startScriptedProxy(t, () => {}, { seats: 16 });
  let connections = 0;
  rig.server.on('connection', () => connections++);
  const raw = await connectRawHttp2(rig.url, rig.ca, 'a');
  t.after(raw.close);
  for (let i = 0; i < REQUESTS_PER_TURN; i++) {
    const { bytes, reset } = raw.request(PODS);
    raw.write([bytes, reset]);
  }
  await until(
    'all to settle',
    () => rig.permits.filter(({ outcome }) => outcome).length === REQUESTS_PER_TURN,
  );
  const started = await rig.counted('dispatched');
  assert.ok(started <= 4, `${started} started`);
  assert.ok(connections <= 4, `${connections} connections`);
});

it('a watch that gets its seat as its connection closes is not sent', async (t) => {
  const script = (_request, response) => response.flushHeaders();
  const rig = await startScriptedProxy(t, script, { seats: 1 });
  const raw = await connectRawHttp2(rig.url, rig.ca, 'a');
  raw.write(Array.from({ length: 20 }, () => raw.request(WATCH).bytes));
  await until('the first response', () => raw.heard.streams.size > 0);
  raw.close();
  await until('all to settle', () => rig.permits.every(({ outcome }) => outcome));
  assert.ok(rig.seen.length < 20);
});

it('a watch with lines that HTTP/2 cannot repeat goes on over HTTP/1.1', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.end());
  const received = await rig
    .client('http/1.1')
    .send(WATCH, { headers: { 'user-agent': ['a', 'b'] } });
  assert.deepEqual([received.status, rig.seen[0].headers['user-agent']], [200, ['a', 'b']]);
});

for (const [what, next, status] of [
  ['an upgrade', `GET ${WATCH} HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket`, 403],
  ['an unreadable request', 'GET /a b HTTP/1.1', 400],
]) {
  it(`${what} that follows hard on the end of a reply is answered`, async (t) => {
    const rig = await startScriptedProxy(t, (_request, response) => response.writeHead(403).end());
    const near = rig.raw(`GET /%zz HTTP/1.1\r\nHost: x\r\n\r\n${next}\r\nHost: x\r\n\r\n`);
    await until('the connection to close', () => near.socket.destroyed);
    assert.deepEqual(near.received.match(/(?<=HTTP\/1.1 )\d+/g), ['400', String(status)]);
  });
}

it('a read whose body has streamed out is not sent again without it', async (t) => {
  const rig = await startScriptedProxy(t, (request) =>
    request.resume().on('end', () => request.socket.destroy()),
  );
  const path = '/api/v1/watch/namespaces/n/pods/p/proxy';
  const received = await rig
    .client('http/1.1')
    .send(path, { headers: { 'content-length': '2' }, body: '{}' });
  assert.deepEqual([received.status, rig.seen.length], [502, 1]);
});
