import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ApiServer } from '../../src/upstream/servers/api-server.ts';
import { chooseServer } from '../../src/upstream/servers/balancer.ts';

const serverOf = (fields = {}) =>
  Object.assign(new ApiServer('', {}, {}, 'ready'), { seatLimit: 8, ...fields });

/** Sends requests that end at once, unless `sent` makes them last. Gives each server's count. */
function send(servers, count, sent = () => {}, isWatch = false) {
  const counts = servers.map(() => 0);
  for (let i = 0; i < count; i++) {
    const server = chooseServer(servers, isWatch);
    counts[servers.indexOf(server)]++;
    sent(server, i);
  }
  return counts;
}

it('takes turns among idle servers, whatever their limits', () => {
  assert.deepEqual(send([serverOf(), serverOf({ seatLimit: 40 }), serverOf()], 30), [10, 10, 10]);
});

it('fills each server to its own limit before any passes it, a cold one too', () => {
  for (const isCold of [false, true]) {
    const servers = [serverOf({ seatLimit: 30 }), serverOf({ seatLimit: 10 })];
    if (isCold) servers[1].startCold();
    const counts = send(servers, 40, (server) => server.load++);
    assert.deepEqual(counts, [30, 10]);
  }
});

it('spares a server whose limit is withheld, unless all are', () => {
  assert.deepEqual(send([serverOf({ seatLimit: 0 }), serverOf({ load: 99 })], 10), [0, 10]);
  assert.deepEqual(send([serverOf({ seatLimit: 0 }), serverOf({ seatLimit: 0 })], 10), [5, 5]);
});

it('evens out watches, whatever the load', () => {
  const servers = [serverOf({ watches: 10 }), serverOf({ load: 7 }), serverOf({ watches: 4 })];
  const counts = send(servers, 46, (server) => server.watches++, true);
  assert.deepEqual(counts, [10, 20, 16]);
});

for (const isWatch of [false, true]) {
  const kind = isWatch ? 'watches' : 'requests';

  it(`raises the ${kind} of a server that is back step by step, empty as it is`, () => {
    const servers = [serverOf({ load: 4, watches: 5000 }), serverOf()];
    servers[1].noteCheck('unreachable');
    for (let checks = 1; checks < 10; checks++) {
      servers[1].noteCheck('ready');
      const [, count] = send(servers, 1000, undefined, isWatch);
      assert.ok(count <= 50 * checks + 1 && count > 35 * checks, `${count} after ${checks}`);
    }
    servers[1].noteCheck('ready');
    assert.deepEqual(send(servers, 10, undefined, isWatch), [0, 10]);
  });

  it(`draws no ${kind} to a server that fails fast, and gives it its turn again once it works`, () => {
    for (const [everyNth, mostSent] of [
      [1, 40],
      [2, 180],
      [4, 350],
    ]) {
      const [sound, failing] = [serverOf({ load: 8, watches: 5000 }), serverOf()];
      let responses = 0;
      const response = (server) =>
        server.noteOutcome(server === failing && responses++ % everyNth === 0);
      const [, count] = send([sound, failing], 1000, response, isWatch);
      assert.ok(count <= mostSent, `${count} when 1 in ${everyNth} fails`);

      send([sound, failing], 1000, (server) => server.noteOutcome(false), isWatch);
      assert.deepEqual(send([sound, failing], 10, undefined, isWatch), [0, 10]);
    }
  });
}

it('holds against no server the failures that a tenant causes at all', () => {
  const [first] = send([serverOf(), serverOf()], 1000, (server, i) =>
    server.noteOutcome(i % 3 > 0),
  );
  assert.ok(Math.abs(first - 500) < 50, String(first));
});
