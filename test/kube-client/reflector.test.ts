import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { PassThrough, addAbortSignal } from 'node:stream';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Reflector } from '../../src/kube-client/reflector.ts';

const object = (name, resourceVersion = '1') => ({ metadata: { name, resourceVersion } });
const page = (resourceVersion, names, next = undefined) => ({
  status: 200,
  text: JSON.stringify({
    metadata: { resourceVersion, continue: next },
    items: names.map((name) => object(name)),
  }),
});
const line = (type, value) => `${JSON.stringify({ type, object: value })}\n`;
const queryOf = (path) => new URLSearchParams(path.split('?')[1]);

/** A scripted server, for the faults that a real one does not produce on demand. */
function follow(t, list, more = {}) {
  const [seen, warnings, listTimesMs] = [[], [], []];
  const watches = new EventEmitter();
  const api = {
    async request({ path }) {
      listTimesMs.push(performance.now());
      return list(queryOf(path), listTimesMs.length);
    },
    async stream({ path, signal }) {
      const body = addAbortSignal(signal, new PassThrough());
      setImmediate(() => watches.emit('watch', body, queryOf(path).get('resourceVersion')));
      return { status: 200, body };
    },
  };
  const collection = {
    description: 'things',
    path: '/things',
    ...more,
    listed: (objects) => seen.push(`listed ${objects.map(({ metadata }) => metadata.name)}`),
    changed: ({ metadata }) => seen.push(`changed ${metadata.name}`),
    deleted: ({ metadata }) => seen.push(`deleted ${metadata.name}`),
  };
  const watch = new Reflector(api, collection, {
    info() {},
    warn: (_, message) => warnings.push(message),
  });
  t.after(async () => {
    watch.stop();
    // Lets it clear its timer before another test mocks the timers.
    await new Promise(setImmediate);
  });
  return { watch, seen, warnings, listTimesMs, nextWatch: () => once(watches, 'watch') };
}

test('lists every page, reads events split anywhere, and resumes from the last version', async (t) => {
  const { seen, nextWatch } = follow(t, (query) =>
    query.get('continue') === 'a+b' ? page('5', ['b']) : page('5', ['a'], 'a+b'),
  );
  const [body, firstVersion] = await nextWatch();
  const events =
    line('ADDED', object('café', '6')) +
    line('DELETED', object('a', '7')) +
    line('BOOKMARK', object('', '9'));
  for (const byte of Buffer.from(events)) {
    body.write(Buffer.of(byte));
    await new Promise(setImmediate);
  }
  // A watch that ends within a second counts as a failure.
  await sleep(1100);
  body.end();
  const [, secondVersion] = await nextWatch();
  assert.deepEqual([firstVersion, secondVersion], ['5', '9']);
  assert.deepEqual(seen, ['listed a,b', 'changed café', 'deleted a']);
});

test('drops a watch that floods, and skips to the newest state after a rest', async (t) => {
  const event = line('MODIFIED', object('a'));
  const { seen, listTimesMs, nextWatch } = follow(t, (_query, count) => page('5', [`v${count}`]), {
    maxLengthPerWatch: 2 * event.length,
  });
  const [body] = await nextWatch();
  body.write(event.repeat(100));
  await nextWatch();
  assert.ok(body.destroyed);
  assert.deepEqual(seen, ['listed v1', 'changed a', 'changed a', 'listed v2']);
  assert.ok(listTimesMs[1] - listTimesMs[0] > 4000);
});

const failures = {
  'an expired version': (body) => body.end(line('ERROR', { code: 410 })),
  'a cut in the middle of an event': (body) => body.end('{"type":"ADD'),
  'a reply that is not JSON': (body) => body.write('<html>\n'),
  'a reset': (body) => body.destroy(new Error('reset')),
  silence: (_body, t) => t.mock.timers.tick(20_000),
};
for (const [name, fail] of Object.entries(failures)) {
  test(`lists again after ${name}`, async (t) => {
    if (name === 'silence') t.mock.timers.enable({ apis: ['setTimeout'] });
    const { seen, nextWatch } = follow(t, (_query, count) => page(`${count}0`, [`v${count}`]));
    fail((await nextWatch())[0], t);
    const [, version] = await nextWatch();
    assert.deepEqual([version, seen], ['20', ['listed v1', 'listed v2']]);
  });
}

test('backs off when every watch fails at once, although every list succeeds', async (t) => {
  const { listTimesMs, nextWatch } = follow(t, () => page('1', []));
  for (const ending of [line('ERROR', { code: 410 }), '', '']) (await nextWatch())[0].end(ending);
  await nextWatch();
  // At least 100, 200 and 400 ms.
  assert.ok(listTimesMs[3] - listTimesMs[0] > 650);
});

test('says once what permission is missing, and goes on when it is granted', async (t) => {
  const { watch, seen, warnings, nextWatch } = follow(t, (_query, count) =>
    count < 3 ? { status: 403, text: '{}' } : page('1', ['a']),
  );
  assert.equal(watch.lastHeardMs, undefined);
  await nextWatch();
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /allow the proxy's user to list and watch things/);
  assert.deepEqual(seen, ['listed a']);
  assert.ok(watch.lastHeardMs <= Date.now());
});
