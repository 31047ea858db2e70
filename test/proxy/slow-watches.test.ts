import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { WIDE_WINDOW_BYTES } from '../../src/upstream/pools/watch-window.ts';
import { POD, pour, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

const windowOf = ({ response }) => response.stream.session.remoteSettings.initialWindowSize;

it('keeps a watch whose reader seems to stand still, while there is memory', async (t) => {
  const limits = { readerStallMs: 60 };
  const rig = await startScriptedProxy(
    t,
    (_request, response) => response.end(Buffer.alloc(12e6)),
    { limits },
  );
  const watch = await rig.client('http/1.1').open(WATCH);
  await until('the buffers to fill', () => rig.permits[0].isBlocked);
  await sleep(5 * limits.readerStallMs);
  assert.equal((await watch.bytes()).length, 12e6);
});

it('narrows the window while paused watches hold too much, and every watch still moves', async (t) => {
  const rig = await startScriptedProxy(t, ({ url }, response) =>
    url.endsWith('short') ? response.end(Buffer.alloc(1e6)) : pour(response),
  );
  const client = rig.client('h2');
  const stalled = await Promise.all(Array.from({ length: 12 }, () => client.open(WATCH)));
  await until('the window to narrow', () => windowOf(rig.seen[0]) < WIDE_WINDOW_BYTES);
  assert.equal((await rig.client('h2', 'b').send(`${WATCH}&short`)).bytes.length, 1e6);

  let readBytes = 0;
  stalled[0].body.on('data', (chunk) => (readBytes += chunk.length));
  await until('a paused watch to go on', () => readBytes > 3 * WIDE_WINDOW_BYTES);
  for (const { body } of stalled.slice(1)) setImmediate(() => body.destroy());
  await until('the window to widen', () => windowOf(rig.seen[0]) === WIDE_WINDOW_BYTES);
});

it('aborts stalled watches until the window can widen again, and no more', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => pour(response), {
    limits: { readerStallMs: 3000 },
  });
  const client = rig.client('h2');
  await Promise.all(Array.from({ length: 12 }, () => client.open(WATCH)));
  const open = () => rig.seen.filter(({ isClosed }) => !isClosed);
  await until(
    'the window to widen',
    () => open().length < 12 && windowOf(open()[0]) === WIDE_WINDOW_BYTES,
  );
  assert.ok(open().length > 0);
});

it('pings the connection of a quiet log, which a load balancer would take for idle', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => response.write('line\n'));
  t.mock.timers.enable({ apis: ['setInterval'] });
  await rig.client('h2').open(`${POD}/log?follow=True`);
  let pings = 0;
  rig.seen[0].response.stream.session.on('ping', () => pings++);
  t.mock.timers.tick(15_000);
  t.mock.timers.reset();
  await until('the ping', () => pings === 1);
});
