import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { startDelayRelay } from '../../bench/network/delay-relay.ts';
import { freePort } from '../../bench/sandbox/free-port.ts';

const MIB = 2 ** 20;

async function connectThrough(t, times) {
  const server = createServer({ allowHalfOpen: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = await startDelayRelay(server.address().port, times);
  const client = connect({ host: '127.0.0.1', port: relay.port, allowHalfOpen: true });
  const [served] = await once(server, 'connection');
  t.after(() => {
    for (const socket of [client, served]) socket.on('error', () => undefined).destroy();
    relay.close();
    server.close();
  });
  return { relay, client, served };
}

async function turns(count) {
  for (let at = 0; at < count; at++) await nextTurn();
}

test('bytes keep their order under jitter and a changing delay, and the end comes last', async (t) => {
  const { relay, client, served } = await connectThrough(t, { jitterMs: 10 });
  served.pipe(served);
  const echoed = buffer(client);
  const pieces = Array.from({ length: 100 }, () => randomBytes(100_000));
  for (const [at, piece] of pieces.entries()) {
    relay.delayMs = at % 2 === 0 ? 20 : 0;
    client.write(piece);
    await nextTurn();
  }
  client.end();
  assert.ok((await echoed).equals(Buffer.concat(pieces)));
});

test('each way takes half of the delay, and a new connection one round trip more', async (t) => {
  let nowMs = 0;
  t.mock.method(performance, 'now', () => nowMs);
  const { client, served } = await connectThrough(t, { delayMs: 20 });
  for (const [from, to, dueMs] of [
    [client, served, 30],
    [served, client, 40],
    [client, served, 50],
  ]) {
    const before = to.bytesRead;
    from.write('x');
    await turns(50);
    nowMs = dueMs - 1;
    await new Promise((resolve) => setTimeout(resolve, 40));
    await turns(50);
    assert.equal(to.bytesRead, before);
    nowMs = dueMs;
    await once(to, 'data');
  }
});

test('a reply is whole though its sender closes at once', async (t) => {
  const { client, served } = await connectThrough(t, { delayMs: 20 });
  served.write('goodbye', () => served.destroy());
  assert.equal(await text(client), 'goodbye');
});

for (const [cause, delayMs] of [
  ['a reader that has stopped', 0],
  ['a long delay', 3_600_000],
]) {
  test(`${cause} stops the sender, so the relay holds little`, async (t) => {
    const { served } = await connectThrough(t, { delayMs });
    const piece = Buffer.alloc(MIB);
    let sentMiB = 0;
    const send = () => served.write(piece, (error) => error ?? (++sentMiB < 200 && send()));
    send();
    await turns(2000);
    // Most of this is the kernel's, in the buffers of four sockets.
    assert.ok(sentMiB < 100, `${sentMiB} MiB`);
  });
}

test('a connection ends if the upstream is down', async (t) => {
  const relay = await startDelayRelay(await freePort(), { delayMs: 2 });
  t.after(() => relay.close());
  assert.equal(await text(connect(relay.port, '127.0.0.1')), '');
});
